/** A run that makes preference pairs from a student's own mistakes. */
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { RequestClient } from "../requests/client.ts";
import { Meter } from "../requests/meter.ts";
import type { Recorder } from "../requests/recorder.ts";
import { type Pair, pairRow } from "../traces/pair.ts";
import { Examiner } from "./examiner.ts";
import type { Removal } from "./filters.ts";
import { openFilters } from "./held_out.ts";
import { MISTAKE_KINDS } from "./mistakes.ts";
import type { Mode, Output } from "./output.ts";
import { openPairSources, type SourceRow } from "./pair_sources.ts";
import { PairGeneration, type PairSummary } from "./pair_summary.ts";
import { chooseRows, eachRow, rejectionOf, stopped } from "./rows.ts";
import { removalsView } from "./summary.ts";
import { Tracer } from "./tracer.ts";

/** Recorded, so that a resumed run does not ask again. */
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
  const [halt, meter] = [new AbortController(), new Meter(generation.max_cost)];
  const client = new RequestClient(
    recorder,
    meter,
    generation.retries,
    AbortSignal.any([outer, halt.signal]),
  );
  await using examiner = await Examiner.open(project, client);
  const needsTeacher = rows.some((row) => !row.trace);
  await using tracer = needsTeacher
    ? await Tracer.open(project, client, { open: true })
    : undefined;
  const settings = { ...tracer?.settings(), ...examiner.settings() };
  await output.read(settings, rows, mode);
  await tracer?.prepare();
  await examiner.role.prepare();
  const { name: student, price } = examiner.student;
  await announce(`The student is ${student}. generation.student names another.`);

  // Traces may well open alike and differ later, so only questions are sifted for duplicates.
  const sift = (row: SourceRow) =>
    heldOut(row) ?? (row.trace ? undefined : filters.onQuestion(row.id, row.question));
  const { asked, spared } = chooseRows(rows, sift, output, mode, limit);
  meter.earlier = await output.begin(settings);
  meter.onPaid = (dollars) => output.notePayment(dollars);
  for (const rejection of spared) output.reject(rejection);

  const before = output.traces;
  let ending: unknown;
  {
    await using progress = new Progress("Questions", asked.length);
    let done = 0;
    const advance = () => progress.update(++done, `${count(output.traces)} pairs`);
    const reject: Output["reject"] = (rejection) => (output.reject(rejection), advance());
    const examine = async (row: SourceRow) => {
      const trace = row.trace ?? await tracer!.trace(row);
      const removal = row.trace ? undefined : filters.onTrace(trace);
      if (removal) return reject({ ...rejectionOf(row), ...removal, trace });
      const pair = await examiner.pairFrom(trace);
      if (!pair) return reject({ ...rejectionOf(row), ...NO_MISTAKE });
      output.keep(pairRow(pair));
      advance();
    };
    // A local student answers all the rows that wait for it in one batch.
    const isAllLocal = !tracer && examiner.threshold !== undefined;
    const concurrency = isAllLocal ? evaluation.batch_size : generation.concurrency;
    progress.update(0);
    ending = await eachRow(asked, client.signal, examine, { input, concurrency, halt, reject });
  }

  const { written, previous } = await output.end(rows.map(({ id }) => id), !ending);
  const { path, traces: pairs, rejections, rejectedPath } = output;
  if (ending) {
    const file = written && pairs ? `has ${count(pairs)} pairs so far` : "is as it was";
    throw stopped(ending, `${path} ${file}. Run it again to go on: nothing is asked twice.`);
  }
  const rejected = rejections.filter(({ filter }) => filter !== NO_MISTAKE.filter);
  const right = rejections.length - rejected.length;
  if (!pairs) {
    throw new TooltutorError(
      `No row gave a pair: the student, ${student}, got ${count(right)} right and none wrong. ` +
        `Give it more rows, or harder ones.\n${removalsView(rejected)}`.trimEnd(),
    );
  }
  return new PairGeneration({
    output: path,
    student,
    pairs,
    right,
    mistakes: mistakesIn(output),
    traces: pairs,
    added: pairs - before,
    spent: meter.spent,
    priced: Boolean(price && (!tracer || tracer.teacher.settings.price)),
    reused: recorder.reused,
    rejected,
    rejectedPath,
    notes: {},
    previous,
  });
}
