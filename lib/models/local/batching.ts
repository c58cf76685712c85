import { setImmediate } from "node:timers/promises";
import DataLoader from "dataloader";

/** Lets a batch function be called one item at a time. Calls that wait share the next batch. */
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
    // The last pause lets callers from the batch that just ended join the next one.
    batchScheduleFn: (send) =>
      setImmediate().then(() => busy).then(() => setImmediate()).then(send),
  });
  return (question) => loader.load(question);
}
