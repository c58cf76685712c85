/** Questions on long passages. README.md beside this file gives the notation of reading/*.txt. */
import { shuffled } from "../../lib/data/split.ts";
import type { Tool } from "../../lib/tools/tool.ts";
import { sourcesIn } from "../../lib/traces/view.ts";
import { pageOf, type Paragraph, paragraphsOf } from "./pages.ts";
import { Dice, filesIn } from "./placeholders.ts";
import { called, NOT_FOUND, queryFor, reply, type Row, user } from "./turns.ts";

const LEFT_OUT_SHARE = 0.36;
/** Empty results are the easy case, so most of the questions that get them are dropped. */
const EMPTY_SHARE = 0.3;

/** Those to leave out of the corpus, so that their questions meet results which lack the answer. */
function leftOutOf(paragraphs: Paragraph[]): Paragraph[] {
  // A paragraph with no question is stale or wrong. Alone, it would pass for the answer.
  if (paragraphs.some(({ questions }) => !questions.length)) return [];
  const order = shuffled(paragraphs, ({ text }) => text, "left out");
  return order.slice(0, Math.round(LEFT_OUT_SHARE * paragraphs.length));
}

/** Undefined where the results are not what the reply would teach: it has to be in them, or not. */
async function turnsOf(search: Tool, question: string, answer: string, isLeftOut: boolean) {
  const turns = await called(search, { query: queryFor(question) });
  const snippets = sourcesIn(turns[1].content)!.map(({ snippet }) => snippet);
  if (!snippets.length && !new Dice(question).chance(EMPTY_SHARE)) return undefined;
  if (snippets.some((snippet) => snippet.includes(answer)) === isLeftOut) return undefined;
  return [user(question), ...turns, reply(isLeftOut ? NOT_FOUND : answer)];
}

/** The traces, and the corpus pages that they search, by address. */
export async function readingTraces(
  files = filesIn("reading"),
): Promise<{ rows: Row[]; pages: Map<string, string> }> {
  const [rows, pages] = [[] as Row[], new Map<string, string>()];
  for (const { name, text } of files) {
    const paragraphs = paragraphsOf(text);
    const leftOut = leftOutOf(paragraphs);
    const { url, page, search } = pageOf(name, paragraphs.filter((p) => !leftOut.includes(p)));
    pages.set(url, page);
    const asked = paragraphs.flatMap((p) =>
      p.questions.map((pair) => ({ pair, isLeftOut: leftOut.includes(p) }))
    );
    for (const [at, { pair: [question, answer], isLeftOut }] of asked.entries()) {
      const messages = await turnsOf(search, question, answer, isLeftOut);
      const label = isLeftOut
        ? { skill: "not_found", kind: "not_found" }
        : { skill: "reading", kind: "reading", answer };
      const metadata = { topic: `reading/${name}`, ...label, invented: true };
      if (messages) rows.push({ id: `reading-${name}-${at + 1}`, messages, metadata });
    }
  }
  return { rows, pages };
}
