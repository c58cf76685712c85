/** Runs fewer rows at once when the model's device runs out of memory. */
import PQueue from "p-queue";
import { announce } from "../display/output.ts";
import { OutOfMemory } from "../runtime/worker.ts";

/** Gives a function that runs a row's work, and runs it again in a batch of half the size. */
export function withinMemory(concurrency: number): <T>(work: () => Promise<T>) => Promise<T> {
  const queue = new PQueue({ concurrency });
  return async function run<T>(work: () => Promise<T>): Promise<T> {
    const done = await queue.add(async () => {
      const size = queue.concurrency;
      try {
        return { result: await work() };
      } catch (error) {
        if (!(error instanceof OutOfMemory) || size === 1) throw error;
        if (queue.concurrency < size) return; // another row of the same batch has halved it
        queue.concurrency = Math.floor(size / 2);
        await announce(`Memory ran out, so rows now run ${queue.concurrency} at a time.`);
      }
    });
    return done ? done.result : await run(work);
  };
}
