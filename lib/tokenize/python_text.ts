/** JSON values as Python writes them, since that is the text that a model was trained on. */

// Unlike JavaScript's \s, this has U+001C to U+001F and U+0085, and lacks U+FEFF.
const SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005" +
  "\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000";
const SHORT_ESCAPES: Record<string, string> = { "\n": "n", "\r": "r", "\t": "t", "\\": "\\" };

const hex = (code: number, digits: number): string => code.toString(16).padStart(digits, "0");

/** A whole number is written as an int, since JavaScript does not keep 1.0 apart from 1. */
function numberText(value: number): string {
  if (!value || Math.abs(value) >= 1e-4) return String(value);
  return value.toExponential().replace(/e-(\d)$/, "e-0$1");
}

function quoted(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const body = text.replace(/(?! )[\\\p{C}\p{Z}]/gu, (character) => {
    const code = character.codePointAt(0)!;
    const [letter, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${SHORT_ESCAPES[character] ?? letter + hex(code, digits)}`;
  });
  return quote + body.replaceAll(quote, `\\${quote}`) + quote;
}

function repr(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (typeof value === "number") return numberText(value);
  if (typeof value === "boolean") return value ? "True" : "False";
  if (value === null || value === undefined) return "None";
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  const entries = Object.entries(value).map(([key, part]) => `${quoted(key)}: ${repr(part)}`);
  return `{${entries.join(", ")}}`;
}

/** Python's `str`. What Jinja calls undefined prints as nothing. */
export function str(value: unknown): string {
  return typeof value === "string" ? value : value === undefined ? "" : repr(value);
}

/** Python's `strip`, or with `side` its `lstrip` or `rstrip`. */
export function strip(text: string, characters?: string | null, side?: "left" | "right"): string {
  const unwanted = characters ?? SPACES;
  let [start, end] = [0, text.length];
  while (side !== "right" && start < end && unwanted.includes(text[start])) start++;
  while (side !== "left" && start < end && unwanted.includes(text[end - 1])) end--;
  return text.slice(start, end);
}

export interface DumpOptions {
  indent?: number | null;
  separators?: [string, string] | null;
  sort_keys?: boolean;
  ensure_ascii?: boolean;
}

// UTF-8 sorts by code point, as Python does. UTF-16 does not.
const utf8 = (text: string): string => new TextEncoder().encode(text).toHex();

/** Python's `json.dumps`, with the defaults that transformers gives to `tojson`. */
export function dumps(whole: unknown, options: DumpOptions = {}): string {
  const step = typeof options.indent === "number" ? " ".repeat(options.indent) : undefined;
  const [comma, colon] = options.separators ?? [step === undefined ? ", " : ",", ": "];
  const write = (value: unknown, margin: string): string => {
    if (typeof value === "number") return numberText(value);
    if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
    const inner = margin + (step ?? "");
    const [open, close] = Array.isArray(value) ? "[]" : "{}";
    const entries = Object.entries(value);
    if (open === "{" && options.sort_keys) entries.sort(([a], [b]) => utf8(a) < utf8(b) ? -1 : 1);
    const parts = entries.map(([key, part]) =>
      inner + (open === "{" ? JSON.stringify(key) + colon : "") + write(part, inner)
    );
    return open + (parts.length ? parts.join(comma) + margin : "") + close;
  };
  const json = write(whole, step === undefined ? "" : "\n");
  if (!options.ensure_ascii) return json;
  return json.replace(/[\x7f-\uffff]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`);
}
