// @ts-types="npm:@types/d3-array@3.2.2"
import { sum } from "d3-array";
import { z } from "zod";
import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { Worker } from "../runtime/worker.ts";
import { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { Message, ToolSpec } from "../traces/trace.ts";
import type { Tuning } from "../trainer/tuning.ts";
import { batched } from "./batching.ts";
import { decode, type DecodeOptions, type DecodeRequest, type Offer } from "./decode.ts";
import type { ChatOptions, Model, Reply } from "./model.ts";
import { filesOf, MODEL_NAMES, type ModelName } from "./model_files.ts";

/** Past this share of calls that follow prose, the first token is not the decision. */
export const MAX_PROSE_BEFORE_CALLS = 0.05;

const scoresSchema = z.array(z.array(z.number()));
const bestTwoSchema = z.array(z.tuple([z.int(), z.int()]));

export function boundedPrompt(
  tokenizer: ChatTokenizer,
  messages: Message[],
  tools: ToolSpec[],
  maxLength: number,
): number[] {
  const ids = tokenizer.prompt(messages, tools);
  if (ids.length < maxLength) return ids;
  throw new TooltutorError(
    `The conversation is ${ids.length} tokens long, over training.max_seq_length ` +
      `(${maxLength}). Shorten it, start a new one, or raise that setting.`,
  );
}

/** A checkpoint held by a worker, on this machine or an SSH host. Requests made at once share a batch. */
export class LocalModel implements Model {
  readonly #worker: Worker;
  readonly #maxLength: number;
  readonly #offer: Offer;
  readonly #score: (pair: { prompt: number[]; reply: number[] }) => Promise<number[]>;

  private constructor(
    readonly name: string,
    readonly tokenizer: ChatTokenizer,
    /** Where a tuned model came from. */
    readonly tuning: Tuning | undefined,
    worker: Worker,
    maxLength: number,
  ) {
    this.#worker = worker;
    this.#maxLength = maxLength;
    this.#offer = batched((sequences) => worker.call("offer", { sequences }, bestTwoSchema));
    this.#score = batched((pairs) => {
      const [prompts, replies] = [pairs.map((p) => p.prompt), pairs.map((p) => p.reply)];
      return worker.call("score", { prompts, replies }, scoresSchema);
    });
  }

  static async open(project: Project, name: ModelName): Promise<LocalModel> {
    if (!MODEL_NAMES.includes(name)) {
      throw new TooltutorError(`There is no model "${name}". Use ${MODEL_NAMES.join(" or ")}.`);
    }
    const { device, bf16, max_seq_length } = project.config.training;
    const { tuning, host, tokenizerFolder, ...files } = await filesOf(project, name);
    const { today } = project.config.project;
    const tokenizer = await ChatTokenizer.fromFolder(tokenizerFolder, today);
    const worker = await (host?.startWorker() ?? Worker.start());
    try {
      const four_bit = project.config.evaluation.load_in_4bit;
      await worker.call("load", { ...files, device, bf16, four_bit }, z.null());
    } catch (error) {
      await worker[Symbol.asyncDispose]();
      throw error;
    }
    return new LocalModel(name, tokenizer, tuning, worker, max_seq_length);
  }

  /** The ids for a conversation, or an error if it is too long to reply to. */
  prompt(messages: Message[], tools: ToolSpec[]): number[] {
    return boundedPrompt(this.tokenizer, messages, tools, this.#maxLength);
  }

  /** The log-probability of each token of `reply` after `prompt`. */
  async score(prompt: number[], reply: number[]): Promise<number[]> {
    if (!prompt.length || !reply.length) {
      throw new TooltutorError("Scoring needs at least one token of prompt and one of reply.");
    }
    return await this.#score({ prompt, reply });
  }

  /** For each prompt, the product of the opener's token probabilities. */
  async callProbabilities(prompts: number[][]): Promise<number[]> {
    const scores = await Promise.all(prompts.map((ids) => this.score(ids, this.tokenizer.opener)));
    return scores.map((logProbabilities) => Math.exp(sum(logProbabilities)));
  }

  /** Replies to a batch of prompts. */
  generate(requests: DecodeRequest[], options: DecodeOptions): Promise<Reply[]> {
    return Promise.all(requests.map((one) => decode(this.#offer, this.tokenizer, one, options)));
  }

  async chat(messages: Message[], options: ChatOptions = {}): Promise<Reply> {
    const { tools = [], maxNewTokens = 160, threshold, onText, signal } = options;
    const toolNames = tools.map((tool) => tool.function.name);
    const request: DecodeRequest = { prompt: this.prompt(messages, tools), toolNames };
    const proseFirst = (this.tuning?.origin.prose_before_calls ?? 0) > MAX_PROSE_BEFORE_CALLS;
    let callProbability: number | undefined;
    if (threshold !== undefined && tools.length && !proseFirst) {
      [callProbability] = await this.callProbabilities([request.prompt]);
      request.opening = callProbability > threshold ? "call" : "answer";
    }
    const [reply] = await this.generate([request], { maxNewTokens, onText, signal });
    return { ...reply, callProbability };
  }

  close(): Promise<void> {
    return this.#worker[Symbol.asyncDispose]();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Loads the project's untuned or tuned model. The tuned one is merged first if need be. */
export function openModel(project: Project, name: ModelName = "tuned"): Promise<LocalModel> {
  return LocalModel.open(project, name);
}
