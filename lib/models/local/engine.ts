/** Runs a local model's forward passes. It sees only token ids, and takes concurrent requests. */
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Worker } from "../../runtime/worker.ts";
import { batched } from "./batching.ts";
import type { Candidate, Likeliest } from "./logits.ts";

export interface Engine extends AsyncDisposable {
  likeliest: Likeliest;
  /** Samples the next token, given a random number `draw` from 0 to 1. */
  draw(asked: { ids: number[]; draw: number }): Promise<number>;
  /** The log-probability of each token of the reply. */
  score(pair: { prompt: number[]; reply: number[] }): Promise<number[]>;
}

const scoresSchema = z.array(z.array(z.number()));
const candidatesSchema = z.array(z.array(z.array(z.tuple([z.int(), z.number()]))));
const DRAFTED_POSITIONS_KEPT = 2048;

/** Requests made at once share a batch. */
export function workerEngine(worker: Worker): Engine {
  const check = batched((asked: readonly { ids: number[]; count: number; draft: number[] }[]) => {
    const [sequences, counts] = [asked.map((a) => a.ids), asked.map((a) => a.count)];
    const drafts = asked.map((a) => a.draft);
    return worker.call("likeliest", { sequences, counts, drafts }, candidatesSchema);
  });
  const checked = new LRUCache<string, Candidate[]>({ max: DRAFTED_POSITIONS_KEPT });
  return {
    async likeliest(ids, count, draft = []) {
      let key = ids.join();
      const known = checked.get(key);
      if (known?.length === count) return known;
      const [next, ...later] = await check({ ids, count, draft });
      later.forEach((candidates, at) => checked.set(key += `,${draft[at]}`, candidates));
      return next;
    },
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
