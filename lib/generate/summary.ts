import { count } from "../display/format.ts";
import { table } from "../display/table.ts";
import { prose, stack, type View, Viewable } from "../display/view.ts";
import { type Spending, spendingText } from "../requests/meter.ts";
import { type FittedResults, wasFitted } from "../tools/fit.ts";
import { someOf } from "../traces/row.ts";
import { callsOf, type Trace } from "../traces/trace.ts";
import { sourcesIn } from "../traces/view.ts";
import { type AttemptGroup, isDone, MISTAKE_KINDS, type MistakeKind } from "../trainer/attempts.ts";
import type { Removal } from "./filters.ts";
import type { Rejection } from "./output.ts";

const SHOWN_IDS = 5;
const SHOWN_REASON = 160;

/** Warnings about traces that were kept, each with its test. */
const NOTES: Record<string, (trace: Trace) => boolean> = {
  "Search results were cut to fit tool.max_result_tokens, and are marked": ({ messages }) =>
    messages.some(({ role, content }) =>
      role === "tool" && sourcesIn(content) && wasFitted(JSON.parse(content) as FittedResults)
    ),
  "The decision differs from the file's requires_search": ({ metadata, labels }) =>
    metadata.requires_search === !labels?.search_used,
  "A recorded query stands in for the teacher's rewording of it": ({ metadata }) =>
    "reworded_queries" in metadata,
  "The same call is made twice": ({ messages }) => {
    const calls = messages.flatMap(callsOf).map((call) => JSON.stringify(call.function));
    return new Set(calls).size < calls.length;
  },
};

export function notesOn(trace: Trace): string[] {
  return Object.keys(NOTES).filter((note) => NOTES[note](trace));
}

/** Each filter's count, with its first reason. */
export function removalsView(removed: (Removal & { id: string })[]): View {
  const lines = [...Map.groupBy(removed, ({ filter }) => filter)].map(([filter, rows]) => {
    const [{ id, reason }] = rows;
    const shown = reason.length > SHOWN_REASON ? `${reason.slice(0, SHOWN_REASON)}…` : reason;
    const ids = someOf(rows.map((row) => row.id), SHOWN_IDS);
    return `${filter} removed ${count(rows.length)}: ${ids}\n  ${id}: ${shown}`;
  });
  return prose(lines);
}

export interface GenerationSummary {
  output: string;
  /** Traces in the file, and those of them that this run added. */
  traces: number;
  added: number;
  rejected: Rejection[];
  rejectedPath: string;
  /** The ids of the traces that each note is about. */
  notes: Record<string, string[]>;
  spent: Spending;
  /** False where the teacher's price is unknown. */
  priced: boolean;
  /** Replies that came from a cache. */
  reused: number;
  /** Where the file that this one replaced is kept. */
  previous?: string;
}

/** What a run wrote, removed and spent. */
export class Generation extends Viewable {
  constructor(readonly summary: GenerationSummary) {
    super();
  }

  /** Every removed row, with the reason. */
  removed(): View {
    return table(this.summary.rejected.map(({ id, question, filter, reason }) => ({
      id,
      question,
      filter,
      reason,
    })));
  }

  protected spendingAndNotes(): string[] {
    const { rejected, notes, spent, previous, priced, reused } = this.summary;
    return [
      `Asked: ${count(spent.modelCalls)} of a model, ${count(spent.searches)} of web search; ` +
      `${spendingText(spent, priced)}. From the cache: ${count(reused)}.`,
      ...Object.entries(notes).map(([note, ids]) => `${note}: ${someOf(ids, SHOWN_IDS)}.`),
      ...previous ? [`The file that it replaces is kept as ${previous}.`] : [],
      ...rejected.some(({ retry }) => retry)
        ? ["The next run, plain or with --resume, tries the failed rows again."]
        : [],
    ];
  }

  view(): View {
    const { output, traces, added, rejected, rejectedPath } = this.summary;
    const earlier = traces > added ? `, ${count(added)} of them new` : "";
    return stack([
      prose([
        `${output} has ${count(traces)} traces${earlier}. ${count(rejected.length)} rows were ` +
        `removed${rejected.length ? `, and are in ${rejectedPath}` : ""}.`,
        ...this.spendingAndNotes(),
      ]),
      ...rejected.length ? [removalsView(rejected)] : [],
    ]);
  }
}

/** Here `traces` equals `pairs`, and `rejected` leaves out the rows that the student got right. */
export interface PairSummary extends GenerationSummary {
  student: string;
  pairs: number;
  /** Rows in which the student made no mistake. */
  right: number;
  mistakes: Record<MistakeKind, number>;
}

/** The mistakes that a run found, and what it spent. */
export class PairGeneration extends Generation {
  constructor(override readonly summary: PairSummary) {
    super(summary);
  }

  override view(): View {
    const { output, student, pairs, added, right, mistakes, rejected } = this.summary;
    const earlier = pairs > added ? `, ${count(added)} of them new` : "";
    return stack([
      prose([
        `${output} has ${count(pairs)} pairs${earlier}. The student, ${student}, got ` +
        `${count(right)} of ${count(right + pairs)} rows right.`,
        ...this.spendingAndNotes(),
      ]),
      table(MISTAKE_KINDS.map((mistake) => ({ mistake, pairs: mistakes[mistake] }))),
      ...rejected.length ? [removalsView(rejected)] : [],
    ]);
  }
}

/** How the student's attempts went. Here `traces` counts questions. */
export class AttemptGeneration extends Generation {
  constructor(
    override readonly summary: GenerationSummary & { student: string },
    readonly groups: AttemptGroup[],
  ) {
    super(summary);
  }

  override view(): View {
    const { output, student, traces, rejected } = this.summary;
    const attempts = this.groups.flatMap((group) => group.attempts);
    const skills = Map.groupBy(this.groups, ({ metadata }) => String(metadata.skill ?? "any"));
    const rows = [...skills].map(([skill, groups]) => {
      const always = groups.filter((group) => group.attempts.every(isDone)).length;
      const never = groups.filter((group) => !group.attempts.some(isDone)).length;
      return { skill, "always done": always, sometimes: groups.length - always - never, never };
    });
    return stack([
      prose([
        `${output} has ${count(attempts.length)} attempts at ${count(traces)} questions. The ` +
        `student, ${student}, got ${count(attempts.filter(isDone).length)} done.`,
        ...this.spendingAndNotes(),
      ]),
      table(rows),
      ...rejected.length ? [removalsView(rejected)] : [],
    ]);
  }
}
