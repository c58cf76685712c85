/** What an answer rests on. Chat, the page and the extension all show what `groundingOf` gives. */
import { html, TINT } from "../display/html.ts";
import { resultsText, type Step, stepsOf } from "../traces/steps.ts";
import { callsOf, type Message } from "../traces/trace.ts";
import { type Line, type Source, sourcesIn } from "../traces/view.ts";
import { leansOnResults, sharesWords, standsAlone } from "./follow_up.ts";
import { whyMiscopied, withRoundings } from "./miscopied.ts";
import { type Quote, quotesFor } from "./quotes.ts";
import { whySignDiffers } from "./signs.ts";
import {
  admitsNotFinding,
  claimsOf,
  missingFrom,
  namesIn,
  termsOf,
  whyUnsupported,
  withoutCitations,
} from "./support.ts";
import { isErrorResult } from "./tool.ts";
import { SEARCH_TOOL } from "./web_search.ts";

export interface Grounding {
  /** Empty if the answer is unsupported. */
  quotes: Quote[];
  /** A sentence that says why no result supports the answer. */
  unsupported?: string;
}

const CLAUSE_END = /[.!?,;:]\s|[\n()、，。]|\s(?:and|but|or|while|than|whereas)\s/;

const unsupported = (why: string): Grounding => ({
  quotes: [],
  unsupported: `Unsupported: ${why}.`,
});
const textOf = ({ title, snippet }: Source) => `${title}\n${snippet}`;
const termsIn = (sources: Source[]) =>
  termsOf(sources.map((source) => `${textOf(source)}\n${source.url}`).join("\n"));
/** Less the "And" of "And Tartu?", which any text would be said to have. */
const subjectsOf = (text: string) => [...new Set(namesIn(text))].filter((n) => termsOf(n).size);

/** An answer may draw on several results, but not for the parts of one statement. */
function whyPiecedTogether(known: string, sources: Source[], answer: string): string | undefined {
  const claims = missingFrom(termsOf(known), claimsOf(answer));
  const passages = sources.map((source) => termsOf(textOf(source)));
  for (const clause of answer.split(CLAUSE_END).map(termsOf)) {
    const together = claims.filter((claim) => termsOf(claim).isSubsetOf(clause));
    if (together.length && passages.every((terms) => missingFrom(terms, together).length)) {
      return `no one result has all of ${together.slice(0, 5).join(", ")}`;
    }
  }
}

/** Search gives its nearest passage, so the mayor of Rome may come back for the mayor of Tartu. */
function whyOffSubject(question: string, sources: Source[], what = "result"): string | undefined {
  const names = subjectsOf(question);
  const isOff = names.length > 0 && missingFrom(termsIn(sources), names).length === names.length;
  return isOff ? `no ${what} mentions ${names.slice(0, 5).join(", ")}` : undefined;
}

/** The results that have any name or number that the answer adds to the question. */
function holdersOf(question: string, sources: Source[], answer: string): Source[] {
  const added = termsOf(claimsOf(answer).join("\n")).difference(termsOf(question));
  return sources.filter((source) => !termsOf(textOf(source)).isDisjointFrom(added));
}

/**
 * `other` is what the answer may also draw on, such as a calculator's result. `subject` is the part
 * of the question whose names a result must mention.
 */
export function groundingIn(
  question: string,
  sources: Source[],
  cited: string,
  { other = "", subject = question } = {},
): Grounding | undefined {
  const answer = withoutCitations(cited);
  const results = [...sources.map(textOf), other].join("\n");
  const why = whyUnsupported(question, results, answer) ??
    whySignDiffers(`${question}\n${results}`, answer);
  if (why) return unsupported(why);
  if (admitsNotFinding(answer)) return undefined;
  const pieced = whyPiecedTogether(`${question}\n${other}`, sources, answer);
  if (pieced) return unsupported(pieced);
  const quotes = quotesFor(question, sources, answer);
  const offSubject = whyOffSubject(subject, sources);
  if (quotes.length) return offSubject ? unsupported(offSubject) : { quotes };
  return other.trim() ? undefined : unsupported("no result bears on the question");
}

/**
 * Checks the answer that ends a conversation. Undefined where there is nothing to show: it rests on
 * no search, it says that nothing was found, or it repeats a computed result rightly.
 */
export function groundingOf(messages: Message[]): Grounding | undefined {
  const last = messages.at(-1);
  if (last?.role !== "assistant" || callsOf(last).length || !last.content.trim()) return undefined;
  const start = messages.findLastIndex(({ role }) => role === "user") + 1;
  const [earlier, now] = [messages.slice(0, start), messages.slice(start)].map(stepsOf);
  const worked = ({ result }: Step) => result !== undefined && !isErrorResult(result);
  const found = ({ result = "" }: Step) => sourcesIn(result);
  // The model's earlier answers are no evidence, or an invention would pass by being repeated.
  const question = messages.filter(({ role }) => role === "user" || role === "system")
    .map(({ content }) => content).join("\n");

  const computed = now.filter(worked)
    .filter(({ call }) => ["calculator", "calendar"].includes(call.function.name));
  const steps = [...now, ...earlier].filter(worked);
  const known = `${question}\n${resultsText(steps.filter((step) => !computed.includes(step)))}`;
  const answer = withoutCitations(last.content);
  const miscopied = computed.length && whyMiscopied(known, computed, answer);
  if (miscopied) return unsupported(miscopied);

  const [fresh, old] = [now, earlier].map((part) => part.flatMap((step) => found(step) ?? []));
  const sources = [...fresh, ...old];
  const searched = now.some((step) => step.call.function.name === SEARCH_TOOL || found(step));
  if (!searched && (now.length || !old.length)) return undefined;

  const turns = messages.filter(({ role }) => role === "user").map(({ content }) => content);
  const latest = turns.at(-1) ?? "";
  const subject = standsAlone(latest, termsIn(fresh))
    ? latest
    : turns.findLast((turn) => subjectsOf(turn).length) ?? "";
  const other = steps.filter((step) => !found(step))
    .map(({ result }) => withRoundings(result!, answer)).join("\n");
  const grounding = groundingIn(question, sources, answer, { other, subject });

  // With no search, an answer may be small talk or from memory, and then the results are beside it.
  const holders = holdersOf(question, sources, answer);
  const terms = termsIn(sources);
  const leans = searched ||
    !whyOffSubject(subject, sources) && leansOnResults(latest, terms, answer);
  const isCopied = holders.length > 0 && sharesWords(latest, terms) &&
    !missingFrom(terms.union(termsOf(question)), claimsOf(answer)).length;
  if (!leans && !isCopied) return undefined;

  // Rome's page of an earlier turn says nothing of Tartu, even where Tartu's was found too.
  const isStale = grounding?.quotes.length && holders.length &&
    holders.every((source) => old.includes(source));
  const offSubject = isStale && whyOffSubject(latest, holders, "result with this answer");
  return offSubject ? unsupported(offSubject) : grounding;
}

export function groundingLines({ quotes, unsupported }: Grounding = { quotes: [] }): Line[] {
  if (unsupported) return [{ label: "warning", text: unsupported, tint: TINT.red }];
  return quotes.map(({ title, url, parts }) => {
    const heading = `${title} (${url})\n`;
    const marks = parts.map(({ text, marked }) => marked ? html`<mark>${text}</mark>` : text);
    return {
      label: "from",
      text: heading + parts.map(({ text, marked }) => marked ? `«${text}»` : text).join(""),
      rich: html`${heading}${marks}`,
      tint: TINT.grey,
    };
  });
}
