/** Checks whether unfinished JSON can still become a value of a given shape. */
import type { Shape } from "./shapes.ts";

/** How far text that fits has got. */
export interface Progress {
  /** Where the value ends, if it is whole. */
  end?: number;
  /** True if the text stops after an object's `{` or comma, before the next key is whole. */
  inKey?: boolean;
  /** Where a string starts, if the text stops inside one that may hold anything. */
  freeString?: number;
}

const MAX_DEPTH = 40;
const STRING =
  // deno-lint-ignore no-control-regex
  /("(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*)(?:(")|(\\(?:u[\da-fA-F]{0,3})?)?$)/y;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const INTEGER = /^-?(0|[1-9]\d*)(\.0+)?([eE]\+?\d+)?$/;

export interface JsonString extends Progress {
  value: string;
  /** An escape that is not whole yet, or U+FFFD for the first bytes of a character. */
  pending: string;
}

/** Reads the string, whole or not, whose opening quote is at `start`. */
export function stringAt(text: string, start: number): JsonString | undefined {
  STRING.lastIndex = start;
  const [found, body, closed, escape] = STRING.exec(text) ?? [];
  if (!found) return;
  const value: string = JSON.parse(`${body}"`);
  if (closed) return { value, pending: "", end: start + found.length };
  const whole = escape ? value : value.replace(/\uFFFD{1,3}$/, "");
  return { value: whole, pending: escape ?? (whole === value ? "" : "\uFFFD") };
}

function canBecome({ value, pending, end }: JsonString, choice: unknown): boolean {
  if (typeof choice !== "string" || end !== undefined) return choice === value;
  if (!choice.startsWith(value)) return false;
  const next = choice.charCodeAt(value.length);
  if (pending === "\uFFFD") return next > 127;
  return !pending ||
    next >= 0 && `\\u${next.toString(16).padStart(4, "0")}`.startsWith(pending.toLowerCase());
}

class Reader {
  /** Without this, a recursive union would take time exponential in the depth. */
  readonly #known: Map<Shape[], Progress | undefined>[] = [];

  constructor(readonly text: string) {}

  #skip(at: number): number {
    while (at < this.text.length && " \n\r\t".includes(this.text[at])) at++;
    return at;
  }

  value(shapes: Shape[], from: number, depth: number): Progress | undefined {
    const at = this.#skip(from);
    if (at === this.text.length) return {};
    const known = this.#known[at] ??= new Map();
    if (!known.has(shapes) && depth < MAX_DEPTH) {
      let progress: Progress | undefined;
      for (const shape of shapes) progress ??= this.#one(shape, at, depth + 1);
      known.set(shapes, progress);
    }
    return known.get(shapes);
  }

  #one(shape: Shape, at: number, depth: number): Progress | undefined {
    const { types, choices } = shape;
    const allows = (type: string) => !types || types.includes(type);
    const [first, { text }] = [this.text[at], this];
    if (first === "{" || first === "[") {
      if (choices && !choices.some((choice) => JSON.stringify(choice)[0] === first)) return;
      if (first === "[") return allows("array") ? this.#array(shape, at, depth) : undefined;
      return allows("object") ? this.#object(shape, at, depth) : undefined;
    }
    if (first === '"') {
      const string = allows("string") ? stringAt(text, at) : undefined;
      if (!string || choices && !choices.some((choice) => canBecome(string, choice))) return;
      return { end: string.end, freeString: choices || string.end ? undefined : at };
    }
    const [word] = text.slice(at).match(/^[\w.+-]*/)!;
    const isWhole = at + word.length < text.length;
    const begins = (json: string) => isWhole ? json === word : json.startsWith(word);
    const matches = (form: RegExp) => form.test(word) || !isWhole && form.test(`${word}0`);
    const isTyped = allows("null") && begins("null") ||
      allows("boolean") && (begins("true") || begins("false")) ||
      (allows("number") ? matches(NUMBER) : allows("integer") && matches(INTEGER));
    const isChoice = (choice: unknown) =>
      begins(JSON.stringify(choice)) || choice === Number(word) && /^-?\d+\.\d*$/.test(word);
    if (isTyped && (choices?.some(isChoice) ?? true)) {
      return isWhole ? { end: at + word.length } : {};
    }
  }

  #array(shape: Shape, start: number, depth: number): Progress | undefined {
    let at = this.#skip(start + 1);
    if (this.text[at] === "]") return { end: at + 1 };
    for (;; at++) {
      const item = this.value(shape.items(), at, depth);
      if (item?.end === undefined) return item;
      at = this.#skip(item.end);
      if (at === this.text.length) return {};
      if (this.text[at] !== ",") return this.text[at] === "]" ? { end: at + 1 } : undefined;
    }
  }

  #object(shape: Shape, start: number, depth: number): Progress | undefined {
    const [{ text }, seen] = [this, new Set<unknown>()];
    const closed = (at: number) =>
      text[at] === "}" && shape.required.every((key) => seen.has(key))
        ? { end: at + 1 }
        : undefined;
    let at = this.#skip(start + 1);
    if (text[at] === "}") return closed(at);
    for (;; at = this.#skip(at + 1)) {
      const unused = shape.keys?.filter((key) => !seen.has(key));
      if (seen.size && unused?.length === 0) return;
      if (at === text.length) return { inKey: true };
      const key = stringAt(text, at);
      if (!key || unused && !unused.some((name) => canBecome(key, name))) return;
      if (key.end === undefined) return { inKey: true };
      if (seen.has(key.value)) return;
      seen.add(key.value);
      at = this.#skip(key.end);
      if (text[at] !== ":") return at === text.length ? {} : undefined;
      const member = this.value(shape.member(key.value), at + 1, depth);
      if (member?.end === undefined) return member;
      at = this.#skip(member.end);
      if (text[at] !== ",") return at === text.length ? {} : closed(at);
    }
  }
}

/** Reads the JSON at `start`, with keys in any order. Undefined if no ending could make it fit. */
export function readPrefix(text: string, start: number, shapes: Shape[]): Progress | undefined {
  return new Reader(text).value(shapes, start, 0);
}
