/** One model's way from a question to an answer, by either loop. A bad reply is a result. */
import type { Prompts } from "../agents/prompts.ts";
import { answerInStages, routeQuestion, type Stages } from "../agents/staged_search.ts";
import { UnusableReply } from "../agents/stages.ts";
import { problemWith } from "../agents/tool_loop.ts";
import type { DecisionRow } from "../data/decisions.ts";
import type { Ask, Reply } from "../models/model.ts";
import { ServiceError } from "../requests/retry.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { ANSWER, type Message } from "../traces/trace.ts";
import { MALFORMED, type Outcome } from "./decide.ts";
import type { Toolbox } from "./toolbox.ts";

/** An endless reply could otherwise spend a month's searches on one question. */
export const MAX_CALLS_A_TURN = 8;

export interface Attempt {
  /** What followed the question. */
  messages: Message[];
  answer: string;
  problem?: string;
}

export interface NativeSettings {
  ask: Ask;
  toolbox: Toolbox;
  threshold: number;
  maxRounds: number;
  maxNewTokens: number;
}

/** A query or a prompt that was turned down is the model's own doing. */
const isRefusedRequest = (error: unknown): error is ServiceError =>
  error instanceof ServiceError && error.scope === "request";

export async function attemptNatively(
  { ask, toolbox, threshold, maxRounds, maxNewTokens }: NativeSettings,
  { context, tools }: DecisionRow,
  first: Reply,
): Promise<Attempt> {
  const messages: Message[] = [];
  for (let round = 0, reply = first;; round++) {
    const { calls, content } = reply;
    const problem = calls.length && round >= maxRounds
      ? `The model was still calling tools after ${maxRounds} rounds (chat.max_tool_rounds).`
      : calls.length > MAX_CALLS_A_TURN
      ? `The model made ${calls.length} calls at once, and ${MAX_CALLS_A_TURN} is the limit.`
      : problemWith(reply, maxNewTokens, "evaluation.max_new_tokens");
    if (problem || !calls.length) {
      messages.push({ role: "assistant", content: reply.text.trim() });
      return { messages, answer: calls.length || reply.malformed ? "" : content, problem };
    }
    messages.push({ role: "assistant", content, tool_calls: calls });
    for (const call of calls) {
      const content = await toolbox.run(call)
        .catch((error) =>
          isRefusedRequest(error) ? `Error: ${error.message}` : Promise.reject(error)
        );
      messages.push({ role: "tool", name: call.function.name, content });
    }
    try {
      const bar = round + 1 >= maxRounds ? 1 : threshold;
      reply = await ask({ messages: [...context, ...messages], tools, threshold: bar });
    } catch (error) {
      if (!isRefusedRequest(error)) throw error;
      return { messages, answer: "", problem: error.message };
    }
  }
}

export interface StagedSettings {
  ask: Ask;
  prompts: Prompts;
  maxSearches: number;
  /** Without one, the attempt ends with the router's decision. */
  toolbox?: Toolbox;
}

export async function attemptInStages(
  { toolbox, ...settings }: StagedSettings,
  { context }: DecisionRow,
): Promise<Attempt & { first: Outcome; reason?: string; searches: number }> {
  const question = context.filter(({ role }) => role !== "tool").map((m) => m.content).join("\n\n");
  let searches = 0;
  const search: Stages["search"] = (query) => (searches++, toolbox!.searcher!.search(query));
  const stages = { ...settings, search };
  let first: Outcome | undefined;
  try {
    const routing = await routeQuestion(stages, question);
    first = { decision: routing.search ? SEARCH_TOOL : ANSWER, reply: JSON.stringify(routing) };
    const decided = { first, reason: routing.reason };
    if (!toolbox) return { ...decided, messages: [], answer: "", searches: Number(routing.search) };
    const { messages: [, ...messages] } = await answerInStages(stages, question, routing);
    return { ...decided, messages, answer: messages.at(-1)!.content, searches };
  } catch (error) {
    if (!(error instanceof UnusableReply) && !isRefusedRequest(error)) throw error;
    const problem = error.message.replace("teacher.max", "evaluation.max")
      .replace("stronger teacher", "stronger model");
    first ??= { decision: MALFORMED, reply: "", fault: problem };
    return { first, messages: [], answer: "", problem, searches };
  }
}
