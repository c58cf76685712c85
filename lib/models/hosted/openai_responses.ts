/** A chat through OpenAI's Responses API. Nothing is stored there, so each request is whole. */
import type OpenAI from "openai";
import { z } from "zod";
import type { ReasoningEffort } from "../../config/schema.ts";
import {
  type Conversation,
  emptyReply,
  type RawReply,
  type RequestSettings,
  type Send,
} from "./backend.ts";
import { BackendError } from "./backend_error.ts";
import type { PairedMessage } from "./call_ids.ts";
import { cacheUsageSchema, FILTERED } from "./openai_format.ts";
import { ReasoningTurns } from "./reasoning_turns.ts";

type Input = OpenAI.Responses.ResponseInputItem;
type Response = OpenAI.Responses.Response;

/** The service rejects a lower limit. */
const MIN_OUTPUT_TOKENS = 16;
/** A reply may hold several messages, such as a remark and then the answer. */
const BETWEEN_MESSAGES = "\n\n";

const responseSchema = z.object({
  output: z.array(z.object({ type: z.string() })),
  usage: z.object({
    input_tokens: z.number(),
    input_tokens_details: cacheUsageSchema,
    output_tokens: z.number(),
  }).nullish(),
});

function itemsOf(message: PairedMessage, reasoningTurns: ReasoningTurns<Input>): Input[] {
  const { role, content } = message;
  if (role === "tool") {
    return [{ type: "function_call_output", call_id: message.callId, output: content }];
  }
  if (role !== "assistant") return [{ role, content }];
  // With no item ids, since the service would then demand the reasoning that led to each.
  const calls = message.calls.map(({ id, name, arguments: args }) => (
    { type: "function_call" as const, call_id: id, name, arguments: JSON.stringify(args) }
  ));
  const original = reasoningTurns.get(message.calls);
  if (!original) return content ? [{ role, content }, ...calls] : calls;
  return original.map((item) =>
    item.type === "function_call" ? { ...item, ...calls.shift() } : item
  );
}

/** Reasoning counts against the limit on a reply, so the least that the model allows is used. */
function leastEffort({ refused }: RequestSettings): ReasoningEffort | undefined {
  if (!refused.has("no reasoning")) return "none";
  return refused.has("low reasoning") ? undefined : "low";
}

function toolFields({ tools, mayCall }: Conversation) {
  return tools.length > 0 && {
    // Left unset, `strict` is on, and makes every optional argument a required one.
    tools: tools.map(({ type, function: { name, description, parameters } }) => (
      { type, name, description, parameters: parameters ?? null, strict: false }
    )),
    tool_choice: mayCall ? undefined : "none" as const,
  };
}

function readResponse(response: Response): RawReply {
  const { output, status, error, incomplete_details } = response;
  if (error) {
    // A failure may come with the status 200, so the one that it stands for is supplied.
    const status = /server|timeout|overloaded/.test(error.code) ? 500 : 400;
    throw new BackendError(error.message, { status, code: error.code });
  }
  const { usage } = responseSchema.parse(response);
  const reply = emptyReply();
  const texts: string[] = [];
  for (const item of output) {
    if (item.type === "function_call") {
      reply.calls.push({ id: item.call_id, name: item.name, json: item.arguments });
    }
    if (item.type !== "message") continue;
    texts.push(item.content.map((part) => part.type === "output_text" ? part.text : "").join(""));
    for (const part of item.content) if (part.type === "refusal") reply.refusal = part.refusal;
  }
  reply.text = texts.filter(Boolean).join(BETWEEN_MESSAGES);
  const isFiltered = incomplete_details?.reason === "content_filter";
  if (isFiltered) reply.refusal ??= FILTERED;
  if (status === "completed" || isFiltered) reply.finish = "end";
  else if (status === "incomplete") reply.finish = "length";
  if (!usage) return reply;
  const { input_tokens: inputTokens, output_tokens: outputTokens, input_tokens_details } = usage;
  return { ...reply, usage: { inputTokens, outputTokens, ...input_tokens_details } };
}

/** Yields the text so far, and returns the whole response if the stream reaches it. */
async function* readEvents(
  events: AsyncIterable<OpenAI.Responses.ResponseStreamEvent>,
): AsyncGenerator<RawReply, Response | undefined> {
  const texts: string[] = [];
  // Only in these events is an item's encrypted reasoning sure to be whole.
  const finished: Response["output"] = [];
  for await (const event of events) {
    switch (event.type) {
      case "response.output_text.delta":
        texts[event.output_index] = (texts[event.output_index] ?? "") + event.delta;
        break;
      case "response.output_item.done":
        finished[event.output_index] = event.item;
        break;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        event.response.output.forEach((item, at) => finished[at] ??= item);
        return { ...event.response, output: finished };
    }
    yield { ...emptyReply(), text: texts.filter(Boolean).join(BETWEEN_MESSAGES) };
  }
}

export function responsesOf(
  client: OpenAI,
  model: string,
  chosenEffort?: ReasoningEffort,
): Send<Conversation> {
  const reasoningTurns = new ReasoningTurns<Input>();
  return async function* (conversation, settings, signal) {
    const { maxNewTokens, temperature, stream, refused } = settings;
    const effort = chosenEffort ?? leastEffort(settings);
    // There is no field for stop strings, so `hostedReply` does the cutting.
    const body: OpenAI.Responses.ResponseCreateParamsNonStreaming = {
      model,
      store: false,
      input: conversation.messages.flatMap((message) => itemsOf(message, reasoningTurns)),
      max_output_tokens: Math.max(maxNewTokens, MIN_OUTPUT_TOKENS),
      temperature: refused.has("temperature") ? undefined : temperature,
      reasoning: effort && { effort },
      include: effort && effort !== "none" ? ["reasoning.encrypted_content"] : undefined,
      ...toolFields(conversation),
    };
    const response = stream
      ? yield* readEvents(await client.responses.create({ ...body, stream }, { signal }))
      : await client.responses.create(body, { signal });
    if (!response) return;
    const reply = readResponse(response);
    // Reasoning with no content would be looked up by its id, and was never stored.
    if (response.output.every((item) => item.type !== "reasoning" || item.encrypted_content)) {
      reasoningTurns.set(reply.calls, response.output as Input[]);
    }
    yield reply;
  };
}
