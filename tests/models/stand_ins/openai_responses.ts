/** OpenAI's Responses API. A script gets the request with `messages` added, so one serves both routes. */
import { modelFault, openAIError, reasons } from "./openai_models.ts";
import { eventStream, jsonOf, piecesOf, scripted, USAGE } from "./server.ts";

const FIELDS =
  "model input instructions store stream include tools tool_choice temperature reasoning max_output_tokens"
    .split(" ");
const NAME = /^[\w-]{1,64}$/;

/** `sealed` has each reasoning item that was given out, by id, with the id of the item after it. */
function faultInItem(item, at, input, sealed) {
  const has = (items, type) => items.some((it) => it.type === type && it.call_id === item.call_id);
  if (item.type === "reasoning") {
    const given = sealed.get(item.id);
    if (!item.encrypted_content) return `Item with id '${item.id}' not found.`;
    if (item.encrypted_content !== given?.content) return "The content could not be verified.";
    if (input[at + 1]?.id !== given.next) return "Provided without its required following item.";
  } else if (item.type === "function_call") {
    const isCall = typeof item.arguments === "string" && NAME.test(item.name);
    if (!isCall || !/^.{1,64}$/.test(item.call_id ?? "")) return "A call is invalid.";
    if (!has(input.slice(at), "function_call_output")) return "No tool output found for a call.";
  } else if (item.type === "function_call_output") {
    if (!has(input.slice(0, at), "function_call")) return "No tool call found for an output.";
  } else if (!["system", "developer", "user", "assistant"].includes(item.role) || item.tool_calls) {
    return "An item is invalid.";
  }
  const [needed] = [...sealed].find(([, { next }]) => item.id && next === item.id) ?? [];
  if (needed && input[at - 1]?.id !== needed) {
    return "Provided without its required 'reasoning' item.";
  }
}

function faultIn(body, sealed) {
  const unknown = Object.keys(body).find((name) => !FIELDS.includes(name));
  if (unknown) return `Unknown parameter: '${unknown}'.`;
  if (body.max_output_tokens < 16) return "Invalid 'max_output_tokens': expected a value >= 16.";
  if (body.tools?.some((tool) => !NAME.test(tool.name ?? ""))) return "A tool needs a valid name.";
  if (body.include?.length && body.model === "gpt-4.1") {
    return "Encrypted content is not supported.";
  }
  return body.input.map((item, at, input) => faultInItem(item, at, input, sealed)).find(Boolean);
}

function messagesIn({ input }) {
  return input.flatMap(({ type = "message", role, content, output }) => {
    if (type === "function_call_output") return { role: "tool", content: output };
    return type === "message" ? { role, content: content[0]?.text ?? content } : [];
  });
}

function outputOf(reply, { body, number }, sealed) {
  const status = reply.cutOff ? "incomplete" : "completed";
  const message = (part, phase) => (
    {
      type: "message",
      id: `msg_${number}_${phase}`,
      role: "assistant",
      status,
      phase,
      content: [part],
    }
  );
  const said = (text, phase) => message({ type: "output_text", text, annotations: [] }, phase);
  const items = [
    reply.remark && said(reply.remark, "commentary"),
    reply.text && said(reply.text, reply.calls.length ? "commentary" : "final_answer"),
    reply.refusal && message({ type: "refusal", refusal: reply.refusal }, "final_answer"),
    ...reply.calls.map(({ name, arguments: args }, at) => ({
      type: "function_call",
      id: `fc_${number}_${at}`,
      call_id: `call_${number}_${at}`,
      name,
      arguments: jsonOf(args),
      status,
    })),
  ].filter(Boolean);
  if (!reasons(body)) return items;
  const [id, content] = [`rs_${number}`, crypto.randomUUID()];
  sealed.set(id, { content, next: items[0]?.id });
  return [{ type: "reasoning", id, summary: [], encrypted_content: content }, ...items];
}

function* eventsOf(response) {
  const begun = { ...response, status: "in_progress", output: [], usage: null, error: null };
  yield { type: "response.created", response: begun };
  for (const [output_index, item] of response.output.entries()) {
    const [part] = item.content ?? [];
    const [empty, kind, whole = ""] = {
      reasoning: [{ encrypted_content: "unfinished" }],
      function_call: [{ arguments: "" }, "function_call_arguments", item.arguments],
      message: [{ content: [] }, part?.type, part?.text ?? part?.refusal],
    }[item.type];
    yield { type: "response.output_item.added", output_index, item: { ...item, ...empty } };
    for (const delta of piecesOf(whole)) {
      yield { type: `response.${kind}.delta`, output_index, item_id: item.id, delta };
    }
    yield { type: "response.output_item.done", output_index, item };
  }
  yield { type: `response.${response.status}`, response };
}

/** A script may also give `remark` (a message before the text), `error` and `cacheUsage`. */
export async function answerAsResponses(request, script, sealed) {
  const { body, number, closing } = request;
  const fault = faultIn(body, sealed);
  const reply = fault && openAIError(400, fault) || modelFault(body, "responses") ||
    await scripted(script, { body: { ...body, messages: messagesIn(body) }, number });
  if (reply instanceof Response) return reply;

  const reason = reply.cutOff && "max_output_tokens" || reply.filtered && "content_filter";
  const response = {
    id: `resp_${number}`,
    object: "response",
    model: body.model,
    status: reply.error ? "failed" : reason ? "incomplete" : "completed",
    error: reply.error ?? null,
    incomplete_details: reason ? { reason } : null,
    output: outputOf(reply, request, sealed),
    usage: {
      input_tokens: USAGE.inputTokens,
      input_tokens_details: { cached_tokens: 0, cache_write_tokens: 0, ...reply.cacheUsage },
      output_tokens: USAGE.outputTokens,
      output_tokens_details: { reasoning_tokens: reasons(body) ? 3 : 0 },
    },
  };
  if (!body.stream) return Response.json(response);
  const event = (data, sequence_number) =>
    `event: ${data.type}\ndata: ${jsonOf({ ...data, sequence_number })}\n\n`;
  const error = event({ type: "error", code: "server_error", message: "An error.", param: null });
  return eventStream([...eventsOf(response)].map(event), reply, error, closing);
}
