import { loadPrompts } from "../agents/prompts.ts";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { questionDigest } from "../jobs/records.ts";
import { CachedModel, settingsFor, teacherName } from "../models/cached.ts";
import {
  checkModelName,
  hasTunedModel,
  MODEL_FORMS,
  type ResolvedModel,
  resolveModel,
} from "../models/resolve.ts";
import { isHosted } from "../models/spec.ts";
import { RequestClient } from "../requests/client.ts";
import { withKept } from "../requests/each_row.ts";
import type { Meter } from "../requests/meter.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";
import { loadBenchmark, withHomeExpanded } from "./benchmarks/load.ts";
import { Journal } from "./journal.ts";
import { MATCH, openJudge } from "./judge.ts";
import { differenceOf } from "./metrics.ts";
import { checkReportFolder, writeOutputs } from "./report/files.ts";
import { Report } from "./report/report.ts";
import { runRows } from "./run_rows.ts";
import { type ScoredRow, withheld } from "./scored_row.ts";
import { exposureOf } from "./seen.ts";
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
  /** Also scores the rows that a model was trained on, to see what it has memorised. */
  keepSeen?: boolean;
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

/** How many rows the model was trained on, word for word, and how many chose its threshold. */
function countSeen({ local, savedThreshold: saved }: Subject, { name, rows }: Benchmark) {
  const among = (digests: string[] = []) => {
    const met = new Set(digests);
    return rows.filter((row) => met.has(questionDigest(row.context))).length;
  };
  const areSameRows = saved?.benchmark === name && saved.rows === rowsDigest(rows);
  return {
    seen: among(local?.tuning?.origin.questions),
    choseThreshold: areSameRows ? rows.length : among(saved?.questions),
  };
}

/** A missing key or price must end the run before another model has been paid for. */
async function checkHosted(project: Project, models: ResolvedModel[], client: RequestClient) {
  for (const model of models.filter(({ name }) => isHosted(name))) {
    await using probe = new CachedModel(settingsFor(project.config, model), client);
    await probe.prepare();
  }
}

/** The cap is for the whole run, so what an attempt spends is kept for the next. Gives a reset. */
function carrySpending({ cache }: Journal, meter: Meter, run: unknown): () => void {
  const entry = { kind: "tool", key: `spent ${digest(run)}` } as const;
  meter.spentBefore = Number(cache.get(entry) ?? 0);
  meter.onPaid = () => cache.put(entry, meter.spentBefore + meter.spent.dollars);
  return () => cache.put(entry, 0);
}

async function run(
  project: Project,
  benchmark: Benchmark,
  resolved: ResolvedModel[],
  journal: Journal,
  options: EvaluateOptions & { signal: AbortSignal },
): Promise<Pick<Report, "summary" | "rows">> {
  const { decisionsOnly = false, curve: answerCurve = false, cache = true } = options;
  const { config } = project;
  const { shots } = config.evaluation;
  const client = new RequestClient(journal.recording, config.generation, options.signal);
  const models = resolved.map(({ name }) => name);
  const resetSpending = carrySpending(journal, client.meter, [benchmark.name, models]);
  await checkHosted(project, resolved, client);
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
  // The last model goes first: that is the tuned one, which may turn out not to load.
  for (const model of resolved.toReversed()) {
    const { name } = model;
    await using subject = await openSubject(project, model, client, {
      ...benchmark,
      decisionsOnly,
    });
    const results = await runRows(subject, settings, journal);
    const facts = { ...countSeen(subject, benchmark), decisionsOnly, answerCurve };
    summaries.unshift(summariseModel(subject, benchmark, results, facts));
    rows[name] = benchmark.secret ? results.map(withheld) : results;
    isFromJob ||= subject.isFromJob;
  }

  resetSpending();

  const last = summaries.at(-1)!;
  const summary: Summary = {
    format: 1,
    benchmark: benchmark.name,
    scored: decisionsOnly ? "decisions" : benchmark.kind,
    judge_model: needsJudge ? judge?.settings.name ?? MATCH : null,
    shots,
    left_out: benchmark.leftOut ?? [],
    excluded: benchmark.excluded?.filter(({ ids }) => ids.length) ?? [],
    sampling: benchmark.sampling,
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
  const { benchmark: spec = "test", limit } = options;
  const { traces, more_traces } = project.config.data;
  const inputs = [traces, ...more_traces ?? []].map((file) => project.path(file));
  await checkReportFolder(output, [
    ...inputs,
    ...withHomeExpanded(project, spec).match(/(?<=:).+/s) ?? [],
  ]);
  const resolved: ResolvedModel[] = [];
  for (const name of models) resolved.push(await resolveModel(project, name));
  const exposure = options.keepSeen ? undefined : await exposureOf(project, resolved);
  const benchmark = await loadBenchmark(project, spec, { limit, exposure });
  if (options.decisionsOnly && benchmark.kind !== "answers") {
    throw new TooltutorError(`${benchmark.name} needs whole replies. Leave out --decisions-only.`);
  }
  using journal = await Journal.open(output, resume);
  const { summary, rows } = await interruptible(
    (signal) => run(project, benchmark, resolved, journal, { ...options, signal }),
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
