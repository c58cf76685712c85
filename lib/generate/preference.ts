/** The runs that put questions to a student: one stores its attempts, and one makes pairs of them. */
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { traceRows } from "../eval/benchmarks/traces.ts";
import { TaskTools } from "../eval/task_tools.ts";
import { RequestClient } from "../requests/client.ts";
import type { Recorder } from "../requests/recorder.ts";
import { type Pair, pairRow } from "../traces/pair.ts";
import { scorablePart } from "../traces/trace.ts";
import { type AttemptGroup, isDone, MISTAKE_KINDS, pairsOf } from "../trainer/attempts.ts";
import { Attempter } from "./attempter.ts";
import { openFilters, type Removal } from "./filters.ts";
import type { Mode, Output } from "./output.ts";
import { callsFirst, openPairSources, type SourceOptions, type SourceRow } from "./pair_sources.ts";
import { withRecordedTeacher } from "./recorded_teacher.ts";
import { redoStaleRows, writeRows } from "./rows.ts";
import { AttemptGeneration, PairGeneration, removalsView } from "./summary.ts";
import { TraceMaker } from "./trace_maker.ts";

/** Recorded like a removal, so that a resumed run does not ask about the row again. */
const NO_MISTAKE: Removal = { filter: "no_mistake", reason: "the student made no mistake" };
const NO_PAIR: Removal = {
  filter: "no_pair",
  reason: "no turn of the trace stands against its mistake",
};
const NO_TASK: Removal = { filter: "no_task", reason: "its trace has nothing to attempt" };

type StudentRun = [
  project: Project,
  options: SourceOptions & { limit?: number },
  output: Output,
  source: { recorder: Recorder; mode: Mode },
  outer: AbortSignal,
];

/** With no `samples`, each row gets one greedy attempt. `keep` says what to write for a row. */
async function attemptRows(
  [project, options, output, { recorder, mode }, outer]: StudentRun,
  samples: number,
  keep: (group: AttemptGroup) => { kept: { id: string } } | Removal,
) {
  const { generation, evaluation } = project.config;
  const client = new RequestClient(recorder, generation, outer);
  await using attempter = await Attempter.open(project, client, samples);
  const { rows, heldOut } = await openPairSources(
    project,
    attempter.resolved,
    options,
    samples > 0,
  );
  const filters = await openFilters(project);
  const untraced = rows.filter((row) => !row.trace);
  const recorded = { cache: recorder.cache, rows: untraced, output, mode, limit: options.limit };
  await using traceMaker = untraced.length
    ? await TraceMaker.open(await withRecordedTeacher(project, recorded), client, { open: true })
    : undefined;
  const settings = { ...traceMaker?.settings(), ...attempter.settings() };
  await output.read(settings, rows, mode);
  redoStaleRows(output, rows, filters);
  await traceMaker?.prepare();
  await attempter.student.prepare();
  const [student, { price }] = [attempter.description, attempter.student.settings];
  await announce(`The student is ${student}. generation.student names another.`);

  const traces = rows.flatMap(({ trace }) => trace && scorablePart(trace) || []);
  const tasks = traces.length ? traceRows(traces, options.input) : [];
  const benchmark = { name: "attempts", kind: "answers" as const, available: tasks.length };
  using tools = await TaskTools.open(project, client, { ...benchmark, rows: tasks }, false);
  const isAllLocal = !traceMaker && (samples > 0 || attempter.threshold !== undefined);
  const noun = samples ? "questions" : "pairs";
  const written = await writeRows({
    ...{ ...options, rows, output, mode, settings, client, noun },
    // A local student answers all the rows that wait for it in one batch.
    concurrency: isAllLocal ? evaluation.batch_size : generation.concurrency,
    // Traces may well open alike and differ later, so only questions are checked for duplicates.
    prefilter: (row: SourceRow) =>
      heldOut(row) ?? (row.trace ? undefined : filters.onQuestion(row.id, row.question)),
    detail: () => samples ? `${samples} attempts each` : `${count(output.traces)} pairs`,
    async work(row) {
      const trace = row.trace ?? await traceMaker!.trace(row);
      const removal = filters.onTrace(trace, row.trace && ["tool_error"]);
      if (removal) return { ...removal, trace };
      if (samples ? !callsFirst(trace) : !scorablePart(trace)) return NO_TASK;
      return keep(await attempter.attempt(trace, tools));
    },
  });
  const priced = Boolean(price && (!traceMaker || traceMaker.teacher.settings.price));
  return { ...written, student, priced, notes: {} };
}

export async function runAttempts(...run: StudentRun): Promise<AttemptGeneration> {
  const [project, , output] = run;
  const written = await attemptRows(run, project.config.generation.attempts, (kept) => ({ kept }));
  if (written.traces) return new AttemptGeneration(written, output.rows as AttemptGroup[]);
  throw new TooltutorError(`No question gave an attempt.\n${removalsView(written.rejected)}`);
}

export async function runPairs(...run: StudentRun): Promise<PairGeneration> {
  const written = await attemptRows(run, 0, (group) => {
    const [pair] = pairsOf(group);
    return pair ? { kept: pairRow(pair) } : group.attempts.every(isDone) ? NO_MISTAKE : NO_PAIR;
  });
  const rejected = written.rejected.filter(({ filter }) => filter !== NO_MISTAKE.filter);
  const right = written.rejected.length - rejected.length;
  if (!written.traces) {
    throw new TooltutorError(
      `No row gave a pair: the student, ${written.student}, got ${count(right)} right and none ` +
        `wrong. Give it more rows, or harder ones.\n${removalsView(rejected)}`.trimEnd(),
    );
  }
  const [, , output] = run;
  const kinds = Map.groupBy(output.rows as Partial<Pair>[], (pair) => pair.metadata?.mistake);
  const mistakes = Object.fromEntries(MISTAKE_KINDS.map((k) => [k, kinds.get(k)?.length ?? 0]));
  return new PairGeneration({
    ...{ ...written, pairs: written.traces, right, rejected },
    mistakes: mistakes as PairGeneration["summary"]["mistakes"],
  });
}
