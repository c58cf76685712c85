/** Reads one turn of any format. Data sets mix the formats, so one reader handles them all. */
import { isRecord } from "../../base/json.ts";
import { asWritten } from "../changed_values.ts";
import type { Raw } from "../row.ts";
import { callsOf, type ToolCall } from "../trace.ts";
import { readBlocks, resultText, textOfBlocks, THINKING_DROPPED } from "./blocks.ts";
import type { TraceBuilder } from "./builder.ts";
import { TAGGED_CALL, withoutMarkup } from "./markup.ts";
import { asBlocks, isResultPart } from "./parts.ts";
import { readPrompt, readReply, readTaggedResults } from "./text_calls.ts";
import {
  CALL_KEYS,
  contentOf,
  cutOffReason,
  flatTurn,
  roleOf,
  speakerOf,
  unreadKey,
} from "./turn_keys.ts";
import { weightOf } from "./weight.ts";

const isResult = (block: unknown) => Object(block).type === "tool_result";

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
    const mayBeResult = inText || callsOf(builder.messages.at(-1)).length > 0;
    if (mayBeResult && /^\s*<tool_response>/.test(content)) readTaggedResults(content, builder);
    else builder.messages.push({ role: "user", content });
  } else if (content.some(isResult)) {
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
  const calls = CALL_KEYS.flatMap((key) => builder.calls(turn[key]));
  const addText = (text: string) => {
    const last = builder.messages.length > start ? builder.messages.at(-1) : undefined;
    const followsCall = last?.role === "assistant";
    const isTagged = TAGGED_CALL.test(text);
    if (!calls.length && !followsCall && (inText || isTagged)) return readReply(text, builder);
    const prose = withoutMarkup(text, builder);
    if (TAGGED_CALL.test(prose)) builder.fault("it has calls in its text and beside it; keep one");
    if (!followsCall) return builder.addReply(prose);
    last.content = prose;
    builder.log.note("Text after a call is moved before it");
  };
  if (typeof content !== "string") readBlocks(content, builder, addText);
  else if (content || !calls.length) addText(content);
  // LangChain repeats the parts' calls in `tool_calls`, where a streamed one has its arguments.
  const inParts = builder.messages.slice(start).flatMap(callsOf);
  const byId = new Map(inParts.map((call) => [call.id, call]));
  const others: ToolCall[] = [];
  for (const call of calls) {
    const twin = call.id && byId.get(call.id);
    if (twin) twin.function = call.function;
    else others.push(call);
  }
  if (others.length) builder.addReply("", others);
}

function readTool(turn: Raw, content: unknown, builder: TraceBuilder, inText: boolean): void {
  // A tool's own result may be any list, so only parts that are known as such are rewritten.
  const isParts = Array.isArray(content) && (turn.parts || content.some(isResultPart));
  const blocks = isParts ? asBlocks(content, builder) : undefined;
  if (blocks?.some(isResult)) {
    return readBlocks(blocks, builder, (text) => moveToQuestion(text, builder));
  }
  const text = blocks ? textOfBlocks(blocks, builder, true) : resultText(content, builder);
  if ((blocks && !text) || (inText && readTaggedResults(text, builder))) return;
  builder.addResult(
    text,
    turn.name,
    turn.tool_call_id ?? turn.call_id ?? turn.callId ?? turn.toolCallId,
  );
}

function readByRole(turn: Raw, builder: TraceBuilder, inText: boolean): void {
  if (speakerOf(turn) === "reasoning") return builder.log.note(THINKING_DROPPED);
  const role = roleOf(turn);
  const written = contentOf(turn);
  if (!role) {
    const name = JSON.stringify(speakerOf(turn) ?? "");
    return builder.fault(`the role ${name} is unknown; use system, user, assistant or tool`);
  }
  if (role === "call") {
    const text = typeof written === "string" ? withoutMarkup(written, builder) : undefined;
    if (text && /^\s*<tool_call>/.test(text)) return readReply(text, builder);
    return builder.addReply("", builder.calls((text ?? written) || turn));
  }
  if (role === "tool") {
    // OpenAI's Agents SDK writes a result as a single part.
    const isPart = turn.type === "function_call_result" && isRecord(written);
    return readTool(turn, isPart ? [written] : written, builder, inText);
  }
  if (typeof written !== "string" && !Array.isArray(written)) {
    return builder.fault("its content is neither text nor a list of parts; write it as text");
  }
  const content = typeof written === "string" ? written : asBlocks(written, builder);
  if (role === "assistant") return readAssistant(turn, content, builder, inText);
  if (CALL_KEYS.some((key) => builder.calls(turn[key]).length)) {
    return builder.fault("only the assistant can call a tool; change this turn's role");
  }
  if (role === "user") return readUser(content, builder, inText);
  const text = typeof content === "string" ? content : textOfBlocks(content, builder);
  builder.messages.push({ role, content: inText ? readPrompt(text, builder) : text });
}

/** `inText` says that this format writes tools, calls and results into the text. */
export function readTurn(written: unknown, builder: TraceBuilder, inText: boolean): void {
  if (!isRecord(written)) return builder.fault("this turn is not an object; write it as one");
  const turn = flatTurn(asWritten(written));
  const unread = unreadKey(turn);
  if (unread) {
    builder.fault(`"${unread}" is not read; put calls in "tool_calls" and results in tool turns`);
  }
  const start = builder.messages.length;
  readByRole(turn, builder, inText);
  // One turn may become several replies, and its weight holds for them all.
  const replies = builder.messages.slice(start).filter(({ role }) => role === "assistant");
  if (!replies.length) return;
  const weight = weightOf(turn, builder.log);
  for (const reply of replies) Object.assign(reply, weight);
  const reason = weight.weight !== 0 && cutOffReason(turn);
  if (reason) builder.fault(`the reply was cut off (${reason}); finish it or drop the row`);
}
