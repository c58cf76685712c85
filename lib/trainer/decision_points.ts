/** What the worker needs to measure decision accuracy at each validation. */
import { decisionRows, needsCall } from "../data/decisions.ts";
import { MAX_PROSE_BEFORE_CALLS } from "../tokenize/call_format.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import { callsOf, isLearned, type Trace } from "../traces/trace.ts";

/** A job's decisions.json. */
export interface DecisionPoints {
  format: 1;
  /** The tokens with which every call begins. */
  opener: number[];
  /** `due` says that the right reply to this prompt is a call. */
  points: { prompt: number[]; due: boolean }[];
}

export function proseBeforeCalls(traces: Trace[]): number {
  const calling = traces.flatMap((trace) => trace.messages).filter((m) =>
    isLearned(m) && callsOf(m).length
  );
  return calling.filter((message) => message.content.trim()).length / (calling.length || 1);
}

/** The first `count` traces that call, and as many that don't, however rare one kind is. */
export function ofBothKinds(traces: Trace[], count: number): Trace[] {
  const kindOf = (trace: Trace) => decisionRows([trace]).map((row) => needsCall(row.expected))[0];
  const kinds = Map.groupBy(traces, kindOf);
  return [true, false].flatMap((calls) => kinds.get(calls)?.slice(0, count) ?? []);
}

/** A prompt for each trace's last question, or the reason why accuracy can't be measured. */
export function decisionPoints(
  tokenizer: ChatTokenizer,
  validation: Trace[],
  { maxLength, proseShare }: { maxLength: number; proseShare: number },
): DecisionPoints | string {
  if (proseShare > MAX_PROSE_BEFORE_CALLS) return "calls in the training data follow prose";
  const points = decisionRows(validation).filter(({ tools }) => tools.length)
    .map(({ context, tools, expected }) => ({
      prompt: tokenizer.prompt(context, tools),
      due: needsCall(expected),
    })).filter(({ prompt }) => prompt.length < maxLength);
  if (new Set(points.map(({ due }) => due)).size < 2) {
    return "the validation traces don't have both a call and a direct answer";
  }
  return { format: 1, opener: tokenizer.opener, points };
}
