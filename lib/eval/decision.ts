/** What a model decided with its first reply, and whether that was right. */
import {
  ASK,
  type DecisionRow,
  DECLINE,
  needsCall,
  NO_SEARCH,
  offersTool,
} from "../data/decisions.ts";
import type { Reply } from "../models/model.ts";
import { HERMES } from "../tokenize/call_format.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { callFault } from "../traces/check.ts";
import { ANSWER } from "../traces/trace.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";

/** A call that can't be read, names no tool that the row has, or does not fit its schema. */
export const MALFORMED = "malformed call";

const DECLINES = new RegExp(
  "\\b(can['’]?t|cannot|can not|unable to|not able to|(do not|don['’]t) have|I have no|" +
    "(my|these) tools (do not|don['’]t|have no)|I can only|I can \\w+[^.?!]* but not|" +
    "no (tool|function)|none of (the|these|my) (tools|functions)|(isn['’]t|not) something I can)\\b",
  "i",
);
const REQUESTS = new RegExp(
  "\\b(please (tell|give|provide|specify|share)|let me know (the|your|which|what|when|where|how)|" +
    "I(['’]ll| will)? need (to know|the|your|a|more)|" +
    "(can['’]?t|cannot|unable) [^.]* without (knowing|the|your|an?))\\b",
  "i",
);
/** An offer that follows other words asks for nothing that the task needs. */
const CLOSING_OFFER =
  /(?<=[.!]\s)(?!(wh(at|ich|en|ere|o)|how(?! can| may))\b(?! else))[^.!?]*\b(anything else|can I (help|assist)|would you like|do you want me|shall I)[^.!?]*\?/gi;

export interface Outcome {
  /** A tool's name, ANSWER, ASK, DECLINE or MALFORMED. */
  decision: string;
  reply: string;
  /** Why the call is malformed, and the tool that it was meant for, if that can be read. */
  fault?: string;
  attempted?: string;
}

export interface Decided {
  expected?: string;
  decision: string;
}

/** Whether a reply with no call asks for something, declines or answers, by its words alone. */
export function kindOfProse(text: string): string {
  if (/[?？]/.test(text.replace(CLOSING_OFFER, "")) || REQUESTS.test(text)) return ASK;
  return DECLINES.test(text) ? DECLINE : ANSWER;
}

export const labelsProse = (rows: DecisionRow[]): boolean =>
  rows.some(({ expected }) => expected === ASK || expected === DECLINE);

export interface Reading {
  format?: typeof HERMES;
  /** True where the rows label asking or declining. Elsewhere all prose counts as an answer. */
  labelsProse?: boolean;
}

function proseDecision(text: string, { expected, gold, reference }: BenchmarkRow): string {
  const kind = kindOfProse(text);
  if (expected !== ANSWER && expected !== NO_SEARCH) return kind;
  // A row that says only "no call" takes any prose, and a right answer may itself hold a "can't".
  const right = gold ?? reference;
  const onlyAsks = kind === ASK && !/[.!]\s/.test(text);
  return right && kindOfProse(right) !== kind && (kind === DECLINE || onlyAsks) ? kind : ANSWER;
}

export function outcomeOf(reply: Reply, row: BenchmarkRow, reading: Reading = {}): Outcome {
  const { text, calls, finish } = reply;
  const { tools, expected, steps = [] } = row;
  const opened = (reading.format ?? HERMES).nameOfOpenCall(text);
  const names = calls.length ? calls.map((call) => call.function.name) : opened ? [opened] : [];
  // A reply that we stopped or cut off has a tool's name, but no whole call to check.
  const isUnfinished = finish !== "end" && names.length > 0;
  const fault = isUnfinished
    ? !offersTool(row, names[0]) && `there is no tool "${names[0]}"`
    : reply.malformed ?? calls.map((call) => callFault(call, tools)).find(Boolean);
  // Parallel calls may come in any order.
  const due = [expected, ...steps.filter(({ round }) => !round).map((s) => s.call.function.name)];
  const tool = names.some((name) => due.includes(name)) ? expected : names[0];
  if (fault) {
    const attempted = tool && offersTool(row, tool) ? tool : undefined;
    return { decision: MALFORMED, reply: text, fault, attempted };
  }
  const prose = () => reading.labelsProse ? proseDecision(reply.content, row) : ANSWER;
  return { decision: tool ?? prose(), reply: text };
}

export function isRight({ expected, decision }: Decided): boolean {
  if (expected !== NO_SEARCH) return decision === expected;
  return ![SEARCH_TOOL, MALFORMED, ASK, DECLINE].includes(decision);
}

/** Unlike `!isRight`, this spares a malformed call that may have been meant for the right tool. */
export function choseWrongly({ decision, attempted }: Outcome, expected?: string): boolean {
  if (expected === undefined) return false;
  if (decision !== MALFORMED) return !isRight({ expected, decision });
  if (attempted) return !isRight({ expected, decision: attempted });
  return !needsCall(expected) && expected !== NO_SEARCH;
}
