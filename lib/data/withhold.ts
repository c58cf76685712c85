import { callsOf, isCorrection, isLearned, type ToolSpec, type Trace } from "../traces/trace.ts";
import { seededFraction } from "./mask.ts";
import { shuffled, topicOf } from "./split.ts";

const REFUSAL = "I can't do that with these tools.";

const nameOf = (tool: ToolSpec) => tool.function.name;

/** The trace's first question, with other tools in place of those that it called. */
function refusalFor(trace: Trace, ofTopic: ToolSpec[], seed: number): Trace | undefined {
  const firstReply = trace.messages.findIndex(({ role }) => role === "assistant");
  const opening = trace.messages[firstReply];
  if (isCorrection(trace) || !isLearned(opening) || !callsOf(opening).length) return;
  const called = new Set(trace.messages.flatMap(callsOf).map((call) => call.function.name));
  const others = ofTopic.filter((tool) => !called.has(nameOf(tool)));
  if (!others.length) return;
  return {
    id: `${trace.id}/withheld`,
    // As many tools as before, or the model could learn to decline by counting them.
    tools: shuffled(others, nameOf, ["withhold", seed, trace.id]).slice(0, trace.tools.length),
    messages: [...trace.messages.slice(0, firstReply), { role: "assistant", content: REFUSAL }],
    metadata: { ...trace.metadata, kind: "withheld" },
  };
}

/**
 * For a share of the traces that open with a call, adds a copy that lacks the right tool and
 * declines. Both ask the same question, so the model must read the tool list to tell them apart.
 */
export function withholdTools(traces: Trace[], share: number, seed: number): Trace[] {
  if (!share) return traces;
  const refusals = [...Map.groupBy(traces, topicOf).values()].flatMap((group) => {
    const named = new Map(group.flatMap(({ tools }) => tools.map((tool) => [nameOf(tool), tool])));
    const ofTopic = [...named.values()];
    return group.filter(({ id }) => seededFraction(["withhold", seed, id]) < share)
      .flatMap((trace) => refusalFor(trace, ofTopic, seed) ?? []);
  });
  return [...traces, ...refusals];
}
