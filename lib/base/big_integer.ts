/** Whole numbers over 2^53, such as ids, which `JSON.parse` would round. */

declare const JSON: globalThis.JSON & { rawJSON(text: string): unknown };

const LONG_DIGITS = /(?<![.\d])\d{16}/;
/** Any 15 digits survive a trip through a JavaScript number. */
const FEW_DIGITS = /^-?\d{1,15}0*$/;

/** Unlike a bigint, it goes through `JSON.stringify`, which writes it as a bare number. */
export class BigInteger {
  constructor(readonly digits: string) {}

  /** Undefined unless `source` is a whole number that JavaScript would write back differently. */
  static of(source: string): BigInteger | undefined {
    const changes = /^-?\d{16,}$/.test(source) && String(Number(source)) !== source;
    return changes ? new BigInteger(source) : undefined;
  }

  toJSON(): unknown {
    return JSON.rawJSON(this.digits);
  }

  toString(): string {
    return this.digits;
  }
}

/** `JSON.parse`, with a `BigInteger` for each whole number that it would change. */
export function parseExact(json: string): unknown {
  if (!LONG_DIGITS.test(json)) return JSON.parse(json); // a reviver is several times slower
  return JSON.parse(
    json,
    (_key: string, value: unknown, context?: { source: string }) =>
      typeof value === "number" ? BigInteger.of(context!.source) ?? value : value,
  );
}

function replaced(value: unknown, replace: (big: BigInteger) => number): unknown {
  if (value instanceof BigInteger) return replace(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((part) => replaced(part, replace));
  return Object.fromEntries(Object.entries(value).map(([k, part]) => [k, replaced(part, replace)]));
}

/** A JSON value as `JSON.parse` gives it, for code that knows only JavaScript's numbers. */
export function rounded<T>(value: T): T {
  return replaced(value, Number) as T;
}

/** For a tool in JavaScript. It throws where digits would be lost: a rounded id is another's. */
export function withPlainNumbers<T>(args: T): T {
  return replaced(args, ({ digits }) => {
    if (FEW_DIGITS.test(digits)) return Number(digits);
    throw new RangeError(
      `${digits} has more digits than a JavaScript number holds; the tool must take it as a string`,
    );
  }) as T;
}
