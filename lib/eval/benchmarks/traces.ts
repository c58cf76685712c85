/** A trace as a task: its last question is asked, and what follows it is the reference. */
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import { decisionRows, questionOf } from "../../data/decisions.ts";
import { stepsOf } from "../../traces/steps.ts";
import { ANSWER, callsOf, scorablePart, type Trace } from "../../traces/trace.ts";
import type { BenchmarkRow } from "./benchmark.ts";

const OPEN_ENDED_KINDS = ["chat", "writing"];
const FACTUAL_KINDS = ["known", "no_tool"];
const POLITE_OPENING = /\b(can|could|do|would) you (please )?(tell me|know|remind me)/gi;
const QUESTION = /\b(who|what|which|where|when|why|how)\b|^\s*name\b|\?\s*$/i;

const TRANSLATION_OR_SPELLING = /\b(translate|spell|how do \w+ say)\b|".+" in(to)? \p{L}+\W*$/iu;

/** Small talk and free writing have no one right reply. A question about "you" is small talk. */
function asksForFact(question: string, kind = ""): boolean {
  if (TRANSLATION_OR_SPELLING.test(question)) return true;
  if (OPEN_ENDED_KINDS.includes(kind)) return false;
  if (FACTUAL_KINDS.includes(kind)) return true;
  return QUESTION.test(question) && !/\b(you|your|u)\b/i.test(question.replace(POLITE_OPENING, ""));
}

const textOf = (value: unknown) =>
  typeof value === "string" || typeof value === "number" ? String(value) || undefined : undefined;

function rowOf(trace: Trace): BenchmarkRow {
  const [row] = decisionRows([trace]);
  const { kind, category, answer, today } = trace.metadata;
  const turns = trace.messages.slice(row.context.length);
  const [steps, last] = [stepsOf(turns), turns.at(-1)!];
  const hasAnswer = steps.length
    ? !callsOf(last).length
    : row.expected === ANSWER && asksForFact(questionOf(row), textOf(kind));
  return {
    ...row,
    category: textOf(category ?? kind),
    gold: textOf(answer),
    steps,
    reference: hasAnswer ? last.content : undefined,
    today: z.iso.date().safeParse(today).data,
  };
}

/** `source` names the traces in an error. */
export function traceRows(traces: Trace[], source: string): BenchmarkRow[] {
  const rows = traces.flatMap((trace) => scorablePart(trace) ?? []).map(rowOf);
  if (rows.length) return rows;
  throw new TooltutorError(
    `${source} has no conversation to score: plain text and replies of weight 0 hold no task. Add conversations, or ` +
      "name another file with local:FILE.",
  );
}
