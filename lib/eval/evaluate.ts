import { existsSync } from "node:fs";
import { loadPrompts } from "../agents/prompts.ts";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { questionDigest } from "../jobs/records.ts";
import { teacherSpec } from "../models/cached.ts";
import { checkModelName, isProjectModel, MODEL_FORMS } from "../models/named.ts";
import { RequestClient } from "../requests/client.ts";
import { Meter } from "../requests/meter.ts";
import { bestJob } from "../trainer/tuned.ts";
import { loadBenchmark } from "./benchmark.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";
import { carriedReplies } from "./carried_replies.ts";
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
import { openToolbox, type Toolbox } from "./toolbox.ts";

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
  /** Stops each row once its decision is known, so arguments and answers go unchecked. */
  decisionsOnly?: boolean;
  /** At most this many rows. */
  limit?: number;
  /** A spec, or "match" for string match. The config's by default. */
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
  const namesTeacher = project.given.some((key) => key.startsWith("teacher."));
  if (!namesTeacher || existsSync(project.output("merged")) || await bestJob(project)) {
    return ["base", "tuned"];
  }
  const spec = teacherSpec(project.config.teacher);
  await announce(`Nothing is trained here yet, so the teacher is scored: ${spec}.`);
  return [spec];
}

function checkModels(models: string[]): void {
  if (!models.length) throw new TooltutorError(`Name a model to evaluate: ${MODEL_FORMS}.`);
  models.forEach(checkModelName);
}

/** Says so if the model, or its threshold, has met these rows before. */
async function countSeen({ name, local, saved }: Subject, benchmark: Benchmark): Promise<number> {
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

/** The tools, if answers are to be had. A project's own decisions on its own file need none. */
async function toolboxFor(
  project: Project,
  { kind, name, rows, secret }: Benchmark,
  models: string[],
  client: RequestClient,
  { decisionsOnly, cache = true }: EvaluateOptions,
): Promise<Toolbox | undefined> {
  if (kind !== "answers" || decisionsOnly) return undefined;
  const decisionsWillDo = name === "local" && models.every(isProjectModel);
  if (decisionsWillDo && !rows.some((row) => row.gold)) return undefined;
  try {
    return await openToolbox(project, client, cache && !secret);
  } catch (error) {
    if (!decisionsWillDo || !(error instanceof TooltutorError)) throw error;
    await announce(`Only the decisions are scored, as the tools can't be run: ${error.message}`);
  }
}

async function run(
  project: Project,
  benchmark: Benchmark,
  models: string[],
  journal: Journal,
  options: EvaluateOptions & { signal: AbortSignal },
): Promise<Pick<Report, "summary" | "rows">> {
  const { decisionsOnly = false, curve: answerCurve = false } = options;
  const { evaluation: { shots }, generation } = project.config;
  const halt = new AbortController();
  const signal = AbortSignal.any([options.signal, halt.signal]);
  const client = new RequestClient(journal.recording, new Meter(null), generation.retries, signal);
  using toolbox = await toolboxFor(project, benchmark, models, client, options);
  const needsJudge = toolbox && benchmark.rows.some((row) => row.gold && !row.checkAnswer);
  if (answerCurve && !(toolbox && benchmark.rows.some((row) => row.gold))) {
    throw new TooltutorError("--curve needs questions with answers. The decision's curve is free.");
  }
  await using judge = needsJudge ? await openJudge(project, client, options.judge) : undefined;
  const scored = benchmark.kind === "answers" && !toolbox ? "decisions" : benchmark.kind;
  const prompts = await loadPrompts(project.path("prompts"));
  const examples = await workedExamples(project, shots);
  const carried = scored === "decisions" ? await carriedReplies(project, models, benchmark) : [];

  const rows: Record<string, ScoredRow[]> = {};
  const summaries: ModelSummary[] = [];
  // Last first: that is the tuned one, which may turn out not to exist.
  for (const name of models.toReversed()) {
    await using subject = await openSubject(project, name, client, {
      needsWholeReplies: scored !== "decisions",
      carried: carried.find(({ model }) => model.name === name),
    });
    const settings = { project, benchmark, journal, prompts, examples, toolbox, judge };
    const results = await runRows(subject, {
      ...settings,
      decisionsOnly,
      answerCurve,
      halt,
      signal,
    });
    const seen = await countSeen(subject, benchmark);
    summaries.unshift(
      summariseModel(subject, benchmark, results, { seen, decisionsOnly, answerCurve }),
    );
    rows[name] = benchmark.secret ? results.map(withheld) : results;
  }

  const last = summaries.at(-1)!;
  const summary: Summary = {
    format: 1,
    benchmark: benchmark.name,
    scored,
    judge_model: needsJudge ? judge?.settings.spec ?? MATCH : null,
    shots,
    left_out: benchmark.leftOut ?? [],
    n: benchmark.rows.length,
    n_labelled: rows[last.model].filter((row) => row.expected).length,
    n_available: benchmark.available,
    decisions_only: decisionsOnly,
    carried: carried.length > 0,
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
  if (options.decisionsOnly && (benchmark.kind === "calls" || benchmark.kind === "choices")) {
    throw new TooltutorError(`${benchmark.name} needs whole replies. Leave out --decisions-only.`);
  }
  using journal = await Journal.open(output, resume);
  const { summary, rows } = await interruptible(
    (signal) => run(project, benchmark, models, journal, { ...options, signal }),
    options.signal,
  ).catch((error) => {
    if (!(error instanceof TooltutorError) || !journal.holdsReplies()) throw error;
    throw new TooltutorError(
      `${messageOf(error)}\nRun it again to go on: no reply is paid for twice.`,
    );
  });
  const report = new Report(summary, rows, output);
  await writeOutputs(report, project.config.evaluation.save_failures_only);
  await journal.finish(benchmark.secret);
  return report;
}
