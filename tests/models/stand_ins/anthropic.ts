import { isDeepStrictEqual } from "node:util";
import {
  eventStream,
  failure,
  jsonOf,
  piecesOf,
  scripted,
  serve,
  stopped,
  USAGE,
} from "./server.ts";

const errorBody = (message, type) => ({ type: "error", error: { type, message } });
export const anthropicError = (status, message, type = "invalid_request_error") =>
  failure(status, errorBody(message, type));

const ofType = (message, type) => message?.content.filter((block) => block.type === type) ?? [];

function faultInMessages(messages, thoughts) {
  const ids = messages.flatMap((message) => ofType(message, "tool_use")).map(({ id }) => id);
  if (new Set(ids).size < ids.length) return "tool_use ids must be unique.";
  if (!ids.every((id) => /^[\w-]+$/.test(id ?? ""))) return "A tool_use id is invalid.";
  for (const [index, message] of [...messages, undefined].entries()) {
    const asked = ofType(messages[index - 1], "tool_use").map(({ id }) => id);
    const leading = message?.content.slice(0, asked.length).map((block) => block.tool_use_id) ?? [];
    const answersAll = isDeepStrictEqual(leading.sort(), asked.sort());
    if (!answersAll || ofType(message, "tool_result").length !== asked.length) {
      return "Each tool_use needs one tool_result at the start of the next message.";
    }
    if (!message) return;
    if (!["user", "assistant"].includes(message.role)) return `Unexpected role ${message.role}.`;
    if (asked.length && message.role !== "user") return "Results belong in a user message.";
    if (!message.content.length) return "A message has no content.";
    if (ofType(message, "text").some(({ text }) => !text.trim())) return "A text block is blank.";
    const thought = thoughts.get(ofType(message, "tool_use")[0]?.id);
    if (thought && !isDeepStrictEqual(message.content.slice(0, thought.length), thought)) {
      return "Thinking blocks must be sent back unchanged.";
    }
  }
}

function faultIn(body, thoughts) {
  if (!body.model || !body.max_tokens || !body.messages?.length) return "A field is missing.";
  if ((body.temperature ?? 1) !== 1 || "top_p" in body) return "Sampling can't be set.";
  if ("stop" in body) return "stop: extra inputs are not permitted.";
  if (body.stop_sequences?.some((stop) => !stop.trim())) return "A stop sequence is blank.";
  if (body.tool_choice && !body.tools) return "tool_choice needs tools.";
  for (const { name, input_schema } of body.tools ?? []) {
    if (!/^[\w-]{1,64}$/.test(name) || input_schema?.type !== "object") return "A tool is invalid.";
  }
  const withBlocks = body.messages.map(({ role, content }) => ({
    role,
    content: typeof content === "string" ? [{ type: "text", text: content }] : content,
  }));
  return faultInMessages(withBlocks, thoughts);
}

/** A block as it opens in a stream, and the deltas that fill it. */
function streamed(block) {
  const deltas = (type, field, whole) => piecesOf(whole).map((piece) => ({ type, [field]: piece }));
  if (block.type === "text") {
    return [{ ...block, text: "" }, deltas("text_delta", "text", block.text)];
  }
  if (block.type === "tool_use") {
    return [
      { ...block, input: {} },
      deltas("input_json_delta", "partial_json", jsonOf(block.input)),
    ];
  }
  if (block.type !== "thinking") return [block, []];
  return [{ ...block, thinking: "", signature: "" }, [
    ...deltas("thinking_delta", "thinking", block.thinking),
    { type: "signature_delta", signature: block.signature },
  ]];
}

function eventsOf({ content, stop_reason, stop_details, usage, ...head }) {
  const opening = {
    ...head,
    content: [],
    stop_reason: null,
    usage: { ...usage, output_tokens: 1 },
  };
  return [
    { type: "message_start", message: opening },
    { type: "ping" },
    ...content.map(streamed).flatMap(([content_block, deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    {
      type: "message_delta",
      delta: { stop_reason, stop_details },
      usage: { input_tokens: null, output_tokens: usage.output_tokens },
    },
    { type: "message_stop" },
  ];
}

function stopReason({ refusal, filtered, cutOff, stop, calls }) {
  if (refusal || filtered) return "refusal";
  if (cutOff) return "max_tokens";
  return stop ? "stop_sequence" : calls.length ? "tool_use" : "end_turn";
}

function messageOf(reply, { body, number }, thoughts) {
  const thought = reply.thinking
    ? [
      { type: "thinking", thinking: reply.thinking, signature: `signed-${number}` },
      { type: "redacted_thinking", data: `sealed-${number}` },
    ]
    : [];
  const calls = reply.calls.map(({ name, arguments: input }, index) => (
    { type: "tool_use", id: `toolu_${number}_${index}`, name, input }
  ));
  if (calls.length) thoughts.set(calls[0].id, thought);
  return {
    id: `msg_${number}`,
    type: "message",
    role: "assistant",
    model: body.model,
    content: [...thought, ...reply.text ? [{ type: "text", text: reply.text }] : [], ...calls],
    stop_reason: stopReason(reply),
    stop_details: reply.refusal ? { type: "refusal", explanation: reply.refusal } : null,
    usage: {
      input_tokens: USAGE.inputTokens - 5,
      cache_creation_input_tokens: 2,
      cache_read_input_tokens: 3,
      output_tokens: USAGE.outputTokens,
    },
  };
}

/** A server for `anthropic:` specs, whose replies come from `script` (see server.ts). */
export function serveAnthropic(script, { key = "stand-in-key" } = {}) {
  const thoughts = new Map();
  return serve(async (request) => {
    const { path, headers, body, closing } = request;
    // The API documents the first header, and the pinned client sends the second.
    const given = headers.get("x-api-key") ?? headers.get("authorization")?.replace("Bearer ", "");
    if (given !== key) return anthropicError(401, `Bad key ${given}`, "authentication_error");
    if (path !== "/v1/messages") return anthropicError(404, "Not found", "not_found_error");
    const fault = headers.has("anthropic-version") ? faultIn(body, thoughts) : "No version.";
    const written = fault ? anthropicError(400, fault) : await scripted(script, request);
    if (written instanceof Response) return written;

    const message = messageOf(stopped(written, body.stop_sequences), request, thoughts);
    if (!body.stream) return Response.json(message);
    const event = (data) => `event: ${data.type}\ndata: ${JSON.stringify(data)}\n\n`;
    const error = event(errorBody("Overloaded", "overloaded_error"));
    return eventStream(eventsOf(message).map(event), written, error, closing);
  }, (url) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key }));
}
