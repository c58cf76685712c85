import { setImmediate } from "node:timers/promises";
import DataLoader from "dataloader";

/** Asks about one thing at a time, while whatever waits for `answerAll` goes to it together. */
export function batched<Question, Answer>(
  answerAll: (questions: readonly Question[]) => Promise<Answer[]>,
): (question: Question) => Promise<Answer> {
  let busy: Promise<unknown> = Promise.resolve();
  const loader = new DataLoader<Question, Answer>((questions) => {
    const answers = answerAll(questions);
    busy = answers.catch(() => {});
    return answers;
  }, {
    cache: false,
    // The last pause lets those who were just answered ask again, so that they join the newcomers.
    batchScheduleFn: (send) =>
      setImmediate().then(() => busy).then(() => setImmediate()).then(send),
  });
  return (question) => loader.load(question);
}
