/** Runs a local model's forward passes. It sees only token ids, and takes concurrent requests. */
import { z } from "zod";
import type { Worker } from "../../runtime/worker.ts";
import { batched } from "./batching.ts";
import type { TopTwo } from "./decode.ts";

export interface Engine extends AsyncDisposable {
  topTwo: TopTwo;
  /** Samples the next token, given a random number `draw` from 0 to 1. */
  draw(asked: { ids: number[]; draw: number }): Promise<number>;
  /** The log-probability of each token of the reply. */
  score(pair: { prompt: number[]; reply: number[] }): Promise<number[]>;
}

const scoresSchema = z.array(z.array(z.number()));
const topTwoSchema = z.array(z.tuple([z.int(), z.int()]));

/** Requests made at once share a batch. */
export function workerEngine(worker: Worker): Engine {
  return {
    topTwo: batched((sequences) => worker.call("top_two", { sequences }, topTwoSchema)),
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
