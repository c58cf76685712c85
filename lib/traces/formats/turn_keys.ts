/** Where each format keeps a turn's speaker, content and calls. */
import { isRecord } from "../../base/json.ts";
import { type Raw, recordsIn, withoutNulls } from "../row.ts";
import type { Message } from "../trace.ts";

type Role = Message["role"] | "call";

const SPELLINGS: Record<Role, string> = {
  system: "system developer",
  user: "user human",
  assistant: "assistant gpt model chatgpt bot ai",
  call: "function_call tool_call tool_calls",
  tool: "tool function observation ipython function_response tool_response tool_result " +
    "function_call_output function_call_result",
};
const ROLES = new Map(
  Object.entries(SPELLINGS).flatMap(([role, names]) =>
    names.split(" ").map((name) => [name, role as Role])
  ),
);

export const CALL_KEYS = ["tool_calls", "toolCalls", "tool_call", "function_call"];
/** The last holds the pieces in which LangChain streamed `tool_calls`. */
const KNOWN_KEYS = [...CALL_KEYS, "toolInvocations", "tool_call_chunks"];

export const speakerOf = (turn: Raw): unknown => turn.role ?? turn.from ?? turn.type;

export function roleOf(turn: Raw): Role | undefined {
  const speaker = speakerOf(turn);
  if (typeof speaker !== "string") return;
  const name = speaker.trim().replace(/Message(Chunk)?$/, ""); // LangChain's classes
  return ROLES.get(name.toLowerCase().replace(/[ -]/g, "_"));
}

/** A turn with its fields at the top. LangChain nests them, and may have each call twice. */
export function flatTurn(written: Raw): Raw {
  const { data, kwargs, lc, id } = written;
  const nested = lc ? kwargs : "content" in written ? undefined : data;
  const type = lc && Array.isArray(id) ? id.at(-1) : written.type;
  const turn = withoutNulls(isRecord(nested) ? { ...written, ...nested, type } : written);
  const { tool_calls, function_call, ...extra } = Object(turn.additional_kwargs);
  const { finish_reason, stop_reason } = Object(turn.response_metadata);
  const calls = recordsIn(turn.tool_calls).length ? undefined : tool_calls ?? function_call;
  const flat = { finish_reason, stop_reason, ...extra, ...turn };
  return withoutNulls(calls ? { ...flat, tool_calls: calls } : flat);
}

export function isTurn(value: unknown): boolean {
  if (!isRecord(value)) return false;
  const turn = flatTurn(value);
  const name = turn.role ?? turn.from;
  if (typeof name === "string") return name !== "";
  return roleOf(turn) !== undefined && ["content", "call_id", "callId"].some((key) => key in turn);
}

/** A key that seems to hold calls or results, and that no reader knows. */
export function unreadKey(turn: Raw): string | undefined {
  return Object.keys(turn).find((key) =>
    /(tool|function).?(call|use|invoc|result|respon|output)|^calls$/i.test(key) &&
    !KNOWN_KEYS.includes(key) && !/signature/.test(key) &&
    /^"?[[{][^\]}]/.test(JSON.stringify(turn[key]))
  );
}

/** Text or parts. The AI SDK 4 keeps calls and attachments beside them, and may repeat them. */
export function contentOf(turn: Raw): unknown {
  const content = turn.content ?? turn.value ?? turn.text ?? turn.output ?? turn.refusal ?? "";
  const parts = [turn.parts ?? []].flat();
  const inParts = new Set(recordsIn(parts).map((part) => Object(part.toolInvocation).toolCallId));
  const beside = [
    ...recordsIn(turn.experimental_attachments).map(() => ({ type: "file" })),
    ...[turn.toolInvocations ?? []].flat().filter((call) => {
      const id = Object(call).toolCallId;
      return !id || !inParts.has(id);
    }).map((toolInvocation) => ({ type: "tool-invocation", toolInvocation })),
  ];
  if (!parts.length && !beside.length) return content;
  const isRepeated = recordsIn(parts).some((part) => part.type === "text");
  return [...beside, ...parts, ...isRepeated || !content ? [] : [content].flat()];
}

/** Why the model stopped before its reply was whole, if the log says that it did. */
export function cutOffReason(turn: Raw): string | undefined {
  const cut =
    /^(length|max_.*tokens|content.filter.*|safety|recitation|malformed.*|error|failed|incomplete|in_progress|cancelled)$/i;
  return [turn.finish_reason, turn.finishReason, turn.stop_reason, turn.stopReason, turn.status]
    .find((reason): reason is string => typeof reason === "string" && cut.test(reason));
}
