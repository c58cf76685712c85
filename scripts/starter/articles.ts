/**
 * Conversations about an article: one search, then several questions about its results.
 * Results are most of a trace's tokens, so this teaches reading at a third of the usual cost.
 */
import { sort } from "d3-array";
import { shuffled } from "../../lib/data/split.ts";
import { termsOf } from "../../lib/tools/support.ts";
import type { Message } from "../../lib/traces/trace.ts";
import { sourcesIn } from "../../lib/traces/view.ts";
import { pageOf, paragraphsOf } from "./pages.ts";
import { Dice, filesIn } from "./placeholders.ts";
import { called, NOT_FOUND, queryFor, reply, type Row, searching, user } from "./turns.ts";

const MOST_FOLLOW_UPS = 10;
/** The rest end with a question that needs a new search, or the model would learn to search once. */
const ONE_SEARCH_SHARE = 0.7;
const ONE_SEARCH = ["Don't search again.", "Use only those results.", "No more searches, please."];
/** For each follow-up that has an answer. With none, the model learns to answer whatever it finds. */
const UNANSWERABLE = 0.6;

interface Question {
  question: string;
  answer: string;
}

/** The questions that `results` don't answer. Those in their words come first, being the hardest. */
function unansweredBy(results: string, questions: Question[]): Question[] {
  const found = termsOf(results);
  const unanswered = questions.filter(({ answer }) => !results.includes(answer));
  return sort(unanswered, ({ question }) => termsOf(question).difference(found).size);
}

function followUps(answered: Question[], unanswered: Question[], dice: Dice): Message[] {
  const turns = ({ question, answer }: Question) => [user(question), reply(answer)];
  if (!dice.chance(ONE_SEARCH_SHARE)) {
    const { question } = dice.pick(unanswered);
    return [...answered.flatMap(turns), user(question), searching(queryFor(question))];
  }
  const hardest = unanswered.slice(0, 1 + Math.floor(UNANSWERABLE * answered.length));
  const asked = [...answered, ...hardest.map(({ question }) => ({ question, answer: NOT_FOUND }))];
  const [first, ...rest] = shuffled(asked, ({ question }) => question, "follow-ups");
  const question = `${dice.pick(ONE_SEARCH)} ${first.question}`;
  return [{ ...first, question }, ...rest].flatMap(turns);
}

/** The traces, and the corpus pages that they search, by address. */
export async function articleTraces(
  skill: "articles" | "paraphrases",
  files = filesIn(skill),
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
      const answered = [...unasked].filter(({ text }) => snippets.includes(text))
        .slice(0, dice.between(1, MOST_FOLLOW_UPS));
      for (const next of answered) unasked.delete(next);
      const later = followUps(answered, unansweredBy(snippets.join("\n"), all), dice);
      const answer = later.at(-1)!.content;
      const metadata = { topic: `${skill}/${name}`, skill, kind: "follow_up" };
      rows.push({
        id: `${skill}-${name}-${all.indexOf(first) + 1}`,
        messages: [user(first.question), ...turns, reply(first.answer), ...later],
        metadata: { ...metadata, ...answer && { answer }, invented: true },
      });
    }
  }
  return { rows, pages };
}
