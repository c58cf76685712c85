/** Puts other formats' turns in the one order that every chat template takes. */
import { valuesIn } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import { pairResults } from "../pairing.ts";
import { callsOf, isUnlearned, type Message, type ToolResult } from "../trace.ts";
import type { RowLog } from "./log.ts";
import { NULL_TEXT } from "./markup.ts";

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

/**
 * Joins consecutive turns of one role, since some formats give a reply's text and each call a turn
 * of their own. Text after a call is not joined: a result is missing there, which the check
 * reports.
 */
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
    if (new Set(run.map(isUnlearned)).size > 1) {
      log.fault("replies in a row are joined, and these differ in weight; give them the same");
    }
    const calls = run.flatMap(callsOf);
    return { ...run[0], content: texts.join("\n\n"), ...calls.length ? { tool_calls: calls } : {} };
  });
}

function withoutNullTexts(messages: Message[], log: RowLog): Message[] {
  return messages.map((message) => {
    if (!callsOf(message).length || !NULL_TEXT.test(message.content.trim())) return message;
    log.note('The text "null" beside a call is dropped');
    return { ...message, content: "" };
  });
}

/** LLaMA-Factory answers several calls with one result, which is a list with an item for each. */
function splitResult(result: ToolResult, count: number): ToolResult[] {
  const text = result.content.trim();
  const parts = valuesIn(Array.isArray(literalIn(text)) ? text.slice(1, -1) : text);
  if (parts?.length !== count || parts.some((part) => literalIn(part.text) === undefined)) {
    return [result];
  }
  return parts.map(({ text }) => ({
    role: "tool",
    content: text[0] === '"' ? String(literalIn(text)) : text,
  }));
}

function withResultsSplit(messages: Message[]): Message[] {
  return pairResults(messages).flatMap(({ message, pairs, results }) => {
    const isShared = pairs.length > 1 && results.length === 1 && !results[0].tool_call_id;
    return [message, ...isShared ? splitResult(results[0], pairs.length) : results];
  });
}

/** Templates match results to calls by position, and ignore ids and names. */
function withResultsSorted(messages: Message[], log: RowLog): Message[] {
  return pairResults(messages).flatMap(({ message, pairs, results }) => {
    const allHaveIds = pairs.every(({ call, result }) => call.id && result?.tool_call_id);
    const idsDiffer = pairs.some(({ call, result }) => call.id !== result?.tool_call_id);
    if (pairs.length > 1 && allHaveIds && idsDiffer) {
      log.fault("the ids of some results are not those of the calls before them; mend them");
    }
    const sorted = pairs.flatMap(({ result }) => result ?? []);
    if (sorted.some((result, at) => result !== results[at])) {
      log.note("Results are put in the order of their calls");
    }
    return [message, ...sorted];
  });
}

function upToLastReply(messages: Message[], log: RowLog): Message[] {
  const end = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  if (!end || end === messages.length) return messages;
  log.note("Turns after the assistant's last are dropped, as nothing is learned from them");
  return messages.slice(0, end);
}

export function inOrder(messages: Message[], log: RowLog): Message[] {
  return [
    withOneSystemTurn,
    withRunsJoined,
    withoutNullTexts,
    upToLastReply,
    withResultsSplit,
    withResultsSorted,
  ]
    .reduce((turns, step) => step(turns, log), messages);
}
