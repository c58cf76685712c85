/** Corrected replies, kept as traces that training always uses. */
import { existsSync } from "node:fs";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import { readText, withLock, writeText } from "../base/files.ts";
import { parseBounded } from "../base/json.ts";
import type { Project } from "../config/project.ts";
import { traceFaults } from "../traces/check.ts";
import { MAX_FILE_BYTES, MAX_ROW_LENGTH } from "../traces/row.ts";
import { callsOf, lastDecision, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";
import { invalid } from "./errors.ts";
import { forTemplate, messagesSchema } from "./messages.ts";

const CORRECTIONS_FILE = "data/corrections.jsonl";

export const correctionSchema = z.object({
  /** The model that was corrected. */
  model: z.string().max(1000),
  /** The conversation, ending with the reply as it should have been. */
  messages: messagesSchema.min(2),
});

/** Call ids are random, and a template that prints them would train the model on noise. */
function withoutIds(message: Message): Message {
  const { role, content } = message;
  if (role === "tool") return { role, content, name: message.name };
  const tool_calls = callsOf(message).map(({ id: _, ...call }) => call);
  return tool_calls.length ? { role: "assistant", content, tool_calls } : { role, content };
}

function rowOf({ model, messages }: z.output<typeof correctionSchema>, tools: ToolSpec[]) {
  const trace: Trace = {
    id: "",
    messages: [...forTemplate(messages.slice(0, -1)), messages.at(-1)!].map(withoutIds),
    tools,
    metadata: { kind: "correction", always_train: true, corrected_model: model },
  };
  trace.id = `correction-${digest(lastDecision(trace).context)}`;
  const [faults, line] = [traceFaults(trace), JSON.stringify(trace)];
  // One row that the trace reader refuses would stop training on the whole file.
  if (line.length > MAX_ROW_LENGTH) faults.push(`it is over ${MAX_ROW_LENGTH} characters`);
  try {
    parseBounded(line);
  } catch (error) {
    faults.push(messageOf(error));
  }
  if (faults.length) throw invalid("messages", `This can't be trained on: ${faults.join("; ")}.`);
  return { id: trace.id, line };
}

/** A second correction at the same point of a conversation takes the place of the first. */
export async function saveCorrection(
  project: Project,
  correction: z.output<typeof correctionSchema>,
  tools: ToolSpec[],
): Promise<object> {
  const { id, line } = rowOf(correction, tools);
  const path = project.path(CORRECTIONS_FILE);
  const { traces, more_traces } = project.config.data;
  const in_training = [traces, ...more_traces ?? []].some((file) => project.path(file) === path);
  return await withLock(project.output(".corrections.lock"), async () => {
    const text = existsSync(path) ? await readText(path, MAX_FILE_BYTES) : "";
    // Lines stay as they are written, since the user may have edited them.
    const lines = text.split(/\r\n?|\n/).filter((old) => old.trim());
    const kept = lines.filter((old) => !old.includes(JSON.stringify(id)));
    await writeText(path, [...kept, line, ""].join("\n"));
    const replaced = kept.length < lines.length;
    return { id, file: CORRECTIONS_FILE, traces: kept.length + 1, replaced, in_training };
  });
}
