import { sum } from "d3-array";
import { TooltutorError } from "../../base/errors.ts";
import { View, Viewable } from "../../display/view.ts";
import type { Tuning } from "../../jobs/records.ts";
import { MAX_PROSE_BEFORE_CALLS } from "../../tokenize/call_format.ts";
import type { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import type { Message, ToolSpec } from "../../traces/trace.ts";
import type { ChatOptions, CompleteOptions, Model, Reply } from "../model.ts";
import { decode, type DecodeOptions, type DecodeRequest } from "./decode.ts";
import { Drafter } from "./drafter.ts";
import type { Engine } from "./engine.ts";
import type { Likeliest } from "./logits.ts";
import { type PromptLimit, promptWithin, withinLimit } from "./prompt_limit.ts";

const DEFAULT_NEW_TOKENS = 160;
/** A favoured tool multiplies the odds of a call by this, so a chance of 0.01 becomes 0.5. */
const FAVOUR = 100;
const raised = (chance: number) => FAVOUR * chance / (FAVOUR * chance + (1 - chance));

/** A model that we decode ourselves: in a Python worker, here or on an SSH host, or from ONNX. */
export class LocalModel extends Viewable implements Model {
  readonly #engine: Engine;
  readonly #limit: PromptLimit;
  readonly #likeliest: Likeliest = (...asked) => this.#engine.likeliest(...asked);
  readonly #drafter = new Drafter();

  constructor(
    readonly name: string,
    readonly tokenizer: ChatTokenizer,
    /** Where a tuned model came from. */
    readonly tuning: Tuning | undefined,
    engine: Engine,
    limit: PromptLimit,
  ) {
    super();
    this.#engine = engine;
    this.#limit = limit;
  }

  /** The ids for a conversation, or an error if it is too long to reply to. */
  prompt(messages: Message[], tools: ToolSpec[]): number[] {
    return promptWithin(this.tokenizer, messages, tools, this.#limit);
  }

  /** The log-probability of each token of `reply` after `prompt`. */
  async score(prompt: number[], reply: number[]): Promise<number[]> {
    if (!prompt.length || !reply.length) {
      throw new TooltutorError("Scoring needs at least one token of prompt and one of reply.");
    }
    return await this.#engine.score({ prompt, reply });
  }

  /** For each prompt, the probability that the reply starts with a call's opening tokens. */
  async callProbabilities(prompts: number[][]): Promise<number[]> {
    const scores = await Promise.all(prompts.map((ids) => this.score(ids, this.tokenizer.opener)));
    return scores.map((logProbabilities) => Math.exp(sum(logProbabilities)));
  }

  /** Replies to a batch of prompts. */
  generate(requests: DecodeRequest[], options: DecodeOptions): Promise<Reply[]> {
    const drafter = this.#drafter;
    const replyTo = (request: DecodeRequest) =>
      drafter.during(() => decode(this.#likeliest, this.tokenizer, request, options, drafter));
    return Promise.all(requests.map(replyTo));
  }

  /**
   * Samples a reply instead of decoding greedily. `random` gives numbers from 0 to 1. It is never
   * constrained, since learning from attempts assumes that they come from the model itself.
   */
  sample(prompt: number[], random: () => number, options: DecodeOptions): Promise<Reply> {
    const drawn: Likeliest = async (ids) => [[await this.#engine.draw({ ids, draw: random() }), 0]];
    return decode(drawn, this.tokenizer, { prompt }, options);
  }

  /** Special tokens written in `text` take effect, so don't pass untrusted text. */
  async complete(text: string, options: CompleteOptions = {}): Promise<Reply> {
    if (!text) throw new TooltutorError("The prompt is empty. Give some text to continue.");
    const prompt = withinLimit(text, (part) => this.tokenizer.encodeDocument(part), this.#limit);
    const { maxNewTokens = DEFAULT_NEW_TOKENS } = options;
    return (await this.generate([{ prompt }], { ...options, maxNewTokens }))[0];
  }

  async chat(messages: Message[], options: ChatOptions = {}): Promise<Reply> {
    const { tools = [], threshold, favoured, constrain, schema, ...rest } = options;
    const { maxNewTokens = DEFAULT_NEW_TOKENS } = rest;
    const prompt = this.prompt(messages, tools);
    const request: DecodeRequest = { prompt, tools, messages, constrain, schema };
    const proseFirst = (this.tuning?.origin.prose_before_calls ?? 0) > MAX_PROSE_BEFORE_CALLS;
    let decision: Partial<Reply> = {};
    if (threshold !== undefined && tools.length && (schema || !proseFirst)) {
      const [own] = await this.callProbabilities([prompt]);
      const callProbability = favoured ? raised(own) : own;
      decision = { callProbability, ...favoured && { raised: true } };
      request.opening = callProbability > threshold ? "call" : "answer";
      // The evidence is for that tool alone, and another might send or delete something.
      if (own <= threshold && callProbability > threshold) request.tool = favoured;
    }
    const [reply] = await this.generate([request], { ...rest, maxNewTokens });
    return { ...reply, ...decision };
  }

  view(): View {
    return new View(`${this.name}, a local model`);
  }

  async close(): Promise<void> {
    await this.#engine[Symbol.asyncDispose]();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
