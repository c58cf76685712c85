/** A row's request with a required value cut out, and a reply that asks for it. */
import { requiredOf, type Trace } from "../../traces/trace.ts";
import { madeFrom, type Pick, saying, toolByTool } from "./maker.ts";
import type { CallRow, Span } from "./spans.ts";

const PREPOSITION = "(?:in|at|on|to|into|for|from|of|with|by|about|as|called|named|titled|saying)";
/** What leads up to a value and would dangle without it, as in "to the " or "for $". */
const LEAD = new RegExp(
  `(\\b${PREPOSITION} )?(\\b(?:the|an?|my|y?our|some|number|no\\.) )?["'“#$€£]?$`,
  "i",
);
/** What belongs to a number, as in "2 nights" or "20%". */
const UNIT = new RegExp(`^(?:%|[ -](?!(?:${PREPOSITION}|and|please)\\b)\\p{L}+)`, "u");
const MAX_LABEL_WORDS = 5;

const wordsIn = (name: string) => name.replace(/(?<=[a-z])(?=[A-Z])|[_-]/g, " ").toLowerCase();

function vagueWord(name: string): string {
  if (/city|place|location|destination|origin|address|country/.test(name)) return "somewhere";
  return /recipient|contact|person|user|assignee|^to$/.test(name) ? "someone" : "something";
}

/** People leave a value out, or put a vague word in its place. */
function cut(request: string, span: Span, next: Span | undefined, pick: Pick): string {
  const name = wordsIn(span.argument);
  const after = request.slice(span.end).replace(/^(["”]|['’]s?(?!\p{L}))/u, "");
  const { 1: link = "", 2: article, index } = request.slice(0, span.start).match(LEAD)!;
  const bare = request.slice(0, index);

  // "Send it to room 12" becomes "Send it to my room".
  const [, start, noun] = bare.match(/^(.*?)(?:\b(?:the|my|our) )?(\p{L}+) $/su) ?? [];
  if (!link && name.split(" ").includes(noun?.toLowerCase())) return `${start}my ${noun}${after}`;

  if (typeof span.value !== "number") {
    const vague = pick([vagueWord(name), `a ${name.split(" ")[0]}`]);
    return pick([bare + after, bare + after, bare + link + vague + after]);
  }
  const unit = after.match(UNIT)?.[0] ?? "";
  const isFree = !next || next.start >= span.end + unit.length;
  const dropped = bare + after.slice(isFree ? unit.length : 0);
  return /^ /.test(unit) && !article ? pick([dropped, `${bare + link}a few${after}`]) : dropped;
}

const tidy = (text: string) =>
  text.replace(/\s+/g, " ").replace(/ (?=[,.?!:;])|^[\s,:;]+|[,:;]+(?= ?([,.?!]|$))/g, "").trim();

/** An argument in words: its description if that is short, and otherwise its name. */
function labelOf({ parameters }: CallRow["tool"], name: string): string {
  const described = String(Object(parameters.properties)[name]?.description ?? "")
    .split(/[.,;:(]/)[0].replace(/^(the|an?) /i, "").trim();
  return described && described.split(" ").length <= MAX_LABEL_WORDS
    ? described.replace(/^\p{Lu}(?=\p{Ll})/u, (first) => first.toLowerCase())
    : wordsIn(name);
}

function asking(row: CallRow, request: string, names: string[]): Trace {
  const labels = names.map((name) => `the ${labelOf(row.tool, name)}`);
  const question = `Could you give me ${new Intl.ListFormat("en").format(labels)}?`;
  const trace = madeFrom(row.trace, request, [saying(question)], "missing_argument");
  return { ...trace, metadata: { ...trace.metadata, tool: row.call.name, missing: names } };
}

function without(row: CallRow, gone: Span[], pick: Pick): Trace | undefined {
  let { request } = row;
  for (const span of gone.toReversed()) {
    request = cut(request, span, row.spans[row.spans.indexOf(span) + 1], pick);
  }
  request = tidy(request);
  if (!request.includes(" ")) return;
  const isGone = (name: string) => gone.some(({ argument }) => argument === name);
  return asking(row, request, requiredOf(row.tool).filter(isGone));
}

export function* missingValues(rows: CallRow[], tries: number, pick: Pick): Generator<Trace> {
  const needed = (row: CallRow) =>
    row.spans.filter(({ argument }) => requiredOf(row.tool).includes(argument));
  for (const row of toolByTool(rows.filter((row) => needed(row).length), tries)) {
    const one = [pick(needed(row))];
    const trace = without(row, pick([one, one, one, needed(row)]), pick);
    if (trace) yield trace;
  }
}
