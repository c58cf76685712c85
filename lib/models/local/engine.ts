/** Runs a local model's forward passes. It sees only token ids, and takes concurrent requests. */
import { z } from "zod";
import type { Worker } from "../../runtime/worker.ts";
import { batched } from "./batching.ts";
import type { Likeliest } from "./logits.ts";

export interface Engine extends AsyncDisposable {
  likeliest: Likeliest;
  /** Samples the next token, given a random number `draw` from 0 to 1. */
  draw(asked: { ids: number[]; draw: number }): Promise<number>;
  /** The log-probability of each token of the reply. */
  score(pair: { prompt: number[]; reply: number[] }): Promise<number[]>;
}

const scoresSchema = z.array(z.array(z.number()));
const candidatesSchema = z.array(z.array(z.tuple([z.int(), z.number()])));

/** Requests made at once share a batch. */
export function workerEngine(worker: Worker): Engine {
  const likeliest = batched((asked: readonly { ids: number[]; count: number }[]) => {
    const [sequences, counts] = [asked.map((a) => a.ids), asked.map((a) => a.count)];
    return worker.call("likeliest", { sequences, counts }, candidatesSchema);
  });
  return {
    likeliest: (ids, count) => likeliest({ ids, count }),
    draw: batched((asked) => {
      const [sequences, draws] = [asked.map((a) => a.ids), asked.map((a) => a.draw)];
      return worker.call("draw", { sequences, draws }, z.array(z.int()));
    }),
    score: batched((pairs) => {
      const [prompts, replies] = [pairs.map((p) => p.prompt), pairs.map((p) => p.reply)];
      return worker.call("score", { prompts, replies }, scoresSchema);
    }),
    [Symbol.asyncDispose]: () => worker[Symbol.asyncDispose](),
  };
}
