import { sharedPath } from "../helpers.ts";

/** XQuAD as a corpus of 240 passages, and every nth of its 1,190 questions. */
export function xquad(every) {
  const { data } = JSON.parse(Deno.readTextFileSync(sharedPath("xquad/xquad.en.json")));
  const passages = data.flatMap(({ title, paragraphs }) =>
    paragraphs.map((p) => ({ title, ...p }))
  );
  return {
    corpus: passages.map(({ title, context }) => ({
      title: title.replaceAll("_", " "),
      text: context,
    })),
    questions: passages.flatMap(({ qas }) => qas).filter((_, at) => at % every === 0)
      .map(({ id, question, answers }) => ({ id, question, answer: answers[0].text })),
  };
}
