import { loadPrompts } from "../agents/prompts.ts";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { questionDigest } from "../jobs/records.ts";
import { teacherName } from "../models/cached.ts";
import { checkModelName, hasTunedModel, MODEL_FORMS } from "../models/resolve.ts";
import { RequestClient } from "../requests/client.ts";
import { withKept } from "../requests/each_row.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";
import { loadBenchmark } from "./benchmarks/load.ts";
import { Journal } from "./journal.ts";
import { MATCH, openJudge } from "./judge.ts";
import { differenceOf } from "./metrics.ts";
import { writeOutputs } from "./report/files.ts";
import { Report } from "./report/report.ts";
import { runRows } from "./run_rows.ts";
import { type ScoredRow, withheld } from "./scored_row.ts";
import { workedExamples } from "./shots.ts";
import { openSubject, type Subject } from "./subject.ts";
import { baselinesOf, type ModelSummary, summariseModel, type Summary } from "./summary.ts";
import { TaskTools } from "./task_tools.ts";

export interface EvaluateOptions {
  /**
   * Each is `base`, `tuned`, `job:ID` or a spec. The first two by default. The last is the one that
   * the summary is about.
   */
  models?: string[];
  /** `test` (the default), `validation`, `local:FILE`, or a public one as `NAME` or `NAME:PATH`. */
  benchmark?: string;
  /** The folder for the report: `outputs/eval` by default. */
  output?: string;
  /** Runs no tool and stops each row once its decision is known. It is quick, but gives no verdict. */
  decisionsOnly?: boolean;
  /** At most this many rows. */
  limit?: number;
  /** Any model's name, or "match" for string match. The config's by default. */
  judge?: string;
  /** Answers each row both with and without a call, so that the curve is of answer accuracy. */
  curve?: boolean;
  /** Uses the replies of a finished run in `output`. Those of an unfinished one always are. */
  resume?: boolean;
  /** With false, searches neither read nor add to the project's cache. */
  cache?: boolean;
  signal?: AbortSignal;
}

export const rowsDigest = (rows: { id: string }[]): string => digest(rows.map((row) => row.id));

/** A tool-trainer project that has trained nothing means its teacher. */
async function defaultModels(project: Project): Promise<string[]> {
  if (!project.config.teacher.model || await hasTunedModel(project)) return ["base", "tuned"];
  const spec = teacherName(project.config);
  await announce(`Nothing is trained here yet, so the teacher is scored: ${spec}.`);
  return [spec];
}

function checkModels(models: string[]): void {
  if (!models.length) throw new TooltutorError(`Name a model to evaluate: ${MODEL_FORMS}.`);
  models.forEach(checkModelName);
}

/** Says so if the model, or its threshold, has met these rows before. */
async function countSeen(
  { name, local, savedThreshold: saved }: Subject,
  benchmark: Benchmark,
): Promise<number> {
  const trainedOn = new Set(local?.tuning?.origin.questions);
  const seen = benchmark.rows.filter((row) => trainedOn.has(questionDigest(row.context)));
  if (seen.length) {
    await announce(
      `The ${name} model was trained on ${seen.length} of these questions (such as ${
        seen[0].id
      }), ` +
        "so its score flatters it.",
    );
  }
  if (saved?.benchmark === benchmark.name && saved.rows === rowsDigest(benchmark.rows)) {
    await announce("The saved threshold was chosen on these rows, so its score flatters it.");
  }
  return seen.length;
}

async function run(
  project: Project,
  benchmark: Benchmark,
  models: string[],
  journal: Journal,
  options: EvaluateOptions & { signal: AbortSignal },
): Promise<Pick<Report, "summary" | "rows">> {
  const { decisionsOnly = false, curve: answerCurve = false, cache = true } = options;
  const { config } = project;
  const { shots } = config.evaluation;
  const client = new RequestClient(journal.recording, config.generation, options.signal);
  using tools = decisionsOnly
    ? undefined
    : await TaskTools.open(project, client, benchmark, cache && !benchmark.secret);
  const answered = tools && benchmark.kind === "answers"
    ? benchmark.rows.filter((row) => row.gold ?? row.reference)
    : [];
  if (answerCurve && !answered.length) {
    throw new TooltutorError("--curve needs questions with answers. The decision's curve is free.");
  }
  const needsJudge = answered.some((row) => !row.checkAnswer);
  await using judge = needsJudge ? await openJudge(project, client, options.judge) : undefined;
  const prompts = await loadPrompts(project.path("prompts"));
  const examples = await workedExamples(project, shots);
  const settings = { config, benchmark, prompts, examples, tools, judge, answerCurve };

  const rows: Record<string, ScoredRow[]> = {};
  const summaries: ModelSummary[] = [];
  let isFromJob = false;
  // The last model goes first: that is the tuned one, which may turn out not to exist.
  for (const name of models.toReversed()) {
    await using subject = await openSubject(project, name, client, { ...benchmark, decisionsOnly });
    const results = await runRows(subject, settings, journal);
    const seen = await countSeen(subject, benchmark);
    summaries.unshift(
      summariseModel(subject, benchmark, results, { seen, decisionsOnly, answerCurve }),
    );
    rows[name] = benchmark.secret ? results.map(withheld) : results;
    isFromJob ||= subject.isFromJob;
  }

  const last = summaries.at(-1)!;
  const summary: Summary = {
    format: 1,
    benchmark: benchmark.name,
    scored: decisionsOnly ? "decisions" : benchmark.kind,
    judge_model: needsJudge ? judge?.settings.name ?? MATCH : null,
    shots,
    left_out: benchmark.leftOut ?? [],
    n: benchmark.rows.length,
    n_labelled: rows[last.model].filter((row) => row.expected).length,
    n_available: benchmark.available,
    decisions_only: decisionsOnly,
    carried: isFromJob,
    ...last,
    compared_with: summaries.slice(0, -1),
    differences: models.slice(0, -1)
      .map((name) => differenceOf([name, rows[name]], [last.model, rows[last.model]])),
    baselines: baselinesOf(benchmark),
  };
  return { summary, rows };
}

/** Scores each model on a benchmark, and writes the report. */
export async function evaluate(project: Project, options: EvaluateOptions = {}): Promise<Report> {
  const { output = project.output("eval"), resume = false } = options;
  const models = [...new Set(options.models ?? await defaultModels(project))];
  checkModels(models);
  const benchmark = await loadBenchmark(project, options.benchmark ?? "test", options.limit);
  if (options.decisionsOnly && benchmark.kind !== "answers") {
    throw new TooltutorError(`${benchmark.name} needs whole replies. Leave out --decisions-only.`);
  }
  using journal = await Journal.open(output, resume);
  const { summary, rows } = await interruptible(
    (signal) => run(project, benchmark, models, journal, { ...options, signal }),
    options.signal,
  ).catch((error) => {
    const kept = "Finished rows are kept. Run it again to go on: no reply is paid for twice.";
    throw journal.holdsReplies() ? withKept(error, kept) : error;
  });
  const report = new Report(summary, rows, output);
  await writeOutputs(report, project.config.evaluation.save_failures_only);
  await journal.finish(benchmark.secret);
  return report;
}
