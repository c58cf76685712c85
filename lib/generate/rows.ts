/** What a run of traces and a run of pairs share: choosing the rows, and filling the output. */
import { isDeepStrictEqual } from "node:util";
import { UnusableReply } from "../agents/stages.ts";
import { TooltutorError } from "../base/errors.ts";
import { questionsIn } from "../data/twins.ts";
import { count } from "../display/format.ts";
import { Progress } from "../display/progress.ts";
import type { RequestClient } from "../requests/client.ts";
import { eachRow, withKept } from "../requests/each_row.ts";
import { CacheMiss } from "../requests/recorder.ts";
import type { Question } from "../traces/questions.ts";
import type { Message } from "../traces/trace.ts";
import { type Filters, type Removal, toolError } from "./filters.ts";
import { metadataOf } from "./input.ts";
import type { Mode, Output, Rejection } from "./output.ts";
import type { GenerationSummary } from "./summary.ts";

export interface RowChoice<Row> {
  rows: Row[];
  /** Why a row is removed before anything is paid for it. */
  prefilter(row: Row | Question): Removal | undefined;
  output: Output;
  mode: Mode;
  limit?: number;
}

export interface RowsRun<Row> extends RowChoice<Row> {
  /** The file of `rows`, and what is written for them, for messages. */
  input: string;
  noun: "traces" | "pairs" | "questions";
  settings: Record<string, unknown>;
  client: RequestClient;
  concurrency: number;
  /** What to write for a row, or why there is nothing. */
  work(row: Row): Promise<{ kept: { id: string } } | Removal & Pick<Rejection, "trace">>;
  /** The text after the progress bar. */
  detail(): string;
}

const rejectionOf = ({ id, place, question }: Question) => ({ id, place, question });

/** A line of the output. A trace has `messages`, and a pair has `prompt`. */
type Written = {
  id: string;
  messages?: Message[];
  prompt?: Message[];
  metadata?: Question["metadata"];
};

function turnsOf({ messages, prompt }: Written): Message[] {
  const turns = messages ?? prompt;
  return Array.isArray(turns) ? turns : [];
}

/** What a row says beside its question that decides its trace, or whether that is kept. */
const LABELS = ["answer", "requires_search", "written_as", "tool"];

function isRelabelled(row: Question, { metadata }: Written): boolean {
  // Only a teacher's trace records its row's labels.
  if (!metadata?.teacher) return false;
  const now = metadataOf(row);
  return LABELS.some((key) => !isDeepStrictEqual(metadata[key], now[key]));
}

/**
 * A run that goes on asks again about a row whose labels were edited, and about one that holds a
 * tool's error, as the first release kept those.
 */
export function redoStaleRows(output: Output, rows: Question[], { skipped }: Filters): void {
  const byId = new Map(rows.map((row) => [row.id, row]));
  for (const written of output.rows as Written[]) {
    const row = byId.get(written.id);
    const hasError = !skipped.has("tool_error") && toolError(turnsOf(written));
    if (row && (hasError || isRelabelled(row, written))) output.redo(row.id);
  }
  for (const { id, trace } of output.rejections) {
    if (trace && isRelabelled(byId.get(id)!, trace)) output.redo(id);
  }
}

/** Takes out what has been held out since it was written, whichever input it came from. */
function dropHeldOut<Row>({ output, prefilter }: RowChoice<Row>): Rejection[] {
  return (output.rows as Written[]).flatMap((written) => {
    const [id, metadata] = [String(written.id), written.metadata ?? {}];
    const turns = turnsOf(written).filter(({ content }) => typeof content === "string");
    for (const question of questionsIn(turns)) {
      const row = { id, question, metadata, place: output.path };
      const removal = prefilter(row);
      if (removal?.filter !== "evaluation_overlap") continue;
      output.redo(id);
      return { ...rejectionOf(row), ...removal };
    }
    return [];
  });
}

/** The rows to ask about, and those that a filter removes first. */
export function chooseRows<Row extends Question>(
  choice: RowChoice<Row>,
): { asked: Row[]; removed: Rejection[] } {
  const { rows, prefilter, output, mode, limit = Infinity } = choice;
  const asked: Row[] = [];
  const removed: Rejection[] = [];
  for (const [at, row] of rows.entries()) {
    if ((mode === "resume" ? asked.length + removed.length : at) >= limit) break;
    // Finished rows are filtered too, so that the filter can spot later duplicates of them.
    const removal = prefilter(row);
    if (output.has(row.id)) continue;
    if (removal) removed.push({ ...rejectionOf(row), ...removal });
    else asked.push(row);
  }
  // Last, so that no row is taken for a duplicate of its own trace.
  return { asked, removed: [...removed, ...dropHeldOut(choice)] };
}

/** Gives the error that ended the run early, if one did. */
async function writeEach<Row extends Question>(rows: Row[], run: RowsRun<Row>): Promise<unknown> {
  const { output, client, concurrency } = run;
  await using progress = new Progress("Questions", rows.length);
  let done = 0;
  const advance = () => progress.update(++done, run.detail());
  const reject = (row: Row, why: Removal & Partial<Rejection>) => {
    output.reject({ ...rejectionOf(row), ...why });
    advance();
  };
  progress.update(0);
  return await eachRow(rows, async (row) => {
    try {
      const outcome = await run.work(row);
      if (!("kept" in outcome)) return reject(row, outcome);
      output.keep(outcome.kept);
      advance();
    } catch (error) {
      if (error instanceof UnusableReply) {
        return reject(row, { filter: "unusable_reply", reason: error.message });
      }
      if (!(error instanceof CacheMiss)) throw error;
      throw new TooltutorError(
        `${run.input}, ${row.place} (id ${row.id}): ${error.message}. Replay with the config, ` +
          "prompts and flags that wrote the cache, or let `tt generate` fetch what it lacks.",
      );
    }
  }, {
    client,
    concurrency,
    onFailure: (row, { message: reason, scope }) =>
      reject(row, { filter: "failed", reason, retry: scope === "attempt" }),
  });
}

/** Call `output.read` first. If the run ends early, the rows so far are kept. */
export async function writeRows<Row extends Question>(
  run: RowsRun<Row>,
): Promise<Omit<GenerationSummary, "notes" | "priced">> {
  const { output, client: { meter, recorder } } = run;
  const { asked, removed } = chooseRows(run);
  meter.spentBefore = await output.begin(run.settings);
  meter.onPaid = (dollars) => output.notePayment(dollars);
  for (const rejection of removed) output.reject(rejection);

  const before = output.traces;
  const fatalError = await writeEach(asked, run);
  const { written, previous } = await output.end(run.rows.map(({ id }) => id), !fatalError);
  const { path, traces, rejections: rejected, rejectedPath } = output;
  if (fatalError) {
    const file = written && traces ? `has ${count(traces)} ${run.noun} so far` : "is as it was";
    const next = run.mode === "replace"
      ? ""
      : " Run it again to go on: no reply is paid for twice.";
    throw withKept(fatalError, `${path} ${file}.${next}`);
  }
  const counts = { traces, added: traces - before, spent: meter.spent, reused: recorder.reused };
  return { output: path, ...counts, rejected, rejectedPath, previous };
}
