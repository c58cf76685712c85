import { modelFault, openAIError, unsupported } from "./openai_models.ts";
import { answerAsResponses } from "./openai_responses.ts";
import { eventStream, jsonOf, piecesOf, scripted, serve, stopped, USAGE } from "./server.ts";

export { openAIError };

function faultInMessages(messages) {
  let open = [];
  for (const { role, tool_calls: calls, tool_call_id: id } of messages) {
    if (role === "tool") {
      if (!open.includes(id)) return "A tool message must answer a call just before it.";
      open = open.filter((other) => other !== id);
      continue;
    }
    if (open.length) break;
    if (calls?.length === 0) return "tool_calls is an empty array.";
    for (const { id, function: { name, arguments: json } } of calls ?? []) {
      if (!id || id.length > 40 || open.includes(id)) return "A call has a bad id.";
      if (typeof json !== "string" || !/^[\w-]{1,64}$/.test(name)) return "A call is invalid.";
      open.push(id);
    }
  }
  if (open.length) return "Each call must be followed by a tool message.";
}

function faultIn(body) {
  if (body.stop?.length > 4) return "stop has more than 4 strings.";
  if (body.stream_options && !body.stream) return "stream_options needs stream.";
  if (body.tools?.length === 0) return "tools is an empty array.";
  if (body.tool_choice && !body.tools) return "tool_choice needs tools.";
  if (body.tools?.some((tool) => !/^[\w-]{1,64}$/.test(tool.function.name))) {
    return "A tool's name is invalid.";
  }
  return faultInMessages(body.messages ?? []);
}

function rejection(body, { refuses = [] }) {
  const fault = faultIn(body);
  if (fault) return openAIError(400, fault);
  const refused = modelFault(body, "chat");
  if (refused) return refused;
  const param = refuses.find((name) => name in body);
  if (param) {
    return unsupported(param, param === "max_tokens" ? " Use 'max_completion_tokens'." : "");
  }
  if (refuses.includes("tools with reasoning") && body.tools && body.reasoning_effort !== "none") {
    const advice = "Use /v1/responses, or set reasoning_effort to 'none'.";
    return openAIError(400, `Function tools with reasoning_effort are not supported. ${advice}`);
  }
}

/** The parallel calls' arguments take turns, as only their index ties them together. */
function deltasOf({ text, refusal }, calls) {
  const fragments = calls.flatMap((call, index) =>
    piecesOf(call.function.arguments).map((piece, turn) => ({ index, piece, turn }))
  ).sort((a, b) => a.turn - b.turn);
  return [
    { role: "assistant", content: "" },
    ...piecesOf(text).map((content) => ({ content })),
    ...piecesOf(refusal ?? "").map((refusal) => ({ refusal })),
    ...calls.map((call, index) => ({
      tool_calls: [{ ...call, index, function: { name: call.function.name, arguments: "" } }],
    })),
    ...fragments.map(({ index, piece }) => ({
      tool_calls: [{ index, function: { arguments: piece } }],
    })),
  ];
}

/** Answers a POST to …/chat/completions or …/completions. */
export async function answerAsOpenAI(request, script, quirks) {
  const { body, path, number, closing } = request;
  const isChat = path.endsWith("/chat/completions");
  if (!isChat && quirks.chatOnly) {
    return openAIError(404, "This is a chat model. Did you mean v1/chat/completions?");
  }
  const written = rejection(body, quirks) ?? await scripted(script, request);
  if (written instanceof Response) return written;

  const reply = stopped(written, body.stop, quirks.keepsStop);
  const calls = reply.calls.map(({ name, arguments: args }, index) => ({
    id: `call_${number}_${index}`,
    type: "function",
    function: { name, arguments: jsonOf(args) },
  }));
  const plainEnd = calls.length ? "tool_calls" : "stop";
  const finish_reason = reply.cutOff ? "length" : reply.filtered ? "content_filter" : plainEnd;
  const head = { id: `reply-${number}`, created: 0, model: body.model };
  const usage = { prompt_tokens: USAGE.inputTokens, completion_tokens: USAGE.outputTokens };
  if (!body.stream) {
    const message = {
      role: "assistant",
      content: reply.text || null,
      refusal: reply.refusal ?? null,
      tool_calls: calls.length ? calls : undefined,
    };
    const said = isChat ? { message } : { text: reply.text };
    return Response.json({ ...head, choices: [{ index: 0, ...said, finish_reason }], usage });
  }
  const parts = isChat
    ? [...deltasOf(reply, calls).map((delta) => ({ delta })), { delta: {}, finish_reason }]
    : [...piecesOf(reply.text).map((text) => ({ text })), { text: "", finish_reason }];
  const chunks = [
    ...parts.map((part) => ({ ...head, choices: [{ index: 0, finish_reason: null, ...part }] })),
    ...body.stream_options?.include_usage ? [{ ...head, choices: [], usage }] : [],
  ];
  const event = (data) => `data: ${jsonOf(data)}\n\n`;
  const error = event({ error: { message: "The server had an error.", type: "server_error" } });
  return eventStream([...chunks, "[DONE]"].map(event), reply, error, closing);
}

/**
 * A server for `openai:` specs, whose replies come from `script` (see server.ts):
 *
 *     await using server = serveOpenAI(({ messages, prompt }) => "Hello");
 *     const model = await withEnv(server.env, () => openHosted("openai:any"));
 *
 * Quirks: `key` (the one that it demands), `keepsStop`, `chatOnly`, and `refuses`, a list of
 * fields or "tools with reasoning". The models in openai_models.ts refuse what OpenAI's own do.
 */
export function serveOpenAI(script, quirks = {}) {
  const { key } = quirks;
  const sealed = new Map();
  return serve((request) => {
    const given = request.headers.get("authorization")?.replace("Bearer ", "");
    if (key && given !== key) {
      return openAIError(401, `Incorrect API key provided: ${given}.`, "invalid_api_key");
    }
    if (request.path === "/v1/responses") return answerAsResponses(request, script, sealed);
    if (!/^\/v1(\/chat)?\/completions$/.test(request.path)) return openAIError(404, "Bad URL.");
    return answerAsOpenAI(request, script, quirks);
  }, (url) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: key ?? "stand-in-key" }));
}
