import { isConversation, questionKey, type Trace } from "../traces/trace.ts";
import type { Dataset } from "./dataset.ts";

/** A key for each question of a conversation, with the questions before it. */
function questionKeys({ messages }: Trace): string[] {
  return messages.flatMap(({ role }, at) =>
    role === "user" ? [questionKey(messages.slice(0, at + 1))] : []
  );
}

/** Gives a test that names the validation or test trace whose question a trace asks too. */
export function heldOutTwin({ validation, test }: Dataset): (trace: Trace) => string | undefined {
  const names = new Map(
    Object.entries({ validation, test }).flatMap(([split, traces]) =>
      traces.filter(isConversation)
        .map(({ id, messages }) => [questionKey(messages), `${id} in the ${split} split`])
    ),
  );
  return (trace) => questionKeys(trace).map((key) => names.get(key)).find(Boolean);
}
