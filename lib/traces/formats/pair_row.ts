/** Makes a pair of a preference row. Each side is read as a trace in that format would be. */
import { traceFaults } from "../check.ts";
import { type Pair, type RejectedTurn, traceOfPair } from "../pair.ts";
import type { Raw } from "../row.ts";
import { withoutKeys } from "../secrets.ts";
import { callsOf, isUnlearned, type Message, type ToolSpec, type Trace } from "../trace.ts";
import { RowLog } from "./log.ts";
import { sidesOf } from "./pair_sides.ts";
import { formatOf } from "./recognise.ts";
import { specFromCalls } from "./tools.ts";
import { convertRow } from "./trace_row.ts";
import { isDeepStrictEqual } from "node:util";

/**
 * For a row that lists no tools: the project's, if they cover its calls, or else tools inferred
 * from the calls.
 */
function toolsFrom(messages: Message[], defaults: ToolSpec[], log: RowLog): ToolSpec[] {
  const called = Map.groupBy(messages.flatMap(callsOf), (call) => call.function.name);
  const find = (name: string) => defaults.find((tool) => tool.function.name === name);
  if (called.keys().every(find)) return defaults;
  log.note("The row lists no tools, so those of the chosen side are declared from its calls");
  return [...called].map(([name, calls]) => find(name) ?? specFromCalls(name, calls, new RowLog()));
}

/** What two turns are compared by. Call ids are left out, as they differ between equal replies. */
function comparable(message: Message | undefined): unknown {
  return [message?.role, message?.content, callsOf(message).map((call) => call.function)];
}

function rejectedSide(
  turns: unknown[],
  read: (turns: unknown[], log: RowLog) => Trace | undefined,
  log: RowLog,
): Message[] | undefined {
  const { content, verbatim, cut_off } = Object(turns.at(-1));
  const own = new RowLog();
  const messages = verbatim === true ? undefined : read(turns, own)?.messages;
  const isBroken = verbatim === true || !messages && /<tool_?call>/i.test(content);
  const end = cut_off === true && { cut_off: true };
  if (isBroken && typeof content === "string") {
    if (verbatim !== true) log.note("A rejected call that can't be read is kept as it was written");
    const before = read([...turns.slice(0, -1), { role: "assistant", content: "" }], log);
    const last: RejectedTurn = { role: "assistant", content, verbatim: true, ...end };
    return before?.messages.with(-1, withoutKeys(last, log));
  }
  for (const fault of own.faults) log.fault(`rejected: ${fault}`);
  for (const text of own.notes.keys()) log.note(text);
  if (verbatim === true) log.fault('rejected: a verbatim reply needs text as its "content"');
  return messages?.length ? messages.with(-1, { ...messages.at(-1)!, ...end }) : messages;
}

export function pairOf(raw: Raw, id: string, defaults: ToolSpec[], log: RowLog): Pair | undefined {
  const sides = sidesOf(raw, log);
  if (!sides) return;
  const { rest } = sides;
  const isOurs = ["id", "prompt", "tools", "metadata"].every((key) => key in raw) &&
    formatOf({ ...rest, messages: sides.chosen }) === "tooltutor";
  // ShareGPT's reader takes every format's turns, and calls that are written into the text.
  const format = isOurs ? "tooltutor" : "sharegpt";
  const read = (messages: unknown[], log: RowLog) =>
    convertRow({ ...rest, messages }, format, id, [], log);
  const good = read(sides.chosen, log);
  const bad = good && rejectedSide(sides.rejected, read, log);
  if (!good || !bad) return;

  const fork = good.messages.findIndex((turn, at) =>
    !isDeepStrictEqual(comparable(turn), comparable(bad[at]))
  );
  const [chosen, rejected] = [good.messages[fork], bad[fork]];
  if (!chosen || !rejected) return log.fault("the two replies are the same; change one");
  if (chosen.role !== "assistant" || rejected.role !== "assistant") {
    return log.fault("the two sides differ before the assistant replies; give them one prompt");
  }
  if (isUnlearned(chosen)) {
    return log.fault("the chosen reply has the weight 0; remove that mark, or the row");
  }
  if (Math.max(good.messages.length, bad.length) > fork + 1) {
    log.note("Only the first turn in which the sides differ is compared, and the rest is dropped");
  }
  const isListed = good.tools.length || "tools" in rest || "functions" in rest;
  const tools = isListed ? good.tools : toolsFrom(good.messages, defaults, log);
  const prompt = good.messages.slice(0, fork);
  const pair = { id: good.id, prompt, tools, chosen, rejected, metadata: good.metadata };
  // Only the chosen reply is checked, since the rejected one is meant to be wrong.
  for (const fault of traceFaults(traceOfPair(pair))) log.fault(`with the chosen reply, ${fault}`);
  return pair;
}
