/** The requests and replies of OpenAI's API, which Hugging Face's providers speak too. */
import { z } from "zod";
import { type Ask, type Conversation, type Draft, type DraftCall, emptyDraft } from "./backend.ts";
import type { PairedMessage } from "./call_ids.ts";

export const OPENAI_ID_PATTERN = /^.{1,40}$/;
const MAX_STOPS = 4;

function wireMessage(message: PairedMessage) {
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

export function completionFields({ maxNewTokens, temperature, stop, stream, refused }: Ask) {
  return {
    max_tokens: maxNewTokens,
    temperature: refused.has("temperature") ? undefined : temperature,
    stop: stop.length && !refused.has("stop") ? stop.slice(0, MAX_STOPS) : undefined,
    stream_options: stream && !refused.has("stream_options") ? { include_usage: true } : undefined,
  };
}

export function chatFields({ messages, tools, mayCall }: Conversation, ask: Ask) {
  // The old name goes first: a server that lacks the new one may ignore it, and write on and on.
  const { max_tokens, ...shared } = completionFields(ask);
  return {
    messages: messages.map(wireMessage),
    ...shared,
    ...ask.refused.has("max_tokens") ? { max_completion_tokens: max_tokens } : { max_tokens },
    ...tools.length > 0 && {
      tools,
      tool_choice: mayCall ? undefined : "none" as const,
      reasoning_effort: ask.refused.has("tools with reasoning") ? "none" as const : undefined,
    },
  };
}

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
    /** vLLM names the stop string. Elsewhere, a stop string and an end token look alike. */
    stop_reason: z.unknown().optional(),
  })),
  usage: z.object({
    prompt_tokens: z.number().nullish(),
    completion_tokens: z.number().nullish(),
  }).nullish(),
});

class DraftBuilder {
  readonly draft = emptyDraft();
  readonly #openCalls = new Map<number, DraftCall>();

  add(part: unknown): Draft {
    const { draft } = this;
    const { choices: [choice], usage } = partSchema.parse(part);
    draft.usage.inputTokens = usage?.prompt_tokens ?? draft.usage.inputTokens;
    draft.usage.outputTokens = usage?.completion_tokens ?? draft.usage.outputTokens;
    if (!choice) return draft;

    const said = choice.delta ?? choice.message;
    draft.text += said?.content ?? choice.text ?? "";
    if (said?.refusal) draft.refusal = (draft.refusal ?? "") + said.refusal;
    for (const [position, call] of said?.tool_calls?.entries() ?? []) {
      this.#addToCall(choice.delta ? call.index ?? position : position, call);
    }
    if (choice.finish_reason === "content_filter") {
      draft.refusal ??= "The service's content filter withheld the reply.";
    }
    if (choice.finish_reason === "length") draft.finish = "length";
    else if (choice.finish_reason) {
      draft.finish = typeof choice.stop_reason === "string" ? "stop" : "end";
    }
    return draft;
  }

  #addToCall(index: number, { id, function: part }: z.output<typeof callPartSchema>): void {
    let call = this.#openCalls.get(index);
    // Some servers give every call the same index, so a new id also starts a new call.
    if (!call || id && call.id && id !== call.id) {
      call = { name: "", json: "" };
      this.#openCalls.set(index, call);
      this.draft.calls.push(call);
    }
    call.id ||= id || undefined;
    call.name ||= part?.name ?? "";
    const written = part?.arguments ?? "";
    call.json += typeof written === "string" ? written : JSON.stringify(written);
  }
}

export function readWhole(reply: unknown): Draft {
  const draft = new DraftBuilder().add(reply);
  return { ...draft, finish: draft.finish ?? "end" };
}

export async function* readChunks(chunks: AsyncIterable<unknown>): AsyncGenerator<Draft> {
  const builder = new DraftBuilder();
  for await (const chunk of chunks) yield builder.add(chunk);
}
