import { messageOf, TooltutorError } from "../base/errors.ts";
import type { DecisionRow } from "../data/decisions.ts";
import { Progress } from "../display/progress.ts";
import type { LocalModel } from "../models/local/local.ts";
import type { Reply } from "../models/model.ts";
import { type CallFormat, HERMES } from "../tokenize/call_format.ts";
import { callFault } from "../traces/check.ts";
import { ANSWER, type ToolSpec } from "../traces/trace.ts";
import { MAX_PROSE_BEFORE_CALLS } from "../trainer/decision_points.ts";

/** A call that can't be read, names no tool on offer, or has the wrong arguments. */
export const MALFORMED = "malformed call";

/** What one generated reply did. */
export interface Outcome {
  /** A tool's name, ANSWER or MALFORMED. */
  decision: string;
  reply: string;
  /** Why the call is malformed. */
  fault?: string;
}

export interface RowResult extends Outcome {
  id: string;
  question: string;
  expected?: string;
  call_probability?: number;
  /** The same row under plain greedy decoding, which is what an exported model does. */
  greedy: Outcome;
}

export type Decider =
  & Pick<
    LocalModel,
    "name" | "tuning" | "prompt" | "generate" | "callProbabilities"
  >
  & {
    tokenizer?: { format: CallFormat };
    /** Gives the time that a prompt's reply first took, which a remembered one no longer takes. */
    timed?(prompt: number[], milliseconds: number): Promise<number>;
  };

export interface DecideOptions {
  threshold: number;
  batchSize: number;
  maxNewTokens: number;
  decisionsOnly: boolean;
  /** Also find which tool each row would call if it had to, for the threshold curve. */
  alsoOpened?: boolean;
  signal?: AbortSignal;
}

export interface FirstReply {
  /** Under the threshold, if the model can take one. */
  reply: Reply;
  greedy: Reply;
  opened?: Reply;
  /** From the start of its batch. */
  milliseconds?: number;
}

export function outcomeOf(reply: Reply, tools: ToolSpec[], format = HERMES): Outcome {
  const { text, calls, finish } = reply;
  const cutOff = finish === "length" ? " (cut off at evaluation.max_new_tokens)" : "";
  const named = finish === "stop" ? format.nameOfOpenCall(text) : undefined;
  // A row that was stopped at the tool's name has no arguments to check.
  const fault = named === undefined
    ? reply.malformed?.concat(cutOff) ?? calls.map((call) => callFault(call, tools)).find(Boolean)
    : !tools.some((tool) => tool.function.name === named) && `there is no tool "${named}"`;
  if (fault) return { decision: MALFORMED, reply: text, fault };
  return { decision: named ?? calls[0]?.function.name ?? ANSWER, reply: text };
}

function proseShare(replies: Reply[], { opener }: CallFormat): number {
  const calling = replies.filter((reply) => reply.calls.length || reply.malformed);
  return calling.filter((reply) => !reply.text.startsWith(opener)).length / (calling.length || 1);
}

/** Generates each row's first reply, greedily and under the threshold. */
export async function firstReplies(
  model: Decider,
  rows: DecisionRow[],
  { threshold, batchSize, maxNewTokens, decisionsOnly, alsoOpened, signal }: DecideOptions,
): Promise<FirstReply[]> {
  const prompts = rows.map(({ id, context, tools }) => {
    try {
      return model.prompt(context, tools);
    } catch (error) {
      throw new TooltutorError(`Row ${id}: ${messageOf(error)}`);
    }
  });
  const format = model.tokenizer?.format ?? HERMES;
  const toolIsNamed = (text: string) => format.nameOfOpenCall(text) !== undefined;
  const decisionIsKnown = (text: string) => toolIsNamed(text) || format.proseSoFar(text) !== "";
  await using bar = new Progress(`Evaluating ${model.name}`, rows.length);
  const firsts: FirstReply[] = [];
  // A tuned model's habit is known from its data; an untuned one's, from its replies so far.
  const proseFirst = () =>
    (model.tuning?.origin.prose_before_calls ??
      proseShare(firsts.map((first) => first.greedy), format)) >
      MAX_PROSE_BEFORE_CALLS;

  for (let start = 0; start < rows.length; start += batchSize) {
    bar.update(start);
    const batch = prompts.slice(start, start + batchSize);
    const callsComeFirst = (model.tuning || start > 0) && !proseFirst();
    const early = callsComeFirst ? decisionIsKnown : toolIsNamed;
    const options = { maxNewTokens, signal, stopWhen: decisionsOnly ? early : undefined };
    const began = performance.now();
    // First, since this computes the opener too, and a reply that calls then finds it in the cache.
    const chances = await model.callProbabilities(batch);
    await Promise.all(batch.map(async (prompt, at) => {
      const request = { prompt, tools: rows[start + at].tools };
      const [free] = await model.generate([request], options);
      const calls = chances[at] > threshold;
      // Where greedy decoding already opened as the threshold would, its reply is the same one.
      const [forced] = calls === free.text.startsWith(format.opener)
        ? [free]
        : await model.generate([{ ...request, opening: calls ? "call" : "answer" }], options);
      const taken = performance.now() - began;
      const milliseconds = await model.timed?.(prompt, taken) ?? taken;
      const untilNamed = { maxNewTokens, signal, stopWhen: toolIsNamed };
      const [opened] = calls
        ? [forced]
        : alsoOpened
        ? await model.generate([{ ...request, opening: "call" }], untilNamed)
        : [];
      const reply = { ...forced, callProbability: chances[at] };
      firsts[start + at] = {
        reply,
        greedy: free,
        opened: alsoOpened ? opened : undefined,
        milliseconds,
      };
    }));
  }
  bar.update(rows.length);

  return proseFirst() ? firsts.map((first) => ({ ...first, reply: first.greedy })) : firsts;
}

export function resultOf(
  { id, context, tools, expected }: DecisionRow,
  { reply, greedy }: FirstReply,
  format?: CallFormat,
): RowResult {
  return {
    id,
    question: context.at(-1)!.content,
    expected,
    ...outcomeOf(reply, tools, format),
    call_probability: reply.callProbability,
    greedy: outcomeOf(greedy, tools, format),
  };
}

export async function decide(
  model: Decider,
  rows: DecisionRow[],
  options: DecideOptions,
): Promise<RowResult[]> {
  const firsts = await firstReplies(model, rows, options);
  return rows.map((row, at) => resultOf(row, firsts[at], model.tokenizer?.format));
}
