/** What every kind of made example is built with. */
import { randomLcg } from "d3-random";
import { digest } from "../../base/digest.ts";
import type { Message, Trace } from "../../traces/trace.ts";
import type { CallRow } from "./spans.ts";

/** Picks one of `items` at random. */
export type Pick = <T>(items: readonly T[]) => T;

export function picker(seed: unknown): Pick {
  const random = randomLcg(parseInt(digest(seed).slice(0, 8), 16));
  return (items) => items[Math.floor(random() * items.length)];
}

/** A trace with the tools and the system turn of `source`, and these turns after the request. */
export function madeFrom(source: Trace, request: string, turns: Message[], kind: string): Trace {
  const system = source.messages.filter(({ role }) => role === "system");
  const messages: Message[] = [...system, { role: "user", content: request }, ...turns];
  return { id: source.id, tools: source.tools, messages, metadata: { kind, made: true } };
}

export const saying = (content: string): Message => ({ role: "assistant", content });

export const calling = (call: CallRow["call"]): Message => ({
  role: "assistant",
  content: "",
  tool_calls: [{ type: "function", function: call }],
});

/** Takes from each group in turn, and goes round a small one again, so that all get as many. */
export function* inTurn<T>(groups: T[][], rounds: number): Generator<T> {
  for (let round = 0; round < rounds; round++) {
    for (const group of groups) yield group[round % group.length];
  }
}

export function toolByTool(rows: CallRow[], rounds: number): Generator<CallRow> {
  return inTurn([...Map.groupBy(rows, ({ call }) => call.name).values()], rounds);
}
