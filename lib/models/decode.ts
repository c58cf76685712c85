import { z } from "zod";
import type { Worker } from "../runtime/worker.ts";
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

export interface Decoded {
  text: string;
  tokens: number;
  finish: Reply["finish"];
}

const bestTwoSchema = z.array(z.tuple([z.int(), z.int()]));

/** Greedy decoding of a batch in step. The worker offers tokens; every choice is made here. */
export async function decode(
  worker: Worker,
  tokenizer: ChatTokenizer,
  requests: DecodeRequest[],
  { maxNewTokens, stopWhen, onText, signal }: DecodeOptions,
): Promise<Decoded[]> {
  const written = requests.map(({ opening }) => opening === "call" ? [...tokenizer.opener] : []);
  const finishes: (Decoded["finish"] | undefined)[] = [];
  const prompts = requests.map(({ prompt }, row) => [...prompt, ...written[row]]);
  let rows = requests.map((_, row) => row);
  let offers = await worker.call("begin", { prompts }, bestTwoSchema);

  const take = (row: number, [best, second]: [number, number]): Decoded["finish"] | undefined => {
    const ids = written[row];
    const banned = !ids.length && requests[row].opening === "answer" &&
      best === tokenizer.opener[0];
    const token = banned ? second : best;
    if (token === tokenizer.endToken.id) return "end";
    ids.push(token);
    // The whole reply each time, since one token may be only part of a character.
    const text = tokenizer.decode(ids);
    if (!text.endsWith("\uFFFD")) onText?.(text);
    if (stopWhen?.(text)) return "stop";
    return ids.length >= maxNewTokens ? "length" : undefined;
  };

  for (;;) {
    signal?.throwIfAborted();
    rows.forEach((row, at) => finishes[row] = take(row, offers[at]));
    rows = rows.filter((row) => !finishes[row]);
    if (!rows.length) break;
    const tokens = rows.map((row) => written[row].at(-1));
    offers = await worker.call("advance", { rows, tokens }, bestTwoSchema);
  }
  return written.map((ids, row) => ({
    text: tokenizer.decode(ids),
    tokens: ids.length,
    finish: finishes[row]!,
  }));
}
