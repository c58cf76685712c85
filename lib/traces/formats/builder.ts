import { messageOf } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { asWritten } from "../changed_values.ts";
import { parseLiteral } from "../literal.ts";
import { type Raw, withoutNulls } from "../row.ts";
import type { Message, ToolCall } from "../trace.ts";
import type { RowLog } from "./log.ts";
import { toolName } from "./tools.ts";

const ARGUMENT_KEYS = ["arguments", "parameters", "input", "args", "tool_args", "tool_input"];
/** What a call may have beside its arguments. */
const CALL_FIELD =
  /^(type|index|status|state|step|tool|function|(tool_?)?name|(call_?|toolCall|toolUse)?id)$/i;

/** The keys of a call that has no `arguments`, any of which may hold them. */
export function strayKeys(call: Raw): string[] {
  const inner = isRecord(call.function) ? call.function : call;
  if (inner.arguments != null) return [];
  return Object.keys(withoutNulls({ ...call, ...inner })).filter((key) => !CALL_FIELD.test(key));
}

/** Collects the messages of a conversation in another format, as its turns are read. */
export class TraceBuilder {
  messages: Message[] = [];
  /** Tools that the prompt listed, as it wrote them. */
  promptTools?: unknown[];
  /** Tools that the provider runs, which a request need not declare. */
  readonly providerTools = new Set<string>();
  /** Calls that had their tool's name among the arguments. */
  readonly misnamed = new Set<ToolCall>();
  /** The turn being read, such as "conversations[2]". */
  at = "";

  constructor(readonly log: RowLog) {}

  fault(text: string): undefined {
    return this.log.fault(`${this.at}: ${text}`);
  }

  badCall(cause: string): ToolCall[] {
    return this.fault(`bad call: ${cause}; mend it or drop the row`) ?? [];
  }

  /** Reads a call or a list of calls, as values or as text, under any of the usual keys. */
  calls(written: unknown): ToolCall[] {
    try {
      const value = typeof written === "string" ? parseLiteral(written.trim() || "[]") : written;
      return [value ?? []].flat().flatMap((call) => this.#call(call));
    } catch (error) {
      return this.badCall(`it is not JSON (${messageOf(error)})`);
    }
  }

  #call(written: unknown): ToolCall[] {
    const value = typeof written === "string" ? parseLiteral(written) : written;
    if (!isRecord(value)) return this.badCall("it is not an object");
    const { toolName: named, toolCallId, toolUseId, callId } = value;
    const inner = withoutNulls(
      isRecord(value.function) ? value.function : { tool: named, ...value },
    );
    const key = ARGUMENT_KEYS.find((key) => key in inner);
    const [stray] = key ? [] : strayKeys(value);
    if (stray) return this.badCall(`it has "${stray}", which is not read, and no "arguments"`);
    const given = key ? inner[key] : {};
    let parsed = typeof given === "string" ? parseLiteral(given.trim() || "{}") : given;
    if (typeof parsed === "string") parsed = parseLiteral(parsed); // encoded twice
    if (!isRecord(parsed)) return this.badCall("its arguments are not an object");
    this.log.noteChanges(parsed);
    const stated = inner.name ?? inner.tool ?? inner.tool_name;
    const { name: inside, ...rest } = asWritten(parsed);
    const name = stated ?? inside;
    if (typeof name !== "string") return this.badCall("it names no tool");
    const id = value.call_id ?? callId ?? toolCallId ?? toolUseId ?? value.id;
    const call: ToolCall = {
      id: typeof id === "string" || typeof id === "number" ? String(id) : undefined,
      type: "function",
      function: { name: toolName(name, this.log), arguments: stated ? asWritten(parsed) : rest },
    };
    if (!stated) {
      this.log.note("A call's name is taken from among its arguments");
      this.misnamed.add(call);
    }
    return [call];
  }

  addReply(content: string, calls: ToolCall[] = []): void {
    this.messages.push({
      role: "assistant",
      content,
      ...calls.length ? { tool_calls: calls } : {},
    });
  }

  addResult(content: string, name?: unknown, id?: unknown): void {
    this.messages.push({
      role: "tool",
      content,
      ...typeof name === "string" && name ? { name: toolName(name, this.log) } : {},
      ...typeof id === "string" || typeof id === "number" ? { tool_call_id: String(id) } : {},
    });
  }
}
