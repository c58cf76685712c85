import { valuesIn } from "../base/json.ts";
import { parseWatched } from "./changed_values.ts";

// The closing quote is optional. Otherwise an unclosed string would make the scan quadratic.
const TOKEN = /(["'])((?:(?!\1)[^\\]|\\[^])*)(\1?)|\b(?:True|False|None)\b|,\s*[\]})]|[()]/g;
const ESCAPE = /\\(?:x(\p{AHex}{2})|u(\p{AHex}{4})|U(\p{AHex}{8})|([^]))/gu;
const WORDS: Record<string, string> = {
  "True": "true",
  "False": "false",
  "None": "null",
  "(": "[",
  ")": "]",
};
const ESCAPED: Record<string, string> = { n: "\n", t: "\t", r: "\r", b: "\b", f: "\f" };

function unescaped(text: string): string {
  return text.replace(ESCAPE, (whole, x, u, wide, mark) => {
    if (!mark) return String.fromCodePoint(parseInt(x ?? u ?? wide, 16));
    return ESCAPED[mark] ?? (`"'\\`.includes(mark) ? mark : whole);
  });
}

export function pythonAsJson(text: string): string {
  return text.replace(TOKEN, (token, quote, body, closed) => {
    if (quote) return closed ? JSON.stringify(unescaped(body)) : token;
    const word = token[0] === "," ? token.at(-1)! : token;
    return WORDS[word] ?? word;
  });
}

/** Reads JSON, or a value as Python prints it, which many data sets hold in place of JSON. */
export function parseLiteral(text: string): unknown {
  try {
    return parseWatched(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return parseWatched(pythonAsJson(text));
  }
}

/** As `parseLiteral`, but undefined if the text is not a value. */
export function literalIn(text: string): unknown {
  try {
    return parseLiteral(text);
  } catch {
    return undefined;
  }
}

/** The items of a list, or of a sequence of values; undefined if the text is neither. */
export function literalsIn(text: string): unknown[] | undefined {
  const whole = literalIn(text);
  if (whole !== undefined) return [whole].flat();
  const values = (valuesIn(text) ?? valuesIn(pythonAsJson(text)))
    ?.map((span) => literalIn(span.text));
  return values?.includes(undefined) ? undefined : values?.flat();
}
