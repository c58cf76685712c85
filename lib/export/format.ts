/** What each format of `tt export` provides. Drafts, the check and the record are common to all. */
import type { DecisionRow } from "../data/decisions.ts";
import type { LocalModel } from "../models/local/local.ts";
import type { Reply } from "../models/model.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { ToolSpec } from "../traces/trace.ts";

/** The same for every step of one export. */
export interface ExportSettings {
  /** The project's name, as far as it can be a model's. */
  name: string;
  /** One of the format's `precisions`. */
  precision: string;
  /** The merged model's, with the template that it was trained on. */
  tokenizer: ChatTokenizer;
  /** The project's own. */
  tools: ToolSpec[];
  /** Where our worker would run the model. */
  device: string;
  /** Room for the longest prompt and its reply. */
  contextLength: number;
  /** Aborts on Ctrl-C or Stop. Pass it to child processes. */
  signal: AbortSignal;
}

export interface RunOptions {
  maxNewTokens: number;
  /** True once the text so far settles the decision. A runner may ignore it and write on. */
  stopWhen(text: string): boolean;
  signal: AbortSignal;
}

/** An exported model, loaded the way that its users will load it. */
export interface Runner extends AsyncDisposable {
  /** What ran the rows, for the report: "llama-server". */
  readonly name: string;
  /** The plain greedy reply to a row. */
  reply(row: DecisionRow, options: RunOptions): Promise<Reply>;
  /** Rows come one at a time, unless this says more. */
  readonly rowsAtOnce?: number;
  /** The ids that it reads for a row, where it has a template engine and tokenizer of its own. */
  promptOf?(row: DecisionRow): Promise<number[]>;
}

export function runnerOf(model: LocalModel, name: string): Runner {
  return {
    name,
    async reply({ context, tools }, options) {
      return (await model.generate([{ prompt: model.prompt(context, tools), tools }], options))[0];
    },
    [Symbol.asyncDispose]: () => model.close(),
  };
}

export interface Format {
  /** The first is the default. */
  precisions: readonly [string, ...string[]];
  /** The default for a very small model. */
  unrounded?: string;
  /** Fills the empty folder `draft` from the folder `merged`. Both paths are absolute. */
  write(merged: string, draft: string, settings: ExportSettings): Promise<void>;
  /** Loads what `write` wrote. The folder is renamed afterwards, so no file may name its path. */
  open(folder: string, settings: ExportSettings): Promise<Runner>;
  /** Lines that tell a user how to run the model in `folder`. */
  usage(folder: string, settings: ExportSettings): string[];
}
