import type { Source } from "../traces/view.ts";

/** Marks the end of a snippet that was cut. */
export const CUT_MARK = " […]";
const BYTES_PER_TOKEN = 4;
/** A result that would get less than this is left out, rather than shown as a scrap. */
const SHORTEST_SNIPPET_BYTES = 120;

export interface FittedResults {
  results: Source[];
  /** How many of the last results there was no room for. */
  omitted?: number;
}

const encoder = new TextEncoder();
const bytesOf = (text: string) => encoder.encode(text).length;

/** Counts bytes, not real tokens, so that it is the same for any model and needs no tokenizer. */
export function estimateTokens(text: string): number {
  return Math.ceil(bytesOf(text) / BYTES_PER_TOKEN);
}

function cut(text: string, bytes: number): string {
  if (bytesOf(text) <= bytes) return text;
  const { read } = encoder.encodeInto(text, new Uint8Array(bytes - bytesOf(CUT_MARK)));
  return text.slice(0, read).replace(/\s+\S{0,30}$/, "") + CUT_MARK;
}

/** The most bytes that one snippet may have. Space that short snippets leave goes to long ones. */
function snippetByteLimit(sources: Source[], budget: number): number {
  const bare = sources.map((source) => ({ ...source, snippet: "" }));
  let left = budget - bytesOf(JSON.stringify({ results: bare, omitted: 10 }));
  const sizes = sources.map(({ snippet }) => bytesOf(snippet)).sort((a, b) => a - b);
  for (const [at, size] of sizes.entries()) {
    const share = Math.floor(left / (sizes.length - at));
    if (size > share) return share;
    left -= size;
  }
  return Infinity;
}

/** Search results within about `tokens`. Each cut is marked, and each omission counted. */
export function fitResults(sources: Source[], tokens: number): FittedResults {
  for (let kept = sources.length; kept > 0; kept--) {
    const first = sources.slice(0, kept);
    const bytes = snippetByteLimit(first, tokens * BYTES_PER_TOKEN);
    if (bytes < SHORTEST_SNIPPET_BYTES) continue;
    const results = first.map((source) => ({ ...source, snippet: cut(source.snippet, bytes) }));
    return kept < sources.length ? { results, omitted: sources.length - kept } : { results };
  }
  return sources.length ? { results: [], omitted: sources.length } : { results: [] };
}

export function wasFitted({ results, omitted }: FittedResults): boolean {
  return Boolean(omitted) || results.some(({ snippet }) => snippet.endsWith(CUT_MARK));
}
