/** The one tool loop. Chat, evaluation, the teacher, the server and ReAct all consume its events. */
import pTimeout from "p-timeout";
import { ALWAYS_CALL, type Ask, NEVER_CALL, type Reply } from "../models/model.ts";
import { ServiceError } from "../requests/retry.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import type { Message, ToolCall } from "../traces/trace.ts";

/** An endless reply could otherwise spend a month's searches on one question. */
export const MAX_CALLS_A_REPLY = 8;

export interface LoopOptions {
  ask: Ask;
  toolbox: Toolbox;
  /** Rounds of calls before the model must answer. */
  maxRounds: number;
  /** The limit that `ask` puts on a reply, and the setting that holds it, for a message. */
  replyLimit: { tokens?: number; setting: string };
  threshold?: number;
  /** Looks for the question in the user's documents before the model decides. For a local model. */
  looksFirst?: boolean;
  /** Makes the first decision for the model. */
  opening?: "call" | "answer";
  signal?: AbortSignal;
}

/** Why the loop ended without a whole answer. */
export interface Problem {
  kind: "refused" | "cut_off" | "malformed" | "empty" | "kept_calling" | "rejected";
  message: string;
}

export type LoopEvent =
  | { type: "reply"; message: Message; reply: Reply }
  | { type: "result"; message: Message; reply?: undefined }
  /** The last event, where the toolbox can't run these calls. They are the caller's to run. */
  | { type: "handover"; message: Message; reply?: Reply; calls: ToolCall[] }
  /** The last event. `message` holds the reply's raw text, so that it can be read. */
  | { type: "problem"; message?: Message; reply?: Reply; problem: Problem };

function problemWith(reply: Reply, mustAnswer: boolean, options: LoopOptions): Problem | undefined {
  const { replyLimit: { tokens, setting }, maxRounds, toolbox } = options;
  const problem = (kind: Problem["kind"], message: string) => ({ kind, message });
  if (reply.refusal) return problem("refused", `The model declined to reply: ${reply.refusal}`);
  if (reply.finish === "length") {
    const length = tokens ?? reply.usage.outputTokens;
    return problem("cut_off", `The reply was cut off at ${length} tokens (${setting}).`);
  }
  if (reply.malformed) {
    return problem("malformed", `The model wrote a malformed call: ${reply.malformed}.`);
  }
  if (mustAnswer && reply.calls.length) {
    const limit = `${maxRounds} rounds (chat.max_tool_rounds)`;
    return problem("kept_calling", `The model was still calling tools after ${limit}.`);
  }
  const toRun = reply.calls.filter(toolbox.canRun).length;
  if (toRun > MAX_CALLS_A_REPLY) {
    const limit = `${MAX_CALLS_A_REPLY} is the limit`;
    return problem("kept_calling", `The model made ${toRun} calls at once, and ${limit}.`);
  }
  if (!reply.content && !reply.calls.length) return problem("empty", "The model wrote nothing.");
}

function assistant(content: string, calls: ToolCall[] = []): Message {
  return { role: "assistant", content, ...calls.length > 0 && { tool_calls: calls } };
}

/** A model can't know what the user's documents hold, so a match there favours their search tool. */
async function favouredFor(
  last: Message | undefined,
  { toolbox: { documents }, looksFirst, signal }: LoopOptions,
): Promise<string | undefined> {
  if (!looksFirst || !documents || last?.role !== "user") return;
  // If search is broken, its call will say so. A message that needs none must still get a reply.
  const looking = documents.covers(last.content).catch(() => false);
  return await pTimeout(looking, { milliseconds: Infinity, signal }) ? documents.tool : undefined;
}

/** Asks the model, runs what it calls, and asks again, until it answers. Stop throws. */
export async function* toolLoop(
  history: Message[],
  options: LoopOptions,
): AsyncGenerator<LoopEvent, void> {
  const { ask, toolbox, maxRounds, opening, signal } = options;
  const messages = [...history];
  for (let round = 0;; round++) {
    signal?.throwIfAborted();
    const mustAnswer = round >= maxRounds;
    const forced = mustAnswer ? "answer" : round === 0 && opening;
    const threshold = forced
      ? { call: ALWAYS_CALL, answer: NEVER_CALL }[forced]
      : options.threshold;
    const favoured = forced ? undefined : await favouredFor(messages.at(-1), options);
    let reply: Reply;
    try {
      reply = await ask({ messages: [...messages], tools: toolbox.specs, threshold, favoured });
    } catch (error) {
      // A tool's result can make the conversation too long. The caller's own input is an error.
      if (!(error instanceof ServiceError) || error.scope !== "request" || round === 0) throw error;
      return yield { type: "problem", problem: { kind: "rejected", message: error.message } };
    }

    const problem = problemWith(reply, mustAnswer, options);
    if (problem) {
      return yield { type: "problem", message: assistant(reply.text.trim()), reply, problem };
    }
    const ours = reply.calls.filter(toolbox.canRun);
    const theirs = reply.calls.filter((call) => !ours.includes(call));
    if (theirs.length && !ours.length) {
      const message = assistant(reply.content, theirs);
      return yield { type: "handover", message, reply, calls: theirs };
    }
    messages.push(assistant(reply.content, ours));
    yield { type: "reply", message: messages.at(-1)!, reply };

    for (const call of ours) {
      signal?.throwIfAborted();
      const content = await toolbox.run(call, { position: messages.length, signal });
      const answers = call.id ? { tool_call_id: call.id } : {};
      messages.push({ role: "tool", name: call.function.name, ...answers, content });
      yield { type: "result", message: messages.at(-1)! };
    }
    if (theirs.length) {
      return yield { type: "handover", message: assistant("", theirs), calls: theirs };
    }
    if (!ours.length) return;
  }
}

/** All that followed one question. */
export interface Episode {
  /** The assistant's turns and the tools' results, in order. */
  messages: Message[];
  replies: Reply[];
  /** The prose of the last reply, as far as it got. Empty if that reply is a call. */
  answer: string;
  /** True if it ended at calls that the toolbox can't run. */
  handedOver: boolean;
  problem?: Problem;
}

/** Runs the loop to its end. */
export async function runEpisode(
  history: Message[],
  options: LoopOptions,
  onEvent?: (event: LoopEvent) => void,
): Promise<Episode> {
  const episode: Episode = { messages: [], replies: [], answer: "", handedOver: false };
  for await (const event of toolLoop(history, options)) {
    const { message, reply } = event;
    if (message) episode.messages.push(message);
    if (reply) episode.replies.push(reply);
    if (reply && !reply.calls.length && !reply.malformed) episode.answer = reply.content;
    if (event.type === "handover") episode.handedOver = true;
    if (event.type === "problem") episode.problem = event.problem;
    onEvent?.(event);
  }
  return episode;
}
