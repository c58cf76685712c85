import { messageOf } from "../base/errors.ts";
import { type Pair, traceOfPair } from "../traces/pair.ts";
import {
  type Example,
  type ExampleOptions,
  examplesOf,
  promptOf,
  replyOf,
  type Tokenized,
  tokenizeTraces,
} from "./examples.ts";
import type { ChatTokenizer } from "./tokenizer.ts";

/**
 * The ids of a malformed reply as the model wrote it. Call markers stay as they are, and other
 * control tokens are escaped.
 */
function verbatimIds(tokenizer: ChatTokenizer, { prompt, tools, rejected }: Pair): number[] {
  const { opener, markers } = tokenizer.format;
  const markup = new RegExp(`(${[opener, ...markers].map(RegExp.escape).join("|")})`);
  const text = rejected.content.split(markup)
    .map((part, at) => at % 2 ? part : tokenizer.escape(part)).join("");
  const before = tokenizer.render(prompt, tools, { open: true });
  return [...tokenizer.encodeAfter(before, text), tokenizer.endToken.id];
}

function rejectedExample(tokenizer: ChatTokenizer, pair: Pair, chosen: Example): Example {
  const { verbatim, cut_off, weight: _, ...turn } = pair.rejected;
  const whole = verbatim
    ? verbatimIds(tokenizer, pair)
    : replyOf(examplesOf(tokenizer, traceOfPair(pair, turn)).at(-1)!);
  const reply = cut_off && whole.length > 1 ? whole.slice(0, -1) : whole;
  return { trace: pair.id, ids: promptOf(chosen).concat(reply), weights: reply.map(() => 1) };
}

/** Two examples for each pair that is kept: the chosen reply, then the rejected one. */
export function tokenizePairs(
  tokenizer: ChatTokenizer,
  pairs: Pair[],
  { maxLength = Infinity, ...options }: ExampleOptions & { maxLength?: number } = {},
): Tokenized & { alike: string[] } {
  const good = tokenizeTraces(tokenizer, pairs.map((pair) => traceOfPair(pair)), options);
  const lastOf = new Map(good.examples.map((example) => [example.trace, example]));
  const result: Tokenized & { alike: string[] } = { ...good, examples: [], kept: [], alike: [] };
  for (const pair of pairs.filter(({ id }) => lastOf.has(id))) {
    try {
      const { id } = pair, chosen = lastOf.get(id)!;
      const rejected = rejectedExample(tokenizer, pair, chosen);
      const tokens = Math.max(chosen.ids.length, rejected.ids.length);
      if (tokens > maxLength) result.dropped.push({ id, tokens });
      else if (rejected.ids.every((token, at) => token === chosen.ids[at])) result.alike.push(id);
      else {
        result.examples.push(chosen, rejected);
        result.kept.push(id);
      }
    } catch (error) {
      result.faults.push(`pair ${pair.id}: ${messageOf(error)}; mend it or change the model`);
    }
  }
  return result;
}
