import { existsSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../base/digest.ts";
import { readJson } from "../../base/files.ts";
import type { Project } from "../../config/project.ts";
import { type Tuning, tuningOf } from "../../jobs/records.ts";
import { type Replies, repliesSchema } from "../../jobs/replies.ts";
import { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import type { Message, ToolSpec } from "../../traces/trace.ts";
import type { Job } from "../../trainer/job.ts";
import type { Reply } from "../model.ts";
import type { ModelName } from "../model_files.ts";
import { type DecodeOptions, type DecodeRequest, endOf, replyFrom } from "./decode.ts";
import { boundedPrompt } from "./prompt_limit.ts";

/** The replies that a job brought back, standing in for a model whose weights are not here. */
export class CarriedModel {
  readonly #rows: Map<string, Replies["base"][number]>;
  readonly #maxNewTokens: number;

  private constructor(
    readonly name: ModelName,
    readonly tokenizer: ChatTokenizer,
    readonly tuning: Tuning | undefined,
    readonly maxLength: number,
    { label, [name]: rows }: Replies,
  ) {
    this.#rows = new Map(label.prompts.map((prompt, at) => [prompt, rows[at]]));
    this.#maxNewTokens = label.max_new_tokens;
  }

  /** Nothing, if the job carried no prompts. */
  static async of(project: Project, job: Job, names: ModelName[]): Promise<CarriedModel[]> {
    const path = join(job.folder, "replies.json");
    if (!existsSync(path)) return [];
    const replies = await readJson(path, repliesSchema);
    const tokenizer = await ChatTokenizer.fromFolder(join(job.folder, "tokenizer"));
    const tuning = await tuningOf(job);
    const { max_seq_length } = project.config.training;
    return names.map((name) =>
      new CarriedModel(
        name,
        tokenizer,
        name === "tuned" ? tuning : undefined,
        max_seq_length,
        replies,
      )
    );
  }

  prompt(messages: Message[], tools: ToolSpec[]): number[] {
    return boundedPrompt(this.tokenizer, messages, tools, this.maxLength);
  }

  canAnswer(messages: Message[], tools: ToolSpec[], maxNewTokens: number): boolean {
    return maxNewTokens <= this.#maxNewTokens &&
      this.#rows.has(digest(this.tokenizer.prompt(messages, tools)));
  }

  callProbabilities(prompts: number[][]): Promise<number[]> {
    return Promise.resolve(prompts.map((p) => Math.exp(this.#rows.get(digest(p))!.opener_score)));
  }

  /** Reads each reply out a token at a time, so that it ends where the model's would have. */
  generate(requests: DecodeRequest[], options: DecodeOptions): Promise<Reply[]> {
    return Promise.resolve(requests.map((request) => {
      const { prompt, opening } = request;
      const { free, opened, barred } = this.#rows.get(digest(prompt))!;
      const tokens = opening ? { call: opened, answer: barred }[opening] : free;
      const ids = tokens.slice(0, opening === "call" ? this.tokenizer.opener.length : 0);
      let finish: Reply["finish"] | undefined;
      for (const token of tokens.slice(ids.length)) {
        finish ??= endOf(this.tokenizer, ids, token, options);
      }
      return replyFrom(this.tokenizer, request, ids, finish ?? "length");
    }));
  }

  async [Symbol.asyncDispose](): Promise<void> {}
}
