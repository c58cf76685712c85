/** Puts other formats' turns in the one order that every chat template takes. */
import { valuesIn } from "../json_rows.ts";
import { literalIn } from "../literal.ts";
import { callsOf, type Message, type ToolCall } from "../trace.ts";
import type { RowLog } from "./log.ts";

type Result = Extract<Message, { role: "tool" }>;

const isWritten = (text: string) => text.trim() !== "";

function withOneSystemTurn(messages: Message[], log: RowLog): Message[] {
  const turns = messages.filter(({ role }) => role !== "system");
  const late = messages.slice(messages.indexOf(turns[0]));
  if (late.some(({ role, content }) => role === "system" && content.trim())) {
    log.note("A later system turn is moved to the start");
  }
  const texts = new Set(messages.filter(({ role }) => role === "system").map((m) => m.content));
  const content = [...texts].filter(isWritten).join("\n\n");
  return content ? [{ role: "system", content }, ...turns] : turns;
}

/** Text, then calls, may come as several turns. Text after a call means that a result is missing. */
function withRunsJoined(messages: Message[], log: RowLog): Message[] {
  const runs: Message[][] = [];
  for (const [at, message] of messages.entries()) {
    const last = messages[at - 1];
    const repeats = last?.role === message.role && last.role !== "tool";
    if (repeats && (callsOf(message).length || !callsOf(last).length)) runs.at(-1)!.push(message);
    else runs.push([message]);
  }
  return runs.map((run) => {
    if (run.length === 1) return run[0];
    const texts = run.map(({ content }) => content).filter(isWritten);
    if (texts.length > 1) log.note("Turns in a row by one speaker are joined");
    const calls = run.flatMap(callsOf);
    return { ...run[0], content: texts.join("\n\n"), ...calls.length ? { tool_calls: calls } : {} };
  });
}

/** LLaMA-Factory answers several calls with one list. */
function oneForEachCall(results: Result[], calls: ToolCall[]): Result[] {
  if (results.length !== 1 || calls.length < 2 || results[0].tool_call_id) return results;
  const text = results[0].content.trim();
  const parts = valuesIn(Array.isArray(literalIn(text)) ? text.slice(1, -1) : text);
  if (parts?.length !== calls.length || parts.some((p) => literalIn(p.text) === undefined)) {
    return results;
  }
  return parts.map(({ text }) => ({
    role: "tool",
    content: text[0] === '"' ? String(literalIn(text)) : text,
  }));
}

/** Templates pair results with calls by position, so ids and names must be turned into that. */
function inOrderOfCalls(results: Result[], calls: ToolCall[], log: RowLog): Result[] {
  if (results.length !== calls.length || calls.length < 2) return results;
  const byId = calls.every(({ id }) => id) && results.every(({ tool_call_id }) => tool_call_id);
  const waiting = Map.groupBy(results.toReversed(), (r) => byId ? r.tool_call_id : r.name);
  const paired = calls.flatMap((c) => waiting.get(byId ? c.id : c.function.name)?.pop() ?? []);
  if (paired.length < calls.length) {
    if (byId) {
      log.fault("the ids of some results are not those of the calls before them; mend them");
    }
    return results;
  }
  if (paired.some((result, at) => result !== results[at])) {
    log.note("Results are put in the order of their calls");
  }
  return paired;
}

function withResultsPaired(messages: Message[], log: RowLog): Message[] {
  const groups: { turn: Message; results: Result[] }[] = [];
  for (const turn of messages) {
    if (turn.role === "tool" && groups.length) groups.at(-1)!.results.push(turn);
    else groups.push({ turn, results: [] });
  }
  return groups.flatMap(({ turn, results }) => {
    const calls = callsOf(turn);
    return [turn, ...inOrderOfCalls(oneForEachCall(results, calls), calls, log)];
  });
}

function upToLastReply(messages: Message[], log: RowLog): Message[] {
  const end = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  if (!end || end === messages.length) return messages;
  log.note("Turns after the assistant's last are dropped, as nothing is learned from them");
  return messages.slice(0, end);
}

export function inOrder(messages: Message[], log: RowLog): Message[] {
  return [withOneSystemTurn, withRunsJoined, upToLastReply, withResultsPaired]
    .reduce((turns, step) => step(turns, log), messages);
}
