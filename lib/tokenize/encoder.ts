import type { PreTrainedTokenizer } from "@huggingface/transformers";
import { LRUCache } from "lru-cache";
import { z } from "zod";

const CACHED_CHARACTERS = 2e6;
const CACHED_WORDS = 50_000;

export const addedTokenSchema = z.looseObject({
  id: z.int(),
  content: z.string(),
  special: z.boolean(),
});
type AddedToken = z.output<typeof addedTokenSchema>;
type Encode = (text: string) => number[];

/** Whether text can be split at this token and encoded in parts, without changing its ids. */
export function isSplitPoint({ special, lstrip, single_word, normalized }: AddedToken): boolean {
  return special && !lstrip && !single_word && !normalized;
}

/**
 * Replaces the library's word cache, which took a fifth of all tokenizing time. It deletes and adds
 * a key at each hit, and V8 does that slowly in a large map.
 */
export function replaceWordCache({ _tokenizer }: PreTrainedTokenizer): void {
  const words = new LRUCache({ max: CACHED_WORDS });
  const { model } = _tokenizer;
  if (model && "cache" in model) model.cache = Object.assign(words, { put: words.set });
}

/**
 * Encodes a turn at a time and remembers each, so that a tool list is encoded once. The ids are
 * those of the whole text, since a tokenizer itself cuts at special tokens before anything else.
 */
export function cachingEncoder(encode: Encode, added: AddedToken[]): Encode {
  const cuts = new Set(added.filter(isSplitPoint).map((token) => token.content));
  if (!cuts.size) return encode;
  const longestFirst = added.map((token) => token.content).sort((a, b) => b.length - a.length);
  const anyAdded = new RegExp(longestFirst.map((text) => RegExp.escape(text)).join("|"), "g");
  const turns = new LRUCache<string, number[]>({
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: (_, text) => text.length + 1,
    memoMethod: (text) => encode(text),
  });
  return (text) => {
    const found = [...text.matchAll(anyAdded)].filter((match) => match.index && cuts.has(match[0]));
    const starts = [0, ...found.map((match) => match.index)];
    const parts = starts.map((start, at) => turns.memo(text.slice(start, starts[at + 1])));
    return ([] as number[]).concat(...parts); // many times faster than flat()
  };
}
