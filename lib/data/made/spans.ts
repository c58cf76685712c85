/** Where a request says each argument of its call. Made examples change or cut those spans. */
import { casual } from "chrono-node/en";
import { NUMBER_WORDS } from "../../tools/number_words.ts";
import {
  callsOf,
  isLearned,
  type ToolCall,
  type ToolSpec,
  type Trace,
} from "../../traces/trace.ts";

const SMALL_NUMBERS = NUMBER_WORDS.slice(0, 13);
const ISO_DATE = /^\d{4}-\d\d-\d\d(T|$)/;
const CLOCK_TIME = /^\d\d:\d\d(:\d\d)?$/;
/** "2" is no span of "12", "2.5" or "2:30", nor "my" of "myself". */
const [OPENS, CLOSES] = ["(?<![\\p{L}\\p{N}]|\\d[.,:])", "(?![\\p{L}\\p{N}]|[.,:]\\d)"];
/** The date parser loses the day in "one night on 14 June", and reads "from 2 July" as an hour. */
const MISLEADING =
  /\b(morning|afternoon|evening|night|(?<!(day|week|fortnight|month|year)s? )from)\b/gi;
/** Of "two weeks from today" it finds only "today", which is not the date. */
const OFFSET = /(day|week|fortnight|month|year)s? (from|after|before) $/i;
/** What it takes in, though it belongs to the sentence, as in "Good evening, at 7pm". */
const LEAD_IN = /^((morning|afternoon|evening|night)\W+)?((on|at|by|from) )?/i;

export interface Span {
  argument: string;
  value: unknown;
  /** The request's own words for the value, such as "two" for 2. */
  said: string;
  start: number;
  end: number;
}

/** A trace that is one request and one call, as a sheet's row is. */
export interface CallRow {
  trace: Trace;
  request: string;
  call: ToolCall["function"];
  tool: ToolSpec["function"];
  /** In the request's order. A value that is said twice, or never, has none. */
  spans: Span[];
}

function mentions(request: string, value: unknown): { text: string; index: number }[] {
  if (typeof value !== "number" && (typeof value !== "string" || !value.trim())) return [];
  const forms = [String(value).trim().split(/[\s_]+/).map(RegExp.escape).join("[\\s_]+")];
  if (typeof value === "number" && SMALL_NUMBERS[value]) forms.push(SMALL_NUMBERS[value]);
  const pattern = new RegExp(`${OPENS}(${forms.join("|")})${CLOSES}`, "giu");
  const found = [...request.matchAll(pattern)].map(({ 0: text, index }) => ({ text, index }));
  if (found.length) return found;
  const isDate = ISO_DATE.test(String(value));
  if (!isDate && !CLOCK_TIME.test(String(value))) return [];
  const isDayOnly = isDate && !String(value).includes("T");
  const read = isDayOnly ? request.replace(MISLEADING, (word) => "x".repeat(word.length)) : request;
  // "Good morning", "5 to 9 May" and "for 2 days" are matches too, but name no one day or hour.
  const exact = casual.parse(read).filter(({ text, index, start, end }) =>
    !end && !OFFSET.test(request.slice(0, index)) && !/^for /i.test(text) &&
    (isDate ? start.isCertain("day") || start.isCertain("weekday") : start.isCertain("hour"))
  );
  return exact.map(({ text, index }) => {
    const bare = text.replace(LEAD_IN, "");
    return { text: bare, index: index + text.length - bare.length };
  });
}

function spansIn(request: string, args: Record<string, unknown>): Span[] {
  const spans = Object.entries(args).flatMap(([argument, value]) => {
    const [only, another] = mentions(request, value);
    if (!only || another) return [];
    const { text: said, index: start } = only;
    return [{ argument, value, said, start, end: start + said.length }];
  });
  const overlaps = (a: Span) => spans.some((b) => a !== b && a.start < b.end && b.start < a.end);
  return spans.filter((span) => !overlaps(span)).sort((a, b) => a.start - b.start);
}

export function callRows(traces: Trace[]): CallRow[] {
  return traces.flatMap((trace) => {
    const [asked, reply, ...more] = trace.messages.filter(({ role }) => role !== "system");
    if (more.length || !isLearned(reply) || callsOf(reply).length !== 1) return [];
    const [request, call] = [asked.content, callsOf(reply)[0].function];
    const tool = trace.tools.find((spec) => spec.function.name === call.name)!.function;
    return [{ trace, request, call, tool, spans: spansIn(request, call.arguments) }];
  });
}
