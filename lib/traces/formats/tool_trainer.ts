/** tool-trainer 0.4.1's traces: one question, rounds of search with a critique between, an answer. */
import { isRecord } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import type { Raw } from "../row.ts";
import { callsOf, isUnlearned, type Message, type ToolSpec, type Trace } from "../trace.ts";
import type { RowLog } from "./log.ts";

/** Its files list no tools, so this is used if the caller's tools have no web_search. */
export const TOOL_TRAINER_SEARCH: ToolSpec = {
  type: "function",
  function: {
    name: "web_search",
    description: "Search the web.",
    parameters: {
      type: "object",
      properties: { query: { type: "string" }, max_results: { type: "integer" } },
      required: ["query"],
    },
  },
};

export function critiqueIn(text: string): string | undefined {
  return text.match(/^Critique: (.*)\. Decision: re_search\.$/s)?.[1];
}

/** Takes out the critiques, one for each gap between searches: "" where a gap had none. */
export function takeCritiques(all: Message[], log: RowLog) {
  const messages: Message[] = [];
  const critiques: string[] = [];
  let reason: string | undefined;
  for (const message of all) {
    const calls = callsOf(message).length > 0;
    const afterResult = messages.at(-1)?.role === "tool" && message.role === "assistant";
    const critique = afterResult && !calls ? critiqueIn(message.content) : undefined;
    if (reason !== undefined && !calls) log.note("A critique that no search follows is dropped");
    if (afterResult && calls) critiques.push(reason ?? "");
    if (critique === undefined) messages.push(message);
    reason = critique;
  }
  if (reason !== undefined) log.fault("it ends in a critique, which is no answer; add the answer");
  return { messages, critiques: critiques.some(Boolean) ? critiques : undefined };
}

function whyUnsupported(turns: Message[]): string | undefined {
  const other = turns.flatMap(callsOf).find((call) => call.function.name !== "web_search");
  if (other) return `it calls ${other.function.name}, and tool-trainer has only web_search`;
  if (turns.some(isUnlearned)) return "it has a reply of weight 0, which tool-trainer would learn";
  if (turns.filter(({ role }) => role === "user").length > 1) {
    return "it has several user turns, and tool-trainer holds one";
  }
  if (turns.some((turn) => callsOf(turn).length > 1)) {
    return "it searches twice in one turn, and tool-trainer holds one call a turn";
  }
  if (callsOf(turns.at(-1)).length) return "it ends in a call, and tool-trainer needs an answer";
  const results = turns.filter(({ role }) => role === "tool");
  if (!results.every(({ content }) => Array.isArray(Object(literalIn(content)).results))) {
    return 'a result is not {"results": […]}, as tool-trainer needs it';
  }
}

function labelsOf({ labels, metadata }: Trace, searches: number, log: RowLog): Raw {
  const given = labels ?? (isRecord(metadata.labels) ? metadata.labels : {});
  const reason = searches ? "specificity" : "parametric_ok";
  if (!given.search_reason) log.note(`With no search_reason to go by, "${reason}" is written`);
  return { search_used: searches > 0, search_reason: reason, num_search_steps: searches, ...given };
}

/** A conversation as tool-trainer writes it, or undefined with a fault if it can't hold it. */
export function toolTrainerRow(trace: Trace, log: RowLog): Raw | undefined {
  const turns = trace.messages.filter(({ role }) => role !== "system");
  const unfit = whyUnsupported(turns);
  if (unfit) return log.fault(`${unfit}; convert to openai instead`);
  const lose = (what: string) => log.note(`tool-trainer has no place for ${what}`);
  const { critiques, labels: _, ...metadata } = trace.metadata;
  if (turns.length < trace.messages.length) lose("the system turn");
  if (Object.keys(metadata).length) lose("metadata");
  let searches = 0;
  const messages = turns.flatMap((turn): Raw[] => {
    const { role, content } = turn;
    if (role === "tool") return [{ role, content: literalIn(content), name: "web_search" }];
    const [call] = callsOf(turn);
    if (!call) return [{ role, content }];
    if (content) lose("text beside a call");
    if (call.id) lose("call ids");
    const search = { role, tool_call: call.function };
    if (searches++ === 0) return [search];
    const reason = Array.isArray(critiques) && critiques[searches - 2];
    if (reason) return [{ role, content: `Critique: ${reason}. Decision: re_search.` }, search];
    log.note("There is no critique to write between two searches");
    return [search];
  });
  return { id: trace.id, messages, labels: labelsOf(trace, searches, log) };
}
