import { join } from "node:path";
import { TooltutorError } from "../config/errors.ts";
import { jsonLines, writeJson, writeText } from "../config/files.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { CarriedModel } from "../models/carried.ts";
import { openModel } from "../models/local.ts";
import { MODEL_NAMES, type ModelName } from "../models/model_files.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { toolNamesIn } from "../traces/decisions.ts";
import { ANSWER } from "../traces/trace.ts";
import { questionDigest } from "../trainer/job_folder.ts";
import { bestJob, tuningOf, warnIfStale } from "../trainer/tuning.ts";
import { type Benchmark, loadBenchmark } from "./benchmark.ts";
import { decide, type Decider, type RowResult } from "./decide.ts";
import { type ModelSummary, Report, type Summary } from "./report.ts";
import { scoreDecisions, validCallRate } from "./score.ts";

export interface EvaluateOptions {
  /** Both by default. The last is the one that the summary is about. */
  models?: ModelName[];
  /** `test` (the default), `validation` or `local:FILE`. */
  benchmark?: string;
  /** The folder for summary.json and rows.jsonl: `outputs/eval` by default. */
  output?: string;
  /** Stops each row once its decision is known, so arguments go unchecked. */
  decisionsOnly?: boolean;
  signal?: AbortSignal;
}

async function countSeen(model: Decider, { rows }: Benchmark): Promise<number> {
  const trainedOn = new Set(model.tuning?.origin.questions);
  const seen = rows.filter((row) => trainedOn.has(questionDigest(row.context)));
  if (seen.length) {
    await announce(
      `The tuned model was trained on ${seen.length} of these questions (such as ${seen[0].id}), ` +
        "so its score flatters it.",
    );
  }
  return seen.length;
}

/** The replies that the finished job brought back, if they are all that is asked for. */
async function carriedReplies(project: Project, names: ModelName[], { rows }: Benchmark) {
  const { launcher, evaluation } = project.config;
  const known = names.every((name) => MODEL_NAMES.includes(name));
  const { job, stale } = (launcher.evaluate && known && await bestJob(project)) || {};
  // A stale job's base may not be the config's, so it counts only beside that job's tuned model.
  if (!job || (stale && !names.includes("tuned"))) return;
  const models = await CarriedModel.of(project, job, names);
  if (!models.length) return;
  if (
    !rows.every((row) => models[0].canAnswer(row.context, row.tools, evaluation.max_new_tokens))
  ) {
    return void await announce(
      `Job ${job.id} brought replies, but not these, so the weights are run.`,
    );
  }
  if (stale) await warnIfStale(project, await tuningOf(job));
  const base = job.spec.settings.load_in_4bit ? ", from the 4-bit base that it trained on" : "";
  await announce(`Scoring the replies that job ${job.id} brought back${base}.`);
  return { models, base_model: job.spec.model.id };
}

/** Scores each model's first reply to each row, and writes the report. */
export async function evaluate(project: Project, options: EvaluateOptions = {}): Promise<Report> {
  const { models = ["base", "tuned"], decisionsOnly = false } = options;
  const { output = project.output("eval") } = options;
  const { evaluation, chat: { threshold }, training } = project.config;
  if (!models.length) throw new TooltutorError("Name a model to evaluate: base or tuned.");
  const benchmark = await loadBenchmark(project, options.benchmark ?? "test");
  const { rows } = benchmark;
  const tools = toolNamesIn(rows);

  const carried = await carriedReplies(project, models, benchmark);
  const results: Record<string, RowResult[]> = {};
  const summaries: ModelSummary[] = [];
  // Last first: that is the tuned one, which may turn out not to exist.
  for (const name of models.toReversed()) {
    await using model = carried?.models.find((m) => m.name === name) ??
      await openModel(project, name);
    const decided = results[name] = await interruptible((signal) =>
      decide(model, rows, {
        threshold,
        batchSize: evaluation.batch_size,
        maxNewTokens: evaluation.max_new_tokens,
        decisionsOnly,
        signal,
      }), options.signal);
    summaries.unshift({
      model: name,
      base_model: model.tuning?.model.id ?? carried?.base_model ?? training.base_model,
      job: model.tuning?.job ?? null,
      threshold: decided[0].call_probability === undefined ? null : threshold,
      n_seen_in_training: await countSeen(model, benchmark),
      decision: scoreDecisions(decided, tools),
      greedy: scoreDecisions(decided.map((row) => ({ ...row, ...row.greedy })), tools),
      valid_call_rate: decisionsOnly ? null : validCallRate(decided),
    });
  }

  const always = (decision: string) =>
    scoreDecisions(rows.map(({ expected }) => ({ expected, decision })), tools);
  const summary: Summary = {
    format: 1,
    benchmark: benchmark.name,
    n: rows.length,
    n_labelled: rows.filter((row) => row.expected).length,
    n_available: benchmark.available,
    decisions_only: decisionsOnly,
    carried: Boolean(carried),
    ...summaries.at(-1)!,
    compared_with: summaries.slice(0, -1),
    baselines: {
      never_call: always(ANSWER),
      always_call: always(tools.includes(SEARCH_TOOL) ? SEARCH_TOOL : tools[0] ?? ANSWER),
    },
  };
  const lines = Object.entries(results).flatMap(([model, of]) => of.map((r) => ({ model, ...r })));
  await writeText(join(output, "rows.jsonl"), jsonLines(lines));
  await writeJson(join(output, "summary.json"), summary);
  return new Report(summary, results, output);
}
