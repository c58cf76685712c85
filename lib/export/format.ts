/** What each format of `tt export` provides. The steps that they share are in export.ts. */
import type { Manifest } from "../app/manifest.ts";
import type { Config } from "../config/schema.ts";
import type { DecisionRow } from "../data/decisions.ts";
import type { LocalModel } from "../models/local/local.ts";
import type { Reply } from "../models/model.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { ToolSpec } from "../traces/trace.ts";

/** The same for every step of one export. */
export interface ExportSettings {
  /** The project's name, reduced to the characters that a model's name may have. */
  name: string;
  /** One of the format's `precisions`. */
  precision: string;
  /** The merged model's, with the template that it was trained on. */
  tokenizer: ChatTokenizer;
  /** The tools that it was trained with, commonest first. */
  tools: ToolSpec[];
  /** The tools and settings that chat would use. It may start the user's tools. */
  manifest(): Promise<Manifest>;
  /** The device for the Python worker: `training.device`. */
  device: Config["training"]["device"];
  /** Enough tokens for the longest prompt and its reply. */
  contextLength: number;
  /** Aborts on Ctrl-C or Stop. Pass it to child processes. */
  signal: AbortSignal;
}

export interface RunOptions {
  maxNewTokens: number;
  /** True once the text so far shows the decision. A runner may then stop generating. */
  stopWhen(text: string): boolean;
  signal: AbortSignal;
  constrain?: "schema";
}

/** An exported model, loaded the way that its users will load it. */
export interface Runner extends AsyncDisposable {
  /** What ran the rows, for the report: "llama-server". */
  readonly name: string;
  /** The plain greedy reply to a row. */
  reply(row: DecisionRow, options: RunOptions): Promise<Reply>;
  /** How many rows it can run at once. 1 by default. */
  readonly rowsAtOnce?: number;
  /** A row's prompt as token ids, if the runner has its own template engine and tokenizer. */
  promptOf?(row: DecisionRow): Promise<number[]>;
}

export function runnerOf(model: LocalModel, name: string): Runner {
  return {
    name,
    async reply({ context: messages, tools }, { constrain, ...options }) {
      const prompt = model.prompt(messages, tools);
      return (await model.generate([{ prompt, tools, messages, constrain }], options))[0];
    },
    [Symbol.asyncDispose]: () => model.close(),
  };
}

export interface Format {
  /** The first is the default. */
  precisions: readonly [string, ...string[]];
  /** The default for a very small model, whose decisions quantization would change. */
  fullPrecision?: string;
  /** Set if its runner holds calls to their schemas. The merged model then gets the same help. */
  constrain?: RunOptions["constrain"];
  /** Fills the empty folder `draft` from the folder `merged`. Both paths are absolute. */
  write(merged: string, draft: string, settings: ExportSettings): Promise<void>;
  /** Loads what `write` wrote. The folder is renamed afterwards, so no file may name its path. */
  open(folder: string, settings: ExportSettings): Promise<Runner>;
  /** Lines that tell a user how to run the model in `folder`. */
  usage(folder: string, settings: ExportSettings): string[];
}
