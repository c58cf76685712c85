import { z } from "zod";
import type { Worker } from "../runtime/worker.ts";
import { parseReply } from "../tokenize/call_format.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { Reply } from "./model.ts";

export interface DecodeRequest {
  prompt: number[];
  /** "call" writes the opener for the model; "answer" bans the opener's first token. */
  opening?: "call" | "answer";
}

export interface DecodeOptions {
  maxNewTokens: number;
  /** Ends a row early, given its text so far. */
  stopWhen?: (text: string) => boolean;
  onText?: (text: string) => void;
  signal?: AbortSignal;
}

const bestTwoSchema = z.array(z.tuple([z.int(), z.int()]));

/** Adds a token to a reply's `ids`, and says why the reply ends there, if it does. */
export function endOf(
  tokenizer: ChatTokenizer,
  ids: number[],
  token: number,
  { maxNewTokens, stopWhen, onText }: DecodeOptions,
): Reply["finish"] | undefined {
  if (token === tokenizer.endToken.id) return "end";
  ids.push(token);
  // The whole reply each time, since one token may be only part of a character.
  const text = tokenizer.decode(ids);
  if (!text.endsWith("\uFFFD")) onText?.(text);
  if (stopWhen?.(text)) return "stop";
  return ids.length >= maxNewTokens ? "length" : undefined;
}

export function replyFrom(
  tokenizer: ChatTokenizer,
  prompt: number[],
  ids: number[],
  finish: Reply["finish"],
): Reply {
  const text = tokenizer.decode(ids);
  const usage = { inputTokens: prompt.length, outputTokens: ids.length };
  return { ...parseReply(text), text, finish, usage };
}

/** Greedy decoding of a batch in step. The worker offers tokens; every choice is made here. */
export async function decode(
  worker: Worker,
  tokenizer: ChatTokenizer,
  requests: DecodeRequest[],
  options: DecodeOptions,
): Promise<Reply[]> {
  const written = requests.map(({ opening }) => opening === "call" ? [...tokenizer.opener] : []);
  const finishes: (Reply["finish"] | undefined)[] = [];
  const prompts = requests.map(({ prompt }, row) => [...prompt, ...written[row]]);
  let rows = requests.map((_, row) => row);
  let offers = await worker.call("begin", { prompts }, bestTwoSchema);

  const take = (row: number, [best, second]: [number, number]) => {
    const banned = !written[row].length && requests[row].opening === "answer" &&
      best === tokenizer.opener[0];
    return endOf(tokenizer, written[row], banned ? second : best, options);
  };

  for (;;) {
    options.signal?.throwIfAborted();
    rows.forEach((row, at) => finishes[row] = take(row, offers[at]));
    rows = rows.filter((row) => !finishes[row]);
    if (!rows.length) break;
    const tokens = rows.map((row) => written[row].at(-1));
    offers = await worker.call("advance", { rows, tokens }, bestTwoSchema);
  }
  return written.map((ids, row) => replyFrom(tokenizer, requests[row].prompt, ids, finishes[row]!));
}
