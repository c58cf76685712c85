/** The check: does an export decide as the merged model does? */
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, writeJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { classesOf, evenSample, questionOf } from "../data/decisions.ts";
import { loadData } from "../data/load.ts";
import { Progress } from "../display/progress.ts";
import type { BenchmarkRow } from "../eval/benchmarks/benchmark.ts";
import { fileRows } from "../eval/benchmarks/load.ts";
import { traceRows } from "../eval/benchmarks/traces.ts";
import { UNLABELLED } from "../eval/confusion.ts";
import { outcomeOf } from "../eval/decision.ts";
import { FEWEST_TOKENS, replyLimit } from "../eval/reply_limit.ts";
import { rate } from "../eval/statistics.ts";
import { questionDigest } from "../jobs/records.ts";
import { PromptTooLong, promptWithin } from "../models/local/prompt_limit.ts";
import { MAX_PROSE_BEFORE_CALLS } from "../tokenize/call_format.ts";
import { someOf } from "../traces/row.ts";
import { isConversation } from "../traces/trace.ts";
import type { MergedModel } from "../trainer/merge.ts";
import { openInWorker } from "./checkpoint.ts";
import type { ExportSettings, Format, Runner } from "./format.ts";
import { type Agreement, type Outcome, outcomeSchema } from "./record.ts";

const rememberedSchema = z.object({
  format: z.literal(1),
  /** A digest of the model and of how it was asked. */
  model: z.string(),
  /** By the digest of a row's prompt, with its constraint if it has one. */
  outcomes: z.record(z.string(), outcomeSchema),
});

/** Up to `most` rows, as many of each right decision as there are. */
export async function chooseRows(
  project: Project,
  most: number,
  data?: string,
): Promise<BenchmarkRow[]> {
  if (data !== undefined) return evenSample(await fileRows(project, data), most);
  const { test, validation } = await loadData(project);
  const traces = [...test, ...validation].filter(isConversation);
  if (traces.length) return evenSample(traceRows(traces, "The held-out data"), most);
  throw new TooltutorError(
    "The held-out data has no conversation to check the export on. Name a file of traces or " +
      "questions with --data.",
  );
}

export class Check {
  readonly rows: BenchmarkRow[] = [];
  /** A notice that names the rows which are too long to check, if there are any. */
  readonly leftOut?: string;
  readonly #prompts: number[][] = [];
  readonly #maxNewTokens: number;

  constructor(
    readonly project: Project,
    readonly merged: MergedModel,
    rows: BenchmarkRow[],
    readonly settings: ExportSettings,
  ) {
    const limit = { tokens: project.config.training.max_seq_length, isSetting: true };
    const tooLong: string[] = [];
    for (const row of rows) {
      try {
        this.#prompts.push(promptWithin(settings.tokenizer, row.context, row.tools, limit));
        this.rows.push(row);
      } catch (error) {
        tooLong.push(row.id);
        if (error instanceof PromptTooLong && tooLong.length < rows.length) continue;
        throw new TooltutorError(`Row ${row.id}: ${messageOf(error)}`);
      }
    }
    if (tooLong.length) {
      this.leftOut = `The check leaves out the rows over training.max_seq_length ` +
        `(${limit.tokens}): ${someOf(tooLong)}. Raise that setting to check them too.`;
    }
    const countTokens = (text: string) => settings.tokenizer.encode(text).length;
    this.#maxNewTokens = replyLimit(project.config, this.rows, FEWEST_TOKENS, countTokens);
  }

  /** An answer stops at its first word. A call is written whole, so that it has to parse. */
  async #run(
    label: string,
    runner: Runner,
    rows: BenchmarkRow[],
    constrain?: Format["constrain"],
  ): Promise<Outcome[]> {
    const { tokenizer: { format }, signal } = this.settings;
    const callsComeFirst = this.merged.record.origin.prose_before_calls <= MAX_PROSE_BEFORE_CALLS;
    const options = {
      maxNewTokens: this.#maxNewTokens,
      stopWhen: (text: string) => callsComeFirst && format.proseSoFar(text).trim() !== "",
      signal,
      constrain,
    };
    await using bar = new Progress(label, rows.length);
    let done = 0;
    bar.update(done);
    return await pMap(rows, async (row) => {
      const reply = await runner.reply(row, options);
      bar.update(++done);
      const { attempted, ...outcome } = outcomeOf(reply, row, { format });
      // A server that constrains also forces the required arguments, which our decoding never does.
      return constrain && attempted ? { ...outcome, decision: attempted } : outcome;
    }, { concurrency: runner.rowsAtOnce ?? 1, signal });
  }

  /** The merged model's side, which is kept for the next export of the same model. */
  async reference(constrain: Format["constrain"]): Promise<Outcome[]> {
    const { project, merged: { folder, record }, settings } = this;
    const path = project.output("caches", "export_check.json");
    const model = digest([record.job, record.dtype, settings.device, this.#maxNewTokens]);
    const kept = await readJson(path, rememberedSchema).catch(() => undefined);
    const outcomes = kept?.model === model ? kept.outcomes : {};
    const keys = this.#prompts.map((prompt) => digest(constrain ? [prompt, constrain] : prompt));
    const missing = [...keys.keys()].filter((at) => !outcomes[keys[at]]);
    if (missing.length) {
      await using runner = await openInWorker(await Deno.realPath(folder), settings);
      const rows = missing.map((at) => this.rows[at]);
      const found = await this.#run("Asking the merged model", runner, rows, constrain);
      missing.forEach((at, nth) => outcomes[keys[at]] = found[nth]);
      await writeJson(path, { format: 1, model, outcomes });
    }
    return keys.map((key) => outcomes[key]);
  }

  async #otherPrompts(runner: Runner): Promise<string[] | null> {
    if (!runner.promptOf) return null;
    const theirs = await pMap(this.rows, (row) => runner.promptOf!(row), { concurrency: 1 });
    return this.rows.filter((_, at) => !isDeepStrictEqual(theirs[at], this.#prompts[at]))
      .map((row) => row.id);
  }

  async compare(reference: Outcome[], runner: Runner): Promise<Agreement> {
    const other_prompts = await this.#otherPrompts(runner);
    const outcomes = await this.#run("Asking the export", runner, this.rows);
    const classOf = classesOf(this.rows);
    const compared = this.rows.map((row, at) => ({
      id: row.id,
      class: classOf(row) ?? UNLABELLED,
      question: questionOf(row),
      merged: reference[at],
      exported: outcomes[at],
    }));
    const agrees = (row: typeof compared[number]) => row.merged.decision === row.exported.decision;
    const share = (some: typeof compared) => rate(some.filter(agrees).length, some.length);
    const classes = [...Map.groupBy(compared, (row) => row.class)]
      .sort(([a], [b]) => a.localeCompare(b));
    const trainedOn = new Set(this.merged.record.origin.questions);
    return {
      runner: runner.name,
      overall: share(compared),
      classes: Object.fromEntries(classes.map(([name, some]) => [name, share(some)])),
      disagreements: compared.filter((row) => !agrees(row)),
      other_prompts,
      n_seen_in_training: this.rows.filter((row) => trainedOn.has(questionDigest(row.context)))
        .length,
    };
  }
}
