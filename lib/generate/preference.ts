/** A run that makes preference pairs from a student's own mistakes. */
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { RequestClient } from "../requests/client.ts";
import type { Recorder } from "../requests/recorder.ts";
import { type Pair, pairRow } from "../traces/pair.ts";
import { openFilters, type Removal } from "./filters.ts";
import { MISTAKE_KINDS } from "./mistakes.ts";
import type { Mode, Output } from "./output.ts";
import { PairMaker } from "./pair_maker.ts";
import { openPairSources } from "./pair_sources.ts";
import { withRecordedTeacher } from "./recorded_teacher.ts";
import { redoToolErrors, writeRows } from "./rows.ts";
import { PairGeneration, type PairSummary, removalsView } from "./summary.ts";
import { TraceMaker } from "./trace_maker.ts";

/** Recorded like a removal, so that a resumed run does not ask about the row again. */
const NO_MISTAKE: Removal = { filter: "no_mistake", reason: "the student made no mistake" };

function mistakesIn(output: Output): PairSummary["mistakes"] {
  const kinds = Map.groupBy(output.rows as Partial<Pair>[], (pair) => pair.metadata?.mistake);
  const counts = MISTAKE_KINDS.map((kind) => [kind, kinds.get(kind)?.length ?? 0]);
  return Object.fromEntries(counts);
}

export async function runPairs(
  project: Project,
  { input, limit }: { input: string; limit?: number },
  output: Output,
  { recorder, mode }: { recorder: Recorder; mode: Mode },
  outer: AbortSignal,
): Promise<PairGeneration> {
  const { generation, evaluation } = project.config;
  const { rows, heldOut } = await openPairSources(project, input);
  const filters = await openFilters(project);
  const client = new RequestClient(recorder, generation, outer);
  await using pairMaker = await PairMaker.open(project, client);
  const recorded = { cache: recorder.cache, rows: rows.filter((row) => !row.trace), output, mode };
  await using traceMaker = recorded.rows.length
    ? await TraceMaker.open(await withRecordedTeacher(project, recorded), client, { open: true })
    : undefined;
  const settings = { ...traceMaker?.settings(), ...pairMaker.settings() };
  await output.read(settings, rows, mode);
  redoToolErrors(output, rows, filters);
  await traceMaker?.prepare();
  await pairMaker.student.prepare();
  const [student, { price }] = [pairMaker.description, pairMaker.student.settings];
  await announce(`The student is ${student}. generation.student names another.`);

  const isAllLocal = !traceMaker && pairMaker.threshold !== undefined;
  const written = await writeRows({
    ...{ input, rows, output, mode, limit, settings, client },
    noun: "pairs",
    // A local student answers all the rows that wait for it in one batch.
    concurrency: isAllLocal ? evaluation.batch_size : generation.concurrency,
    // Traces may well open alike and differ later, so only questions are checked for duplicates.
    prefilter: (row) =>
      heldOut(row) ?? (row.trace ? undefined : filters.onQuestion(row.id, row.question)),
    detail: () => `${count(output.traces)} pairs`,
    async work(row) {
      const trace = row.trace ?? await traceMaker!.trace(row);
      const removal = filters.onTrace(trace, row.trace && ["tool_error"]);
      if (removal) return { ...removal, trace };
      const pair = await pairMaker.pairFrom(trace);
      return pair ? { kept: pairRow(pair) } : NO_MISTAKE;
    },
  });

  const rejected = written.rejected.filter(({ filter }) => filter !== NO_MISTAKE.filter);
  const right = written.rejected.length - rejected.length;
  if (!written.traces) {
    throw new TooltutorError(
      `No row gave a pair: the student, ${student}, got ${count(right)} right and none wrong. ` +
        `Give it more rows, or harder ones.\n${removalsView(rejected)}`.trimEnd(),
    );
  }
  return new PairGeneration({
    ...written,
    student,
    pairs: written.traces,
    right,
    mistakes: mistakesIn(output),
    priced: Boolean(price && (!traceMaker || traceMaker.teacher.settings.price)),
    rejected,
    notes: {},
  });
}
