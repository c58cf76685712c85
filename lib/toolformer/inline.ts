/** Calls written into text: `[Tool(input)]`, and once run, `[Tool(input) -> result]`. */
import { isErrorResult } from "../tools/tool.ts";

const MAX_INPUT_LENGTH = 500;

export interface InlineCall {
  name: string;
  input: string;
  /** Its offset in the text without calls, which is the end of a word. */
  at: number;
  /** What the tool gave, or "Error: …". */
  result?: string;
}

export interface ParsedText {
  /** The text without its calls. */
  text: string;
  calls: InlineCall[];
  /** A call that is opened and never closed. It runs to the end of its line. */
  unclosed: string[];
}

export const TOOL_NAME = /[A-Za-z]\w{0,63}/.source;
const OPENING = new RegExp(` ?\\[(${TOOL_NAME})\\(`, "g");
const END_OF_UNCLOSED = new RegExp(`${OPENING.source}|\\n|$`);
const ENDING = /\)\s*(?:(?:->|→)([^\]]*))?\]/g;

function isBalanced(input: string): boolean {
  const bare = input.replace(/"[^"]*"/g, "");
  const count = (mark: string) => bare.split(mark).length;
  return count('"') === 1 && count("(") === count(")") && count("[") === count("]");
}

/**
 * Reads what follows `[Tool(`, or returns undefined if the call never ends. It ends at the first
 * `)]` outside the brackets and quotes of its input. If those never balance, as in `5" nail`, it
 * ends at the first `)]`.
 */
export function readCall(rest: string) {
  const [line] = rest.slice(0, 4 * MAX_INPUT_LENGTH).split("\n", 1);
  const endings = [...line.matchAll(ENDING)].filter(({ index }) => index <= MAX_INPUT_LENGTH);
  const spansNoCall = ({ index }: RegExpExecArray) =>
    line.slice(0, index).replace(/"[^"]*"/g, "").search(OPENING) < 0;
  const balanced = endings.find(({ index }) => isBalanced(line.slice(0, index)));
  const ending = balanced ?? endings.find(spansNoCall);
  return ending && {
    input: line.slice(0, ending.index).trim(),
    result: ending[1]?.trim(),
    length: ending.index + ending[0].length,
    isBalanced: Boolean(balanced),
  };
}

export function parseInline(annotated: string): ParsedText {
  const parsed: ParsedText = { text: "", calls: [], unclosed: [] };
  let from = 0;
  for (const opening of annotated.matchAll(OPENING)) {
    if (opening.index < from) continue;
    parsed.text += annotated.slice(from, opening.index);
    from = opening.index + opening[0].length;
    const rest = annotated.slice(from);
    const call = readCall(rest);
    if (call) {
      const { input, result } = call;
      parsed.calls.push({ name: opening[1], input, at: parsed.text.length, result });
    }
    from += call?.length ?? rest.search(END_OF_UNCLOSED);
    if (!call) parsed.unclosed.push(annotated.slice(opening.index, from).trim());
  }
  return { ...parsed, text: parsed.text + annotated.slice(from) };
}

/** A result stays on its line and has no square bracket, or it could close or forge a call. */
export function writeCall({ name, input, result }: Omit<InlineCall, "at">): string {
  const tidy = result?.replace(/\s+/g, " ").replaceAll("[", "(").replaceAll("]", ")");
  return `[${name}(${input})${tidy === undefined ? "" : ` -> ${tidy}`}]`;
}

/**
 * `text` in parts, with each call in its place. No character of the text changes, and a call that
 * failed is left out, since its error is no part of the text.
 */
export function interleave<Call extends InlineCall>(
  text: string,
  calls: Call[],
): (string | Call)[] {
  const ordered = calls.filter(({ result = "" }) => !isErrorResult(result))
    .sort((a, b) => a.at - b.at);
  return [
    ...ordered.flatMap((call, n) => [text.slice(ordered[n - 1]?.at ?? 0, call.at), call]),
    text.slice(ordered.at(-1)?.at ?? 0),
  ];
}

export function splice(text: string, calls: InlineCall[]): string {
  return interleave(text, calls)
    .map((part) => typeof part === "string" ? part : ` ${writeCall(part)}`).join("");
}

/** The places where a call can stand: the end of each word. */
export function wordEnds(text: string): number[] {
  return [...text.matchAll(/\S+/g)].map((word) => word.index + word[0].length);
}
