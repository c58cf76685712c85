import type { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import type { ToolSpec } from "../../traces/trace.ts";
import type { Reply } from "../model.ts";
import { beforeStop, settledText } from "../stop.ts";

export interface DecodeRequest {
  prompt: number[];
  /** "call" writes the opener for the model; "answer" bans the opener's first token. */
  opening?: "call" | "answer";
  /** The tools on offer. Some formats need their schemas to read a call. */
  tools?: ToolSpec[];
  /** Those of `tools` by default. They let a call's fixed words be computed ahead. */
  toolNames?: string[];
}

export interface DecodeOptions {
  maxNewTokens: number;
  /** Ends a row early, given its text so far. */
  stopWhen?: (text: string) => boolean;
  /** Ends a row before the first of these, which is left out of its text. */
  stop?: string[];
  onText?: (text: string) => void;
  signal?: AbortSignal;
}

/** Gives the two likeliest tokens to follow `ids`. */
export type TopTwo = (ids: number[]) => Promise<[number, number]>;

/** Adds a token to a reply's `ids`, and says why the reply ends there, if it does. */
function appendToken(
  tokenizer: ChatTokenizer,
  ids: number[],
  token: number,
  { maxNewTokens, stopWhen, stop = [], onText }: DecodeOptions,
): Reply["finish"] | undefined {
  if (tokenizer.endsReply(token)) return "end";
  ids.push(token);
  // The whole reply each time, since one token may be only part of a character.
  const text = tokenizer.decode(ids);
  if (!text.endsWith("\uFFFD")) onText?.(settledText(text, stop));
  if (stopWhen?.(text) || beforeStop(text, stop) !== undefined) return "stop";
  return ids.length >= maxNewTokens ? "length" : undefined;
}

function replyFrom(
  tokenizer: ChatTokenizer,
  { prompt, tools = [] }: DecodeRequest,
  ids: number[],
  finish: Reply["finish"],
  stop: string[] = [],
): Reply {
  const whole = tokenizer.decode(ids);
  const text = beforeStop(whole, stop) ?? whole;
  const usage = { inputTokens: prompt.length, outputTokens: ids.length };
  return { ...tokenizer.format.parse(text, tools), text, finish, usage };
}

/** As far as all the calls that start with `written` agree. The last token needs no computing. */
function commonStart(calls: number[][], written: number[]): number[] {
  const [first = [], ...rest] = calls.filter((ids) => written.every((id, at) => ids[at] === id));
  return first.slice(0, first.findIndex((id, at) => rest.some((ids) => ids[at] !== id)));
}

/** Greedy decoding. The worker gives the likeliest tokens, and every choice is made here. */
export async function decode(
  topTwo: TopTwo,
  tokenizer: ChatTokenizer,
  request: DecodeRequest,
  options: DecodeOptions,
): Promise<Reply> {
  const { prompt, opening, tools = [], toolNames = tools.map((t) => t.function.name) } = request;
  const written = opening === "call" ? [...tokenizer.opener] : [];
  const calls = toolNames.map((name) => tokenizer.startOfCall(name));
  let computed = 0;
  for (;;) {
    // One pass over several tokens fills the worker's cache in about the time of a pass over one.
    const ahead = written.length > computed ? commonStart(calls, written) : [];
    const asked = ahead.length > written.length ? [written, ahead] : [written];
    computed = Math.max(computed, ahead.length);
    const [[best, second]] = await Promise.all(asked.map((ids) => topTwo([...prompt, ...ids])));
    options.signal?.throwIfAborted();
    const banned = !written.length && opening === "answer" && best === tokenizer.opener[0];
    const finish = appendToken(tokenizer, written, banned ? second : best, options);
    if (finish) return replyFrom(tokenizer, request, written, finish, options.stop);
  }
}
