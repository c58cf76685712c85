/** Rejection sampling and GRPO: a question's attempts as ordinary examples, with signed weights. */
import { existsSync } from "node:fs";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { type Feedback, splitFeedback } from "../data/pairs.ts";
import { type Example, examplesOf, type Tokenized, tokenizeTraces } from "../tokenize/examples.ts";
import { tokenizePairs } from "../tokenize/pairs.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { Message, Trace } from "../traces/trace.ts";
import { type AttemptGroup, isDone, pairsOf, readAttempts, rightEpisodes } from "./attempts.ts";

/**
 * GRPO's advantages (arXiv 2402.03300) for rewards of 1 and 0: a reward less the group's mean, over
 * its standard deviation. They add up to 0, so a prefix that all the episodes share is not trained.
 */
export function advantages(right: number, wrong: number): { right: number; wrong: number } {
  return { right: Math.sqrt(wrong / right), wrong: -Math.sqrt(right / wrong) };
}

/** The replies to earlier questions were not the model's, so they are only read. */
function traceOf({ id, prompt, tools, metadata }: AttemptGroup, turns: Message[]): Trace {
  const read = prompt.map((m): Message => m.role === "assistant" ? { ...m, weight: 0 } : m);
  return { id, messages: [...read, ...turns], tools, metadata };
}

/** The first token opens the call, and the model was not left that choice, so it is not learned. */
function weighted(example: Example, weight: number, isFirstTurn: boolean): Example {
  return { ...example, weights: example.weights.map((_, at) => isFirstTurn && !at ? 0 : weight) };
}

/** All have the group's id, so that they are in one step and share one tree. */
function examplesFor(tokenizer: ChatTokenizer, group: AttemptGroup, signed: boolean): Example[] {
  const right = rightEpisodes(group);
  const wrong = (signed ? pairsOf(group) : []).flatMap((pair) => {
    const [, example] = tokenizePairs(tokenizer, [pair]).examples;
    return example ? [{ example, isFirstTurn: pair.prompt.length === group.prompt.length }] : [];
  });
  const weights = wrong.length
    ? advantages(right.length, wrong.length)
    : { right: 1 / right.length, wrong: 0 };
  return [
    ...right.flatMap((turns) =>
      examplesOf(tokenizer, traceOf(group, turns)).map((e, at) => weighted(e, weights.right, !at))
    ),
    ...wrong.map(({ example, isFirstTurn }) => weighted(example, weights.wrong, isFirstTurn)),
  ];
}

/** With `signed`, failed attempts are pushed down as well as done ones up. */
export function tokenizeAttempts(
  tokenizer: ChatTokenizer,
  groups: AttemptGroup[],
  { signed, maxLength = Infinity }: { signed: boolean; maxLength?: number },
): Tokenized {
  const checked = tokenizeTraces(tokenizer, groups.map((g) => traceOf(g, rightEpisodes(g)[0])));
  const result: Tokenized = { ...checked, examples: [], kept: [] };
  for (const group of groups.filter(({ id }) => checked.kept.includes(id))) {
    const examples = examplesFor(tokenizer, group, signed);
    const tokens = Math.max(...examples.map(({ ids }) => ids.length));
    if (tokens > maxLength) result.dropped.push({ id: group.id, tokens });
    else {
      result.examples.push(...examples);
      result.kept.push(group.id);
    }
  }
  return result;
}

/** The questions that the model failed at least once. The others have nothing to teach it. */
export async function loadAttempts(
  project: Project,
): Promise<Feedback & { groups: Map<string, AttemptGroup> }> {
  const { generation, training: { method, start_from } } = project.config;
  const path = project.path(generation.attempts_path);
  if (!existsSync(path) || !start_from) {
    const lack = start_from ? `there is no ${path}` : "training.start_from does not name it";
    throw new TooltutorError(
      `${method} goes on from a tuned model and learns from its attempts, but ${lack}. ` +
        `\`tt improve --method ${method}\` makes the attempts and sets the rest.`,
    );
  }
  const groups = (await readAttempts(path)).filter((group) =>
    method === "grpo" ? pairsOf(group).length : !group.attempts.every(isDone)
  );
  if (!groups.length) throw nothingToLearn(path);
  const traces = groups.map((group) => traceOf(group, rightEpisodes(group)[0]));
  return {
    ...await splitFeedback(project, traces, { noun: "question", path }),
    groups: new Map(groups.map((group) => [group.id, group])),
  };
}

export function nothingToLearn(path: string): TooltutorError {
  return new TooltutorError(
    `${path} has no failed attempt to learn from. Ask more questions with --limit, or harder ones.`,
  );
}
