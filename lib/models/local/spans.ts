/** Favours strings that are copied from the conversation, where a small model might misspell them. */
import type { JsonString } from "./json_prefix.ts";

/** Added to the log-probability of a token that keeps to a span. Another must be e^3 times likelier. */
export const SPAN_BONUS = 3;

/** Letters and digits, but not those of scripts that put no spaces between words. */
const INSIDE_WORD = /^(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}])[\p{L}\p{M}\p{N}]){2}$/u;

/** Tells whether a string starts at a word of `source` and, if it is closed, ends with one. */
export function spansOf(source: string): (string: JsonString) => boolean {
  const text = source.toLowerCase();
  const isEdge = (at: number) => !at || !INSIDE_WORD.test(text.slice(at - 1, at + 1));
  return ({ value, end }) => {
    const span = value.toLowerCase();
    if (!span || end !== undefined && span !== span.trimEnd()) return false;
    for (let at = text.indexOf(span); at >= 0; at = text.indexOf(span, at + 1)) {
      if (isEdge(at) && (end === undefined || isEdge(at + span.length))) return true;
    }
    return false;
  };
}
