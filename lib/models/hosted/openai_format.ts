/** The requests and replies of OpenAI's Chat Completions API, which Hugging Face's providers also use. */
import { z } from "zod";
import type { ReasoningEffort } from "../../config/schema.ts";
import {
  type Conversation,
  emptyReply,
  type RawCall,
  type RawReply,
  type RequestSettings,
} from "./backend.ts";
import type { PairedMessage } from "./call_ids.ts";

export const OPENAI_ID_PATTERN = /^.{1,40}$/;
const MAX_STOPS = 4;

function apiMessage(message: PairedMessage) {
  const { content } = message;
  if (message.role === "tool") return { role: message.role, tool_call_id: message.callId, content };
  if (message.role !== "assistant") return message;
  const calls = message.calls.map(({ id, name, arguments: args }) => ({
    id,
    type: "function" as const,
    function: { name, arguments: JSON.stringify(args) },
  }));
  return { role: message.role, content, tool_calls: calls.length ? calls : undefined };
}

export function completionFields(
  { maxNewTokens, temperature, stop, stream, refused }: RequestSettings,
) {
  return {
    max_tokens: maxNewTokens,
    temperature: refused.has("temperature") ? undefined : temperature,
    stop: stop.length && !refused.has("stop") ? stop.slice(0, MAX_STOPS) : undefined,
    stream_options: stream && !refused.has("stream_options") ? { include_usage: true } : undefined,
  };
}

export function chatFields(
  { messages, tools, mayCall }: Conversation,
  settings: RequestSettings,
  effort?: ReasoningEffort,
) {
  const mustNotReason = tools.length > 0 && settings.refused.has("tools with reasoning");
  // `max_tokens` is deprecated, but is tried first: a server that doesn't know its replacement
  // may ignore that, and write with no limit.
  const { max_tokens, ...shared } = completionFields(settings);
  return {
    messages: messages.map(apiMessage),
    ...shared,
    ...settings.refused.has("max_tokens") ? { max_completion_tokens: max_tokens } : { max_tokens },
    ...tools.length > 0 && { tools, tool_choice: mayCall ? undefined : "none" as const },
    reasoning_effort: effort ?? (mustNotReason ? "none" as const : undefined),
  };
}

export const FILTERED = "The service's content filter withheld the reply.";

/** How much of the input was read from the prompt cache, and written to it. */
export const cacheUsageSchema = z.object({
  cached_tokens: z.number().nullish(),
  cache_write_tokens: z.number().nullish(),
}).nullish().transform((counts) => ({
  ...counts?.cached_tokens ? { cacheReadTokens: counts.cached_tokens } : {},
  ...counts?.cache_write_tokens ? { cacheWriteTokens: counts.cache_write_tokens } : {},
}));

const callPartSchema = z.object({
  index: z.number().nullish(),
  id: z.string().nullish(),
  function: z.object({ name: z.string().nullish(), arguments: z.unknown().optional() }).nullish(),
});

const messagePartSchema = z.object({
  content: z.string().nullish(),
  refusal: z.string().nullish(),
  tool_calls: z.array(callPartSchema).nullish(),
});

/** A whole reply or a chunk of one, to a chat or to a raw prompt. */
const partSchema = z.object({
  choices: z.array(z.object({
    message: messagePartSchema.nullish(),
    delta: messagePartSchema.nullish(),
    text: z.string().nullish(),
    finish_reason: z.string().nullish(),
    /** vLLM gives the stop string here. Other servers don't say whether one ended the reply. */
    stop_reason: z.unknown().optional(),
  })),
  usage: z.object({
    prompt_tokens: z.number().nullish(),
    prompt_tokens_details: cacheUsageSchema,
    completion_tokens: z.number().nullish(),
  }).nullish(),
});

class ReplyBuilder {
  readonly reply = emptyReply();
  readonly #openCalls = new Map<number, RawCall>();

  add(part: unknown): RawReply {
    const { reply } = this;
    const { choices: [choice], usage } = partSchema.parse(part);
    reply.usage.inputTokens = usage?.prompt_tokens ?? reply.usage.inputTokens;
    reply.usage.outputTokens = usage?.completion_tokens ?? reply.usage.outputTokens;
    Object.assign(reply.usage, usage?.prompt_tokens_details);
    if (!choice) return reply;

    const message = choice.delta ?? choice.message;
    reply.text += message?.content ?? choice.text ?? "";
    if (message?.refusal) reply.refusal = (reply.refusal ?? "") + message.refusal;
    for (const [position, call] of message?.tool_calls?.entries() ?? []) {
      this.#addToCall(choice.delta ? call.index ?? position : position, call);
    }
    if (choice.finish_reason === "content_filter") reply.refusal ??= FILTERED;
    if (choice.finish_reason === "length") reply.finish = "length";
    else if (choice.finish_reason) {
      reply.finish = typeof choice.stop_reason === "string" ? "stop" : "end";
    }
    return reply;
  }

  #addToCall(index: number, { id, function: part }: z.output<typeof callPartSchema>): void {
    let call = this.#openCalls.get(index);
    // Some servers give every call the same index, so a new id also starts a new call.
    if (!call || id && call.id && id !== call.id) {
      call = { name: "", json: "" };
      this.#openCalls.set(index, call);
      this.reply.calls.push(call);
    }
    call.id ||= id || undefined;
    call.name ||= part?.name ?? "";
    const written = part?.arguments ?? "";
    call.json += typeof written === "string" ? written : JSON.stringify(written);
  }
}

export function readWhole(body: unknown): RawReply {
  const reply = new ReplyBuilder().add(body);
  return { ...reply, finish: reply.finish ?? "end" };
}

export async function* readChunks(chunks: AsyncIterable<unknown>): AsyncGenerator<RawReply> {
  const builder = new ReplyBuilder();
  for await (const chunk of chunks) yield builder.add(chunk);
}
