/** Questions on long passages. README.md beside this file gives the notation of reading/*.txt. */
import { shuffled } from "../../lib/data/split.ts";
import { keywordsOf } from "../../lib/tools/words.ts";
import type { Tool } from "../../lib/tools/tool.ts";
import { sourcesIn } from "../../lib/traces/view.ts";
import { Dice, filesIn } from "./placeholders.ts";
import { called, reply, type Row, searchOf, user } from "./turns.ts";

const NOT_FOUND = "I couldn't find that.";
const LEFT_OUT_SHARE = 0.36;
/** Empty results are the easy case, so most of the questions that get them are dropped. */
const EMPTY_SHARE = 0.3;

interface Paragraph {
  title: string;
  text: string;
  questions: string[][];
  /** Left out of the corpus, so that its questions meet results which lack the answer. */
  isLeftOut: boolean;
}

function paragraphsOf(source: string): Paragraph[] {
  const blocks = source.split(/^# /m).slice(1).flatMap((document) => {
    const [title, ...blocks] = document.trim().split(/\n\s*\n/);
    return blocks.map((block) => {
      const [text, ...lines] = block.split("\n");
      return { title, text, questions: lines.map((line) => line.slice(2).split(" | ")) };
    });
  });
  // A paragraph with no question is stale or wrong. Alone, it would pass for the answer.
  const hasConflicts = blocks.some(({ questions }) => !questions.length);
  const order = shuffled(blocks, ({ text }) => text, "left out");
  const leftOut = order.slice(0, hasConflicts ? 0 : Math.round(LEFT_OUT_SHARE * blocks.length));
  return blocks.map((block) => ({ ...block, isLeftOut: leftOut.includes(block) }));
}

/** Undefined where the results are not what the reply would teach: it has to be in them, or not. */
async function turnsOf(search: Tool, question: string, answer: string, isLeftOut: boolean) {
  const turns = await called(search, { query: question.replace(/\?$/, "") });
  const snippets = () => sourcesIn(turns.at(-1)!.content)!.map(({ snippet }) => snippet);
  if (!snippets().length) {
    if (!new Dice(question).chance(EMPTY_SHARE)) return undefined;
    turns.push(...await called(search, { query: keywordsOf(question).join(" ") }));
  }
  if (snippets().some((snippet) => snippet.includes(answer)) === isLeftOut) return undefined;
  return [user(question), ...turns, reply(isLeftOut ? NOT_FOUND : answer)];
}

/** The traces, and the corpus pages that they search, by address. */
export async function readingTraces(
  files = filesIn("reading"),
): Promise<{ rows: Row[]; pages: Map<string, string> }> {
  const [rows, pages] = [[] as Row[], new Map<string, string>()];
  for (const { name, text } of files) {
    const [paragraphs, url] = [paragraphsOf(text), `invented/long/${name}.md`];
    const sections = Map.groupBy(paragraphs.filter((p) => !p.isLeftOut), ({ title }) => title);
    const body = [...sections].flatMap((
      [title, own],
    ) => [`## ${title}`, ...own.map((p) => p.text)]);
    pages.set(url, [`# Invented pages: none of this is true`, ...body].join("\n\n") + "\n");
    const search = searchOf(pages.get(url)!, url);
    const asked = paragraphs.flatMap((p) => p.questions.map((pair) => ({ ...p, pair })));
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
