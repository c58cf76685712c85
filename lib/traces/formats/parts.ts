/** Rewrites each format's parts as Anthropic's blocks, so that blocks.ts reads them all. */
import { isRecord } from "../../base/json.ts";
import { type Raw, withoutNulls } from "../row.ts";
import { CITATIONS_DROPPED, resultText, textOfBlocks } from "./blocks.ts";
import type { TraceBuilder } from "./builder.ts";

type Rewrite = (part: Raw, builder: TraceBuilder) => unknown;

const text = (text: unknown) => ({ type: "text", text });
const call = (part: Raw) => ({
  ...part,
  type: part.providerExecuted ? "server_tool_use" : "tool_use",
});
const result = (id: unknown, name: unknown, content: unknown, is_error = false) => (
  { type: "tool_result", tool_use_id: id, name, content, is_error }
);
const media = (mime: unknown) => ({
  type: `${typeof mime === "string" && mime}`.match(/^(image|audio|video)/)?.[0] ?? "file",
});
const geminiMedia: Rewrite = (data) => media(data.mimeType ?? data.mime_type);
const partsText = (parts: unknown, builder: TraceBuilder) =>
  textOfBlocks(asBlocks([parts ?? []].flat(), builder), builder, true);

/** Gemini's and Bedrock's parts have no type. Each has one of these keys, and its value is given. */
const BY_KEY: Record<string, Rewrite> = {
  functionCall: call,
  functionResponse: ({ id, name, response }) => result(id, name, response),
  inlineData: geminiMedia,
  fileData: geminiMedia,
  toolUse: call,
  toolResult: ({ toolUseId, content, status }, builder) =>
    result(toolUseId, undefined, partsText(content, builder), status === "error"),
  image: () => media("image"),
  audio: () => media("audio"),
  video: () => media("video"),
  document: () => ({ type: "document" }),
  reasoningContent: () => ({ type: "thinking" }),
  guardContent: (content) => text(Object(content.text).text),
  cachePoint: () => text(""),
};

/** The AI SDK 4 has a bare `result`. Later ones have an `output` that says what it holds. */
function sdkResult(part: Raw, builder: TraceBuilder): Raw {
  const { type, value } = Object(part.output);
  const isTyped = /^((error-)?(text|json)|content)$/.test(typeof type === "string" ? type : "");
  const content = type === "content"
    ? partsText(value, builder)
    : (isTyped ? value : part.output) ?? part.result;
  const failed = Boolean(part.isError) || (isTyped && type.startsWith("error"));
  return result(part.toolCallId, part.toolName, content, failed);
}

const BY_TYPE: Record<string, Rewrite> = {
  // OpenTelemetry's, LangChain's and LLaMA-Factory's
  "text": (part) => ({ ...part, text: part.text ?? part.content ?? part.value }),
  "tool_call": (part) => "value" in part ? part : call(part),
  "tool_call_response": (part) => result(part.id, part.name, part.response ?? part.result),
  "blob": (part) => media(part.modality),
  "uri": (part) => media(part.modality),
  // The AI SDK's
  "tool-call": call,
  "tool-result": sdkResult,
  "media": (part) => media(part.mediaType),
  "step-start": () => text(""),
};

function asBlock(written: unknown, builder: TraceBuilder): unknown {
  if (!isRecord(written)) return written;
  const part = withoutNulls(written); // Python's clients write every field that a part could have
  const { type } = part;
  if (typeof type === "string") {
    if (Object.hasOwn(BY_TYPE, type)) return BY_TYPE[type](part, builder);
    if (/^source(-|$)/.test(type)) return builder.log.note(CITATIONS_DROPPED) ?? "";
    return written;
  }
  if (part.thought) return { type: "thinking" };
  if ("json" in part) return text(resultText(part.json, builder));
  for (const [key, value] of Object.entries(part)) {
    const name = key.replace(/_(\w)/g, (_, letter) => letter.toUpperCase());
    if (Object.hasOwn(BY_KEY, name) && isRecord(value)) return BY_KEY[name](value, builder);
  }
  return written;
}

export function isResultPart(part: unknown): boolean {
  const { type, toolResult, functionResponse } = Object(part);
  const types = ["tool_result", "tool-result", "tool_call_response", "tool-approval-response"];
  return types.includes(type) || Boolean(toolResult ?? functionResponse);
}

/** A part of the AI SDK's UIMessage that holds a call and, once it has run, its result. */
function invocationIn(part: unknown): Raw | undefined {
  const { type, state, toolInvocation } = Object(part);
  if (type === "tool-invocation") return Object(toolInvocation);
  if (typeof type !== "string" || !state || !/^(tool-|dynamic-tool$)/.test(type)) return;
  return { toolName: type.replace(/^tool-/, ""), ...part as Raw };
}

const ANSWERED = ["result", "output-available", "output-error"];
const UNANSWERED = ["call", "input-available", "approval-requested", "approval-responded"];

/** The results that parts hold beside their calls come after all the calls of that step. */
export function asBlocks(parts: unknown[], builder: TraceBuilder): unknown[] {
  const blocks: unknown[] = [];
  const results: Raw[] = [];
  let lastStep: unknown;
  for (const part of parts) {
    const invocation = invocationIn(part);
    if (!invocation || invocation.step !== lastStep) blocks.push(...results.splice(0));
    if (!invocation) {
      blocks.push(asBlock(part, builder));
      continue;
    }
    const { toolCallId: id, toolName: name, step, output, errorText, rawInput } = invocation;
    const state = invocation.state ?? ("result" in invocation ? "result" : "call");
    lastStep = step;
    blocks.push(call({ ...invocation, input: invocation.input ?? rawInput }));
    if (ANSWERED.includes(state as string)) {
      results.push(result(id, name, errorText ?? output ?? invocation.result, Boolean(errorText)));
    } else if (!UNANSWERED.includes(state as string)) {
      builder.fault(`a call is in the state ${JSON.stringify(state)}; finish it or drop the row`);
    }
  }
  return [...blocks, ...results];
}
