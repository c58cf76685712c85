import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { type DecisionRow, decisionRows, evenSample } from "../data/decisions.ts";
import { loadData } from "../data/load.ts";
import { callsOf, isUnlearned, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";

/** No question can follow a call that has no result. */
function closed(messages: Message[]): Message[] {
  const results = callsOf(messages.at(-1)).map((): Message => ({ role: "tool", content: "OK" }));
  return results.length
    ? [...messages, ...results, { role: "assistant", content: "Done." }]
    : messages;
}

const namesOf = (tools: ToolSpec[]) => tools.map((tool) => tool.function.name).sort().join(", ");

/** Chosen by hash from the training split, so no held-out row is ever an example. */
export async function workedExamples(project: Project, shots: number): Promise<Trace[]> {
  if (shots === 0) return [];
  const train = (await loadData(project)).train.filter((t) => !t.messages.some(isUnlearned));
  const single = decisionRows(train).filter(({ context }) => context.length === 1);
  if (!Number.isInteger(shots) || shots < 0 || shots > single.length) {
    throw new TooltutorError(`shots must be a whole number from 0 to ${single.length}.`);
  }
  // Examples with other tools, or with no result, would make prompting look worse than it is.
  const lists = [...Map.groupBy(single, ({ tools }) => namesOf(tools)).values()];
  const pool = lists.find(({ length }) => length > single.length / 2 && length >= shots) ?? single;
  const cut = new Set(train.filter((t) => callsOf(t.messages.at(-1)).length).map(({ id }) => id));
  const shown = new Set(pool.filter(({ id }) => !cut.has(id)).map((row) => row.expected));
  const best = pool.filter(({ id, expected }) => !cut.has(id) || !shown.has(expected));
  const chosen = new Set(evenSample(best.length < shots ? pool : best, shots).map(({ id }) => id));
  return train.filter(({ id }) => chosen.has(id));
}

function toolListTurns(tools: ToolSpec[]): Message[] {
  return [
    { role: "user", content: `The tools are now: ${namesOf(tools) || "none"}.` },
    { role: "assistant", content: "OK." },
  ];
}

/** Where the examples have other tools than the row, each list is named, or it would invent tools. */
export function afterExamples({ context, tools }: DecisionRow, examples: Trace[]): Message[] {
  const differ = examples.some((example) => namesOf(example.tools) !== namesOf(tools));
  const before = (list: ToolSpec[]) => differ ? toolListTurns(list) : [];
  const turns = examples.flatMap((
    example,
  ) => [...before(example.tools), ...closed(example.messages)]);
  const own = context[0].role === "system" ? 1 : 0;
  return context.toSpliced(own, 0, ...turns, ...before(tools));
}
