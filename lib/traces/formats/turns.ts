/** Reads one turn of any format. Data sets mix the formats, so one reader handles them all. */
import { isRecord } from "../../base/json.ts";
import { asWritten } from "../changed_values.ts";
import { type Raw, withoutNulls } from "../row.ts";
import type { Message } from "../trace.ts";
import { readBlocks, resultText, textOfBlocks, THINKING_DROPPED } from "./blocks.ts";
import type { TraceBuilder } from "./builder.ts";
import { readPrompt, readReply, readTaggedResults, withoutThinking } from "./text_calls.ts";
import { weightOf } from "./weight.ts";

type Role = Message["role"] | "call";

const SPELLINGS: Record<Role, string> = {
  system: "system developer",
  user: "user human",
  assistant: "assistant gpt model chatgpt bot ai",
  call: "function_call tool_call tool_calls",
  tool: "tool function observation ipython function_response tool_response tool_result " +
    "function_call_output",
};
const ROLES = new Map(
  Object.entries(SPELLINGS).flatMap(([role, names]) =>
    names.split(" ").map((name) => [name, role as Role])
  ),
);

/**
 * Anthropic allows user text in the turn that holds results. In a trace the assistant must reply
 * next, so the text moves to the previous user turn.
 */
function moveToQuestion(text: string, builder: TraceBuilder): void {
  const question = builder.messages.findLast(({ role }) => role === "user");
  if (!question) return;
  question.content += `\n\n${text}`;
  builder.log.note("What the user says beside a result is moved to their turn before it");
}

function readUser(
  content: string | unknown[],
  builder: TraceBuilder,
  inText: boolean,
): void {
  if (typeof content === "string") {
    if (inText && /^\s*<tool_response>/.test(content)) readTaggedResults(content, builder);
    else builder.messages.push({ role: "user", content });
  } else if (content.some((block) => Object(block).type === "tool_result")) {
    readBlocks(content, builder, (text) => moveToQuestion(text, builder));
  } else readUser(textOfBlocks(content, builder), builder, inText);
}

function readAssistant(
  turn: Raw,
  content: string | unknown[],
  builder: TraceBuilder,
  inText: boolean,
): void {
  if (turn.reasoning_content || turn.reasoning || turn.thinking) builder.log.note(THINKING_DROPPED);
  const start = builder.messages.length;
  const addText = (text: string) => inText ? readReply(text, builder) : builder.addReply(text);
  const calls = [turn.tool_calls, turn.tool_call, turn.function_call].flatMap((c) =>
    builder.calls(c)
  );
  if (typeof content !== "string") {
    readBlocks(content, builder, (text) => {
      const last = builder.messages.length > start ? builder.messages.at(-1) : undefined;
      if (last?.role !== "assistant") return addText(text);
      last.content = text;
      builder.log.note("Text after a call is moved before it");
    });
    if (calls.length) builder.addReply("", calls);
  } else if (calls.length) {
    builder.addReply(inText ? withoutThinking(content, builder) : content, calls);
  } else addText(content);
}

function readByRole(turn: Raw, builder: TraceBuilder, inText: boolean): void {
  const speaker = turn.role ?? turn.from ?? turn.type;
  if (speaker === "reasoning") return builder.log.note(THINKING_DROPPED);
  const role = typeof speaker === "string" &&
    ROLES.get(speaker.trim().toLowerCase().replace(/[ -]/g, "_"));
  const content = turn.content ?? turn.value ?? turn.text ?? turn.output ?? turn.refusal ?? "";
  if (!role) {
    const name = JSON.stringify(speaker ?? "");
    return builder.fault(`the role ${name} is unknown; use system, user, assistant or tool`);
  }
  if (role === "tool") {
    const text = resultText(content, builder);
    if (inText && readTaggedResults(text, builder)) return;
    return builder.addResult(text, turn.name, turn.tool_call_id ?? turn.call_id);
  }
  if (role === "call") {
    const text = typeof content === "string" ? withoutThinking(content, builder) : undefined;
    if (text && /^\s*<tool_call>/.test(text)) return readReply(text, builder);
    return builder.addReply("", builder.calls((text ?? content) || turn));
  }
  if (typeof content !== "string" && !Array.isArray(content)) {
    return builder.fault("its content is neither text nor a list of parts; write it as text");
  }
  if (role === "user") return readUser(content, builder, inText);
  if (role === "assistant") return readAssistant(turn, content, builder, inText);
  const text = typeof content === "string" ? content : textOfBlocks(content, builder);
  builder.messages.push({ role, content: inText ? readPrompt(text, builder) : text });
}

/** `inText` says that this format writes tools, calls and results into the text. */
export function readTurn(written: unknown, builder: TraceBuilder, inText: boolean): void {
  if (!isRecord(written)) return builder.fault("this turn is not an object; write it as one");
  const start = builder.messages.length;
  readByRole(withoutNulls(asWritten(written)), builder, inText);
  // One turn may become several replies, and its weight holds for them all.
  for (const message of builder.messages.slice(start)) {
    if (message.role === "assistant") Object.assign(message, weightOf(written, builder.log));
  }
}
