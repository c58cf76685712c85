/** How a task's examples get a model to write calls into a text. */
import { least, sum } from "d3-array";
import { distance } from "fastest-levenshtein";
import { TooltutorError } from "../base/errors.ts";
import { DEFAULT_MAX_NEW_TOKENS } from "../models/hosted/hosted_model.ts";
import type { LocalModel } from "../models/local/local.ts";
import type { Model } from "../models/model.ts";
import type { Message } from "../traces/trace.ts";
import { type InlineCall, parseInline, readCall, wordEnds } from "./inline.ts";
import type { Task } from "./task.ts";

export const MAX_PIECE_LENGTH = 1000;
const MARKER = " [";
const MAX_CALL_TOKENS = 48;

export interface Proposed {
  calls: InlineCall[];
  problems: string[];
}

export interface Opening {
  at: number;
  /** The chance that the model, copying the text, would start a call here. */
  chance: number;
}

const neverClosed = (call: string) => `A call was never closed, so it was not run: ${call}`;

const withoutCalls = (text: string) => parseInline(text).text;

/** The end of each word, except inside a call that the text already holds. */
function placesIn(text: string): number[] {
  const whole = withoutCalls(text);
  return wordEnds(text)
    .filter((at) => withoutCalls(text.slice(0, at)) + withoutCalls(text.slice(at)) === whole);
}

/** Each example as a plain text and its annotated copy, and then `text`. */
export function taskPrompt({ name, description, examples }: Task, text: string): Message[] {
  const content = `Copy the text. Where it has ${description}, write [${name}(input)] before it.`;
  return [
    { role: "system", content },
    ...examples.flatMap((example): Message[] => [
      { role: "user", content: parseInline(example).text },
      { role: "assistant", content: example },
    ]),
    { role: "user", content: text },
  ];
}

/**
 * Makes a function that gives the ids of the prompt, then of the text up to `at`, then of `more`.
 */
function promptWithCopy(model: LocalModel, task: Task, text: string) {
  const { tokenizer } = model;
  const messages = taskPrompt(task, text);
  const [ids, prompt] = [
    model.prompt(messages, []),
    tokenizer.render(messages, [], { open: true }),
  ];
  return (at: number, more = "") =>
    ids.concat(tokenizer.encodeAfter(prompt, tokenizer.escape(text.slice(0, at)) + more));
}

/** Every place for a call, likeliest first. They share a prefix, so this costs about one pass. */
export async function openings(model: LocalModel, task: Task, text: string): Promise<Opening[]> {
  if (text.length > MAX_PIECE_LENGTH) {
    throw new TooltutorError(`The text is over ${MAX_PIECE_LENGTH} characters. Give less at once.`);
  }
  const copied = promptWithCopy(model, task, text);
  const marker = model.tokenizer.encodeAfter("word", MARKER);
  const found = await Promise.all(
    placesIn(text).map(async (at) => {
      return { at, chance: Math.exp(sum(await model.score(copied(at), marker))) };
    }),
  );
  return found.sort((a, b) => b.chance - a.chance);
}

/** Opens a call at each place and lets the model finish it: greedily, or by `random` draws. */
export async function finishCalls(
  model: LocalModel,
  task: Task,
  text: string,
  places: { at: number; random?: () => number }[],
  signal?: AbortSignal,
): Promise<Proposed> {
  const copied = promptWithCopy(model, task, text);
  // The model writes the "(" itself. In the examples it may be part of a longer token, such as
  // "()]".
  const opener = MARKER + task.name;
  const callIn = (reply: string) => reply.startsWith("(") ? readCall(reply.slice(1)) : undefined;
  const stopWhen = (reply: string) => !reply.startsWith("(") || Boolean(callIn(reply)?.isBalanced);
  const options = { maxNewTokens: MAX_CALL_TOKENS, stop: ["\n"], stopWhen, signal };
  const written = await Promise.all(places.map(async ({ at, random }) => {
    const prompt = copied(at, opener);
    const [reply] = random
      ? [await model.sample(prompt, random, options)]
      : await model.generate([{ prompt }], options);
    return { at, text: reply.text, call: callIn(reply.text) };
  }));
  return {
    calls: written.flatMap(({ at, call }) =>
      call ? [{ name: task.name, input: call.input, at }] : []
    ),
    problems: written.flatMap(({ text, call }) =>
      call ? [] : [neverClosed(`[${task.name}${text}`)]
    ),
  };
}

/**
 * Has the model copy the text with calls in it. The copy may differ, so each call is then moved to
 * the closest place in the original.
 */
export async function copyWithCalls(
  model: Model,
  task: Task,
  text: string,
  signal?: AbortSignal,
): Promise<Proposed> {
  // The copy, and then the usual room for the calls and any hidden reasoning.
  const maxNewTokens = text.length + DEFAULT_MAX_NEW_TOKENS;
  const reply = await model.chat(taskPrompt(task, text), { maxNewTokens, signal });
  const copy = parseInline(reply.content);
  const editDistance = (inCopy: number) => (at: number) =>
    distance(copy.text.slice(0, inCopy), withoutCalls(text.slice(0, at))) +
    distance(copy.text.slice(inCopy), withoutCalls(text.slice(at)));
  const places = placesIn(text);
  const calls = copy.calls
    .map(({ name, input, at }) => ({ name, input, at: least(places, editDistance(at))! }));
  const problems = copy.unclosed.map(neverClosed);
  if (reply.refusal) problems.push(`The model refused: ${reply.refusal}`);
  else if (reply.finish === "length") problems.push("The model's copy was cut off.");
  else if (!calls.length && !problems.length) problems.push("The model wrote no call.");
  return { calls, problems };
}
