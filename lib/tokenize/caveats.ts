/** Warnings for traces that the template changes, so that the model learns something different. */
import { rounded } from "../base/big_integer.ts";
import { numbersIn } from "../base/json.ts";
import { callsOf, isLearned, type Message, type ToolCall, type Trace } from "../traces/trace.ts";
import type { ChatTokenizer } from "./tokenizer.ts";

export const CAVEATS = {
  hugeNumber: "A number of 2^53 or more is rounded, and may be spelt otherwise than in Python " +
    "(1e+16). Write it as text to keep it exact",
  proseDropped: "The model's template leaves out text that stands beside a call, so that text is " +
    "not learned. Choose another model if it matters",
  systemDropped: "The model's template leaves out the system turn once a tool has replied. Put " +
    "what the answer depends on in the question",
  callsSplit: "The model's template takes one call a turn, so parallel calls are learned one " +
    "after another, each after the result of the last",
  callsUnlearned: "The model's template takes one call a turn, and these parallel calls have no " +
    "results, so only the first is learned. Add the results to teach them all",
  misread: "A reply would not be read back as the calls that the trace has. Give each parameter " +
    "one type in its tool's schema, and don't start an answer as a call starts",
};
export type Caveat = keyof typeof CAVEATS;

/** An assistant's turn, and the text that the template makes of it. */
export interface WrittenReply {
  message: Message;
  text: string;
}

const callsAsJson = (calls: ToolCall[]): string =>
  JSON.stringify(calls.map(({ function: call }) => [call.name, call.arguments]));

export function caveatsOf(
  tokenizer: ChatTokenizer,
  { messages, tools }: Trace,
  replies: WrittenReply[],
): Caveat[] {
  if (!replies.length) return [];
  const { quirks } = tokenizer.template;
  const calling = messages.filter((message) => isLearned(message) && callsOf(message).length);
  const parallel = quirks.oneCallATurn ? calling.filter((m) => callsOf(m).length > 1) : [];
  const hasResults = messages.some(({ role }) => role === "tool");
  const applies: Record<Caveat, boolean> = {
    hugeNumber: numbersIn([calling, tools]).some((n) => Math.abs(n) > Number.MAX_SAFE_INTEGER),
    proseDropped: quirks.dropsProseBesideCalls && calling.some(({ content }) => content.trim()),
    systemDropped: quirks.dropsSystemAfterCalls && messages[0].role === "system" && hasResults,
    callsSplit: parallel.some((message) => message !== messages.at(-1)),
    callsUnlearned: parallel.includes(messages.at(-1)!),
    misread: replies.some(({ message, text }) => {
      const { calls, malformed } = tokenizer.format.parse(text, tools);
      return malformed || callsAsJson(calls) !== callsAsJson(rounded(callsOf(message)));
    }),
  };
  return (Object.keys(applies) as Caveat[]).filter((caveat) => applies[caveat]);
}
