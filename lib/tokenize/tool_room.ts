import { count } from "../display/format.ts";
import type { ToolSpec } from "../traces/trace.ts";
import type { ChatTokenizer } from "./tokenizer.ts";

/** The least that a short request and its call need. */
const TURN_TOKENS = 64;
/** Encoding megabytes would take seconds, so the rest of a longer prompt is estimated. */
const CHARACTERS_MEASURED = 100_000;

/** Why no conversation with these tools can fit in `limit` tokens, or undefined if one can. */
export function toolsOverLimit(
  tokenizer: ChatTokenizer,
  tools: ToolSpec[],
  limit: { tokens: number; isSetting: boolean },
): string | undefined {
  const prompt = tokenizer.render([{ role: "user", content: "Hi" }], tools, { open: true });
  const measured = prompt.slice(0, CHARACTERS_MEASURED);
  const length = Math.round(tokenizer.encode(measured).length * prompt.length / measured.length);
  const room = limit.tokens - TURN_TOKENS;
  const fitting = Math.floor(tools.length * room / length);
  // Where not even one tool fits, the limit is at fault and not their number.
  if (length <= room || fitting < 1) return undefined;
  const tokens = count(limit.tokens);
  return `The ${count(tools.length)} tools take about ${
    count(length)
  } tokens of every prompt, which ` +
    "leaves no room for a request in " +
    (limit.isSetting ? `training.max_seq_length (${tokens})` : `the model's ${tokens}`) +
    `. About ${count(fitting)} of them would fit. Offer fewer, as by naming them in tool.only` +
    (limit.isSetting ? ", or raise that setting if the model can read more." : ".");
}
