/** Runs an ONNX graph in this process, with a KV cache of recent sequences. */
import type * as Library from "@huggingface/transformers";
import { LRUCache } from "lru-cache";
import { TooltutorError } from "../../base/errors.ts";
import type { Engine } from "./engine.ts";
import { type Candidate, CANDIDATES, drawn, likeliestOf, logProbability } from "./logits.ts";

/** Long inputs are split, since a pass blocks the process and needs memory for each token. */
const TOKENS_PER_PASS = 128;
const CACHE = { max: 32, maxSize: 2 ** 30 };

/** Each layer's keys and values, shaped [1, heads, tokens, head size]. */
type Past = Record<string, Library.Tensor>;

interface Computed {
  ids: number[];
  past: Past;
  /** The likeliest tokens after each position whose logits were made. */
  candidates: (Candidate[] | undefined)[];
}

const NOTHING: Computed = { ids: [], past: {}, candidates: [] };

function sharedLength(a: number[], b: number[]): number {
  const apart = a.findIndex((id, at) => id !== b[at]);
  return apart < 0 ? a.length : apart;
}

const bytesOf = ({ past }: Computed) =>
  Object.values(past).reduce((bytes, { data }) => bytes + (data as Float32Array).byteLength, 0);

export class OnnxEngine implements Engine {
  readonly #Tensor: typeof Library.Tensor;
  readonly #model: Library.PreTrainedModel;
  /** An oversized entry is still cached, alone, or each new token would recompute its sequence. */
  readonly #recent = new LRUCache<Computed, Computed>({
    ...CACHE,
    sizeCalculation: (computed) => Math.min(bytesOf(computed), CACHE.maxSize),
  });
  #queue: Promise<unknown> = Promise.resolve();
  #closing?: Promise<unknown>;

  constructor({ Tensor }: typeof Library, model: Library.PreTrainedModel) {
    this.#Tensor = Tensor;
    this.#model = model;
  }

  likeliest(ids: number[], count: number, draft: number[] = []): Promise<Candidate[]> {
    return this.#enqueue(async () => {
      const { from, shared } = this.#nearest(ids);
      const known = shared === ids.length && from.candidates[shared - 1];
      if (known && count <= known.length) return known.slice(0, count);
      const room = Math.max(0, this.#model.config.max_position_embeddings - ids.length);
      const ahead = draft.slice(0, room);
      const read = (row: Float32Array, at: number) => at ? [] : likeliestOf(row, count);
      return (await this.#readLast(1 + ahead.length, [...ids, ...ahead], read))[0];
    });
  }

  draw({ ids, draw }: { ids: number[]; draw: number }): Promise<number> {
    return this.#enqueue(async () => (await this.#readLast(1, ids, (row) => drawn(row, draw)))[0]);
  }

  score({ prompt, reply }: { prompt: number[]; reply: number[] }): Promise<number[]> {
    const ids = [...prompt, ...reply.slice(0, -1)];
    return this.#enqueue(() =>
      this.#readLast(reply.length, ids, (row, at) => logProbability(row, reply[at]))
    );
  }

  #enqueue<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closing) {
      return Promise.reject(new TooltutorError("This model was closed. Open it again."));
    }
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  /** The cached sequence that shares the longest prefix with `ids`. */
  #nearest(ids: number[]): { from: Computed; shared: number } {
    return [...this.#recent.values()]
      .map((from) => ({ from, shared: sharedLength(from.ids, ids) }))
      .reduce((a, b) => b.shared > a.shared ? b : a, { from: NOTHING, shared: 0 });
  }

  /** Gives `read` the logits at each of the last `count` positions. */
  async #readLast<T>(
    count: number,
    ids: number[],
    read: (logits: Float32Array, at: number) => T,
  ): Promise<T[]> {
    const positions = this.#model.config.max_position_embeddings;
    if (ids.length > positions) { // the graph holds a table of rotations, which ends there
      throw new TooltutorError(
        `The conversation and its reply are over the ${positions} tokens that this model can ` +
          "read. Shorten it, or start a new one.",
      );
    }
    const { from, shared } = this.#nearest(ids);
    const firstRead = ids.length - count;
    const start = Math.min(shared, firstRead);
    const [candidates, results] = [from.candidates.slice(0, start), [] as T[]];
    let past = start ? this.#cut(from.past, start) : {};
    for (let at = start; at < ids.length; at += TOKENS_PER_PASS) {
      const end = Math.min(at + TOKENS_PER_PASS, ids.length);
      const wanted = Math.max(0, end - Math.max(at, firstRead));
      const pass = await this.#pass(ids.slice(at, end), end, past, wanted);
      past = pass.past;
      pass.rows.forEach((row, index) => {
        candidates[end - wanted + index] = likeliestOf(row, CANDIDATES);
        results.push(read(row, results.length));
      });
    }
    if (shared === from.ids.length) this.#recent.delete(from); // the new one holds all of it
    const computed = { ids, past, candidates };
    this.#recent.set(computed, computed);
    return results;
  }

  async #pass(fresh: number[], length: number, before: Past, wanted: number) {
    const integers = (values: number[], dims: number[]) =>
      new this.#Tensor("int64", BigInt64Array.from(values, BigInt), dims);
    const { logits, ...present }: Past = await this.#model.forward({
      input_ids: integers(fresh, [1, fresh.length]),
      attention_mask: integers(Array(length).fill(1), [1, length]),
      num_logits_to_keep: integers([wanted || 1], []), // 0 would mean all
      past_key_values: Object.keys(before).length ? before : null,
    });
    const [, kept, vocabulary] = logits.dims;
    const rows = Array.from({ length: wanted }, (_, index) => {
      const start = (kept - wanted + index) * vocabulary;
      return (logits.data as Float32Array).subarray(start, start + vocabulary);
    });
    const past = Object.entries(present)
      .map(([name, tensor]) => [name.replace("present", "past_key_values"), tensor]);
    return { rows, past: Object.fromEntries(past) as Past };
  }

  /** Keeps the first `length` tokens of a KV cache. The library's `slice` is too slow for this. */
  #cut(past: Past, length: number): Past {
    return Object.fromEntries(
      Object.entries(past).map(([name, tensor]) => {
        const [, heads, tokens, size] = tensor.dims;
        if (tokens === length) return [name, tensor];
        const [whole, part] = [
          tensor.data as Float32Array,
          new Float32Array(heads * length * size),
        ];
        for (let head = 0; head < heads; head++) {
          const start = head * tokens * size;
          part.set(whole.subarray(start, start + length * size), head * length * size);
        }
        return [name, new this.#Tensor("float32", part, [1, heads, length, size])];
      }),
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (this.#closing ??= this.#queue.then(() => {
      this.#recent.clear();
      return this.#model.dispose();
    }));
  }
}
