/** Router, query writer, search, critic and answerer: each stage is one prompt. */
import { plainWord } from "../models/form.ts";
import type { Ask } from "../models/model.ts";
import type { FittedResults } from "../tools/fit.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import type { Message } from "../traces/trace.ts";
import { fillPrompt, type Prompts } from "./prompts.ts";
import { askForm, askText } from "./stages.ts";

const REASONS = ["freshness", "specificity", "beyond_parametric", "parametric_ok", "arithmetic"];
const NOT_SEARCHED = "(No search was made, so answer from what you know.)";

export interface Routing {
  search: boolean;
  reason: string;
}

export interface Stages {
  ask: Ask;
  prompts: Prompts;
  /** Also returns the query that was used, since replay may swap it for a similar recorded one. */
  search(query: string): Promise<{ query: string; found: FittedResults }>;
  maxSearches: number;
}

export interface StagedRun extends Routing {
  /** The question, each call and result, and the answer. */
  messages: Message[];
  /** Why the critic asked for each search after the first. */
  critiques: string[];
}

export async function routeQuestion({ ask, prompts }: Stages, question: string): Promise<Routing> {
  const prompt = fillPrompt(prompts, "router", { question });
  const form = { decision: ["search", "no_search"], reason: "text" } as const;
  const { decision, reason } = await askForm(ask, "router", prompt, form);
  // An edited prompt may have reasons of its own, and those are kept as written.
  const named = REASONS.find((name) => name === plainWord(reason));
  return { search: decision === "search", reason: named ?? reason };
}

function resultsBlock(rounds: FittedResults[]): string {
  const entries = rounds.flatMap(({ results }) => results)
    .map(({ title, url, snippet }) => `${title} (${url})\n${snippet}`);
  return [...new Set(entries)].map((entry, at) => `[${at + 1}] ${entry}`).join("\n\n") ||
    "None were found.";
}

/** Searches if `routing` says to, again while the critic asks, and then answers. */
export async function answerInStages(
  stages: Stages,
  question: string,
  routing: Routing,
): Promise<StagedRun> {
  const { ask, prompts, maxSearches } = stages;
  const messages: Message[] = [{ role: "user", content: question }];
  const [queries, critiques, rounds]: [string[], string[], FittedResults[]] = [[], [], []];
  while (routing.search) {
    const earlier_queries = queries.join("; ") || "none";
    const reason = critiques.at(-1) ?? routing.reason;
    const writing = fillPrompt(prompts, "query_writer", { question, reason, earlier_queries });
    const written = await askForm(ask, "query_writer", writing, { query: "text" });
    const { query, found } = await stages.search(written.query);
    queries.push(query);
    rounds.push(found);
    const call = { name: SEARCH_TOOL, arguments: { query } };
    messages.push(
      { role: "assistant", content: "", tool_calls: [{ type: "function", function: call }] },
      { role: "tool", name: SEARCH_TOOL, content: JSON.stringify(found) },
    );
    if (rounds.length >= maxSearches) break;

    const results_block = resultsBlock(rounds);
    const judging = fillPrompt(prompts, "critique", { question, query, results_block });
    const form = { decision: ["answer", "re_search"], reason: "text" } as const;
    const critique = await askForm(ask, "critique", judging, form);
    if (critique.decision === "answer") break;
    critiques.push(critique.reason);
  }
  const results_block = routing.search ? resultsBlock(rounds) : NOT_SEARCHED;
  const answering = fillPrompt(prompts, "answerer", { question, results_block });
  messages.push({ role: "assistant", content: await askText(ask, "answerer", answering) });
  return { ...routing, messages, critiques };
}
