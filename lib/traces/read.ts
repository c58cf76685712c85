import { messageOf } from "../config/errors.ts";
import { traceFaults } from "./check.ts";
import { isRecord, issuesOf, parseBounded, readRows } from "./jsonl.ts";
import { type ToolSpec, type Trace, traceSchema } from "./trace.ts";

type Raw = Record<string, unknown>;

function withoutNulls(raw: Raw): Raw {
  return Object.fromEntries(Object.entries(raw).filter(([, value]) => value !== null));
}

/** OpenAI sends arguments as a JSON string. A template would quote it, and the model learn that. */
function normalCall(call: unknown, fault: (text: string) => void): unknown {
  if (!isRecord(call)) return call;
  const inner = isRecord(call.function) ? call.function : call;
  let parsed: unknown = inner.arguments ?? {};
  try {
    if (typeof parsed === "string") parsed = parseBounded(parsed);
  } catch (error) {
    fault(`bad call: its arguments are not JSON (${messageOf(error)}); mend them or drop the row`);
  }
  return { id: call.id ?? undefined, function: { name: inner.name, arguments: parsed } };
}

/** Templates silently skip tool-trainer's singular `tool_call` and garble its object results. */
function normalMessage(raw: unknown, fault: (text: string) => void): unknown {
  if (!isRecord(raw)) return raw;
  const { tool_call, tool_calls, ...message } = withoutNulls(raw);
  if (typeof message.role === "string") message.role = message.role.toLowerCase();
  if (message.role === "tool" && typeof message.content !== "string") {
    message.content = JSON.stringify(message.content);
  }
  if (message.function_call) fault('"function_call" is not read; write it as "tool_calls"');
  const calls = [tool_calls ?? [], tool_call ?? []].flat();
  if (calls.length && message.role !== "assistant") fault("only the assistant can call a tool");
  if (calls.length) message.tool_calls = calls.map((call) => normalCall(call, fault));
  return message;
}

/**
 * Reads and checks a JSON Lines file of traces. A row without `tools` gets the list given here.
 * It throws with every fault in the file, by line.
 */
export function readTraces(path: string, tools: ToolSpec[] = []): Promise<Trace[]> {
  return readRows(path, (raw, faults, line) => {
    const row: Raw = { id: `line-${line}`, tools, ...withoutNulls(raw) };
    // Beside messages, "text" is only another tool's rendering of them.
    if (row.messages !== undefined) delete row.text;
    else if (row.text !== undefined) Object.assign(row, { messages: [], tools: [] });
    if (Array.isArray(row.messages)) {
      row.messages = row.messages.map((message, index) =>
        normalMessage(message, (text) => faults.push(`messages[${index}]: ${text}`))
      );
    }
    if (faults.length) return;
    const { data, error } = traceSchema.safeParse(row);
    for (const fault of data ? traceFaults(data) : issuesOf(error)) faults.push(fault);
    return data;
  });
}
