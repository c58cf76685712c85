import Anthropic from "@anthropic-ai/sdk";
import { IncomingMessage } from "./anthropic_reply.ts";
import type { Backend, ClientSettings } from "./backend.ts";
import type { PairedMessage } from "./call_ids.ts";
import { BackendError } from "./backend_error.ts";
import { ReasoningTurns } from "./reasoning_turns.ts";

type Block = Anthropic.ContentBlockParam;

/** The service rejects a text block that is blank. */
const isSendable = (block: Block) => block.type !== "text" || block.text.trim() !== "";

function blocksOf(message: PairedMessage, thinkingTurns: ReasoningTurns<Block>): Block[] {
  const { content } = message;
  if (message.role === "tool") {
    return [{ type: "tool_result", tool_use_id: message.callId, content: content || undefined }];
  }
  const calls = message.role === "assistant" ? message.calls : [];
  const uses = calls.map(({ id, name, arguments: input }): Block => (
    { type: "tool_use", id, name, input }
  ));
  const original = thinkingTurns.get(calls);
  if (!original) return [{ type: "text", text: content }, ...uses];
  return original.map((block) => block.type === "tool_use" ? uses.shift()! : block);
}

/** Anthropic takes tool results as a user message, and those of parallel calls in a single one. */
function apiMessages(messages: PairedMessage[], thinkingTurns: ReasoningTurns<Block>) {
  const turns: { role: "user" | "assistant"; content: Block[] }[] = [];
  for (const message of messages.filter(({ role }) => role !== "system")) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const content = blocksOf(message, thinkingTurns).filter(isSendable);
    const last = turns.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length) turns.push({ role, content });
  }
  return turns;
}

export function connect({ model, key, url, timeoutMs, reasoningEffort }: ClientSettings): Backend {
  const client = new Anthropic({
    apiKey: key,
    baseURL: url,
    timeout: timeoutMs,
    maxRetries: 0,
    logLevel: "off", // it would log error bodies, which can contain the key
  });
  const thinkingTurns = new ReasoningTurns<Block>();
  // Anthropic has no effort below "low".
  const effort = reasoningEffort === "none" || reasoningEffort === "minimal"
    ? "low"
    : reasoningEffort;

  return {
    idPattern: /^[\w-]+$/,
    omitsTemperature: true, // newer models reject any but the default
    async *chat({ messages, tools, mayCall }, { maxNewTokens, stop, stream }, signal) {
      const system = messages.filter(({ role }) => role === "system").map((m) => m.content);
      const stops = stop.filter((text) => text.trim()); // the service rejects a blank one
      const body: Anthropic.MessageCreateParamsNonStreaming = {
        model,
        max_tokens: maxNewTokens,
        system: system.join("\n\n").trim() || undefined,
        messages: apiMessages(messages, thinkingTurns),
        stop_sequences: stops.length ? stops : undefined,
        output_config: effort && { effort },
        ...tools.length > 0 && {
          tools: tools.map(({ function: { name, description, parameters } }) => ({
            name,
            description,
            input_schema: { ...parameters, type: "object" },
          })),
          tool_choice: { type: mayCall ? "auto" : "none" },
        },
      };
      const incoming = new IncomingMessage();
      if (stream) {
        for await (const event of await client.messages.create({ ...body, stream }, { signal })) {
          incoming.add(event);
          yield incoming.reply();
        }
      } else incoming.start(await client.messages.create(body, { signal }));
      const reply = incoming.reply();
      if (reply.calls.length && incoming.blocks.some(({ type }) => type.includes("thinking"))) {
        thinkingTurns.set(reply.calls, incoming.blocks as Block[]);
      }
      yield reply;
    },
    readError(error) {
      if (!(error instanceof Anthropic.APIError)) return;
      if (error instanceof Anthropic.APIConnectionError) {
        return new BackendError("", { kind: "unreachable" });
      }
      const { status, type: code, apiMessage, message, headers } = error;
      const text = apiMessage ? `${status ?? code} ${apiMessage}` : message;
      return new BackendError(text, { status, code, headers });
    },
  };
}
