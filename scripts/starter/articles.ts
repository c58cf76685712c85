/**
 * Conversations about an article: one search, then several questions that its results answer.
 * Results are most of a trace's tokens, so this teaches reading at a third of the usual cost.
 */
import { shuffled } from "../../lib/data/split.ts";
import { sourcesIn } from "../../lib/traces/view.ts";
import { pageOf, paragraphsOf } from "./pages.ts";
import { Dice, filesIn } from "./placeholders.ts";
import { called, queryFor, reply, type Row, searching, user } from "./turns.ts";

const MOST_FOLLOW_UPS = 10;
/** These end with a question that needs a new search, or the model would learn to search once. */
const SEARCH_AGAIN_SHARE = 0.75;

/** The traces, and the corpus pages that they search, by address. */
export async function articleTraces(
  files = filesIn("articles"),
): Promise<{ rows: Row[]; pages: Map<string, string> }> {
  const [rows, pages] = [[] as Row[], new Map<string, string>()];
  for (const { name, text: source } of files) {
    const paragraphs = paragraphsOf(source);
    const { url, page, search } = pageOf(name, paragraphs);
    pages.set(url, page);
    const all = paragraphs.flatMap(({ text, questions }) =>
      questions.map(([question, answer]) => ({ text, question, answer }))
    );
    const unasked = new Set(shuffled(all, ({ question }) => question, name));
    for (const first of unasked) {
      unasked.delete(first);
      const turns = await called(search, { query: queryFor(first.question) });
      const snippets = sourcesIn(turns[1].content)!.map(({ snippet }) => snippet);
      if (!snippets.includes(first.text)) continue;
      const dice = new Dice(first.question);
      const followUps = [...unasked].filter(({ text }) => snippets.includes(text))
        .slice(0, dice.between(1, MOST_FOLLOW_UPS));
      const messages = [user(first.question), ...turns, reply(first.answer)];
      for (const next of followUps) {
        unasked.delete(next);
        messages.push(user(next.question), reply(next.answer));
      }
      const elsewhere = all.filter(({ answer }) => !snippets.some((s) => s.includes(answer)));
      const searchesAgain = dice.chance(SEARCH_AGAIN_SHARE);
      if (searchesAgain) {
        const { question } = dice.pick(elsewhere);
        messages.push(user(question), searching(queryFor(question)));
      }
      const label = searchesAgain ? {} : { answer: messages.at(-1)!.content };
      const metadata = { topic: `articles/${name}`, skill: "articles", kind: "follow_up" };
      const id = `articles-${name}-${all.indexOf(first) + 1}`;
      rows.push({ id, messages, metadata: { ...metadata, ...label, invented: true } });
    }
  }
  return { rows, pages };
}
