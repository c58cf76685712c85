/** Decides whether a student's reply is a mistake, or just different wording from the trace's. */
import { argumentMistakes, type CallSetting, sameBuiltInResult } from "../eval/arguments.ts";
import { choseWrongly, MALFORMED, outcomeOf } from "../eval/decision.ts";
import type { Reply } from "../models/model.ts";
import { ANSWER, callsOf, type Message, type ToolCall } from "../traces/trace.ts";

export const MISTAKE_KINDS = [
  "needless_call",
  "missed_call",
  "wrong_tool",
  "malformed_call",
  "wrong_arguments",
] as const;
export type MistakeKind = typeof MISTAKE_KINDS[number];

export interface Mistake {
  kind: MistakeKind;
  detail: string;
}

const nameOf = (call: ToolCall) => call.function.name;
const namesOf = (calls: ToolCall[]) => [...new Set(calls.map(nameOf))].sort().join(", ");

/** What is wrong with `reply`, where the trace has `wanted`. Prose is not judged. */
export async function mistakeIn(
  reply: Reply,
  wanted: Message,
  setting: CallSetting,
): Promise<Mistake | undefined> {
  const [given, right] = [reply.calls, callsOf(wanted)];
  const expected = right.length ? nameOf(right[0]) : ANSWER;
  const row = { ...setting, id: "", today: undefined, expected };
  const first = outcomeOf({ ...reply, finish: "end" }, row);
  if (!right.length) {
    const detail = `it called ${namesOf(given) || "a tool"}`;
    return choseWrongly(first, expected) ? { kind: "needless_call", detail } : undefined;
  }
  if (first.decision === MALFORMED) return { kind: "malformed_call", detail: first.fault! };
  if (!given.length) return { kind: "missed_call", detail: `it did not call ${namesOf(right)}` };
  // One of several parallel calls is no mistake: the others may follow its result.
  for (const call of given) {
    const name = nameOf(call);
    const sameTool = right.filter((other) => nameOf(other) === name);
    if (!sameTool.length) {
      return { kind: "wrong_tool", detail: `it called ${name}, not ${namesOf(right)}` };
    }
    const fits = await Promise.all(
      sameTool.map(async (other) =>
        !argumentMistakes(call, other, setting).length ||
        await sameBuiltInResult(call, other, setting)
      ),
    );
    const detail = `its arguments for ${name} are not the trace's`;
    if (!fits.includes(true)) return { kind: "wrong_arguments", detail };
  }
}
