import { sharedPath } from "../helpers.ts";

/**
 * A file in SQuAD's format as a corpus, and the questions that its passages answer. With `absent`,
 * the third passage of each article is left out, and only its questions are asked.
 */
export function readingSet(file, absent = false) {
  const { data } = JSON.parse(Deno.readTextFileSync(sharedPath(file)));
  const passages = data.flatMap(({ title, paragraphs }) =>
    paragraphs.map((p, at) => ({
      title: title.replaceAll("_", " "),
      isOut: absent && at === 2,
      ...p,
    }))
  );
  return {
    corpus: passages.filter(({ isOut }) => !isOut).map(({ title, context }) => ({
      title,
      text: context,
    })),
    questions: passages.filter(({ isOut }) => isOut === absent).flatMap(({ qas }) => qas)
      .filter(({ is_impossible }) => !is_impossible)
      .map(({ id, question, answers }) => ({ id, question, answer: answers[0].text })),
  };
}

/** XQuAD as a corpus of 240 passages, and every nth of its 1,190 questions. */
export function xquad(every) {
  const { corpus, questions } = readingSet("xquad/xquad.en.json");
  return { corpus, questions: questions.filter((_, at) => at % every === 0) };
}
