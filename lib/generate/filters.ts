import type { Project } from "../config/project.ts";
import type { OPTIONAL_FILTERS } from "../config/schema.ts";
import { whyUnsupported } from "../tools/support.ts";
import { reportsError } from "../tools/tool.ts";
import { callFault } from "../traces/check.ts";
import { plainName } from "../traces/row.ts";
import { callsOf, isConversation, isLearned, type Message, type Trace } from "../traces/trace.ts";
import { sourcesIn } from "../traces/view.ts";
import { QuestionIndex } from "../data/duplicates.ts";
import { heldOutQuestions } from "./held_out.ts";

type FilterName = typeof OPTIONAL_FILTERS[number] | "invalid_call" | "empty_answer";

export interface Removal {
  /** A filter's name, or why the row gave no trace to filter, or no pair. */
  filter: FilterName | "unusable_reply" | "failed" | "no_mistake" | "no_pair" | "no_task";
  reason: string;
}

/** The kinds of question that a teacher writes for a tool. */
const QUESTION_KINDS = ["call", "near_miss", "missing_argument", "nothing_fitting"] as const;
export type QuestionKind = typeof QUESTION_KINDS[number];

/** The kind that a question was written as, if `tt questions` wrote it. */
export function writtenKind(metadata: Record<string, unknown>): QuestionKind | undefined {
  return QUESTION_KINDS.find((kind) => plainName(kind) === plainName(String(metadata.written_as)));
}

function invalidCall({ messages, tools }: Trace): string | undefined {
  return messages.filter(isLearned).flatMap(callsOf).map((call) => callFault(call, tools)).find(
    Boolean,
  );
}

function emptyAnswer({ messages }: Trace): string | undefined {
  const last = messages.at(-1)!;
  if (callsOf(last).length || !isLearned(last)) return undefined;
  if (/^\s*<tool_(call|response)>/.test(last.content)) {
    return "a tool's markup stands for the answer";
  }
  return last.content.trim() ? undefined : "the answer is empty";
}

/** Checks only answers from search results. Other tools' results may be computed on, not quoted. */
function unsupportedAnswer({ messages }: Trace): string | undefined {
  const lastQuestion = messages.findLastIndex(({ role }) => role === "user");
  const results = messages.filter(({ role }) => role === "tool").map((m) => sourcesIn(m.content));
  const searched = messages.slice(lastQuestion).some(({ role }) => role === "tool");
  if (!searched || results.includes(undefined) || !isLearned(messages.at(-1)!)) return undefined;
  const asked = messages.slice(0, lastQuestion + 1).filter(({ role }) => role !== "tool");
  const found = results.flatMap((sources) => sources!.flatMap(Object.values));
  const said = asked.map(({ content }) => content).join("\n");
  return whyUnsupported(said, found.join("\n"), messages.at(-1)!.content);
}

function wrongDecision({ messages, metadata }: Trace): string | undefined {
  const kind = writtenKind(metadata);
  const called = messages.filter(isLearned).flatMap(callsOf).map((call) => call.function.name);
  const tool = plainName(String(metadata.tool ?? ""));
  const calledIt = kind === "nothing_fitting" || kind === "call" && !tool
    ? called.length > 0
    : called.map(plainName).includes(tool);
  if (!kind || calledIt === (kind === "call")) return undefined;
  return `the question was written as ${kind}, but the teacher called ${called[0] ?? "no tool"}`;
}

/** The first error that a call gave, unless the call is not learned. */
export function toolError(messages: Message[]): string | undefined {
  const callerOf = (at: number) => messages.findLast((m, n) => n < at && m.role === "assistant");
  const failed = messages.find(({ role, content }, at) =>
    role === "tool" && reportsError(content) && isLearned(callerOf(at))
  );
  return failed && `a tool gave ${failed.content}`;
}

const ON_TRACES = {
  invalid_call: invalidCall,
  tool_error: ({ messages }: Trace) => toolError(messages),
  empty_answer: emptyAnswer,
  wrong_decision: wrongDecision,
  unsupported_answer: unsupportedAnswer,
};

/** Remembers the questions that have passed, to find later duplicates of them. */
export class Filters {
  readonly #seen = new Map<string, QuestionIndex>();

  constructor(readonly heldOut: QuestionIndex, readonly skipped: Set<string>) {}

  /** Removes a row if any of its questions is held out. */
  overlap(questions: string[]): Removal | undefined {
    if (this.skipped.has("evaluation_overlap")) return undefined;
    const same = questions.map((question) => this.heldOut.find(question)).find(Boolean);
    if (same) return { filter: "evaluation_overlap", reason: `it asks the same as ${same}` };
  }

  /**
   * The filters that need only the question, and so run before the teacher is paid. A repeated
   * question is not a duplicate if it is `offered` other tools.
   */
  onQuestion(id: string, question: string, offered = ""): Removal | undefined {
    const overlap = this.overlap([question]);
    if (overlap) return overlap;
    if (this.skipped.has("near_duplicate")) return undefined;
    if (!this.#seen.has(offered)) this.#seen.set(offered, new QuestionIndex());
    const seen = this.#seen.get(offered)!;
    const earlier = seen.find(question);
    if (earlier) return { filter: "near_duplicate", reason: `it asks the same as ${earlier}` };
    seen.add(question, id);
  }

  onTrace(
    trace: Trace,
    only = Object.keys(ON_TRACES) as (keyof typeof ON_TRACES)[],
  ): Removal | undefined {
    if (!isConversation(trace)) return undefined;
    for (const filter of only) {
      const reason = !this.skipped.has(filter) && ON_TRACES[filter](trace);
      if (reason) return { filter, reason };
    }
  }
}

export async function openFilters(project: Project): Promise<Filters> {
  return new Filters(
    await heldOutQuestions(project),
    new Set(project.config.generation.skip_filters),
  );
}
