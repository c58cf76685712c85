import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { loadData } from "../tools/project.ts";
import { decisionRows, evenSample } from "../traces/decisions.ts";
import { callsOf, type Message } from "../traces/trace.ts";

/** No question can follow a call that has no result. */
function closed(messages: Message[]): Message[] {
  const results = callsOf(messages.at(-1)).map((): Message => ({ role: "tool", content: "OK" }));
  return results.length
    ? [...messages, ...results, { role: "assistant", content: "Done." }]
    : messages;
}

/** Chosen by hash from the training split, so no held-out row is ever an example. */
export async function workedExamples(project: Project, shots: number): Promise<Message[]> {
  if (shots === 0) return [];
  const { train } = await loadData(project);
  const single = decisionRows(train).filter(({ context }) => context.length === 1);
  if (!Number.isInteger(shots) || shots < 0 || shots > single.length) {
    throw new TooltutorError(`shots must be a whole number from 0 to ${single.length}.`);
  }
  const chosen = new Set(evenSample(single, shots).map((row) => row.id));
  return train.filter(({ id }) => chosen.has(id)).flatMap(({ messages }) => closed(messages));
}

export function afterExamples(context: Message[], examples: Message[]): Message[] {
  const own = context[0].role === "system" ? 1 : 0;
  return context.toSpliced(own, 0, ...examples);
}
