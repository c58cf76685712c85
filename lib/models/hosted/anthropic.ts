import Anthropic from "@anthropic-ai/sdk";
import { LRUCache } from "lru-cache";
import { IncomingMessage } from "./anthropic_reply.ts";
import type { Backend, BackendSettings } from "./backend.ts";
import type { PairedMessage } from "./call_ids.ts";
import { ServiceFault } from "./service_fault.ts";

type Block = Anthropic.ContentBlockParam;

/** Far more turns than are ever in tool loops at once. */
const MAX_REMEMBERED_TURNS = 4096;

const turnKey = (calls: { id?: string }[]) => calls.map((call) => call.id).join(" ");
/** The service rejects a text block that is blank. */
const isSendable = (block: Block) => block.type !== "text" || block.text.trim() !== "";

function blocksOf(message: PairedMessage): Block[] {
  const { content } = message;
  if (message.role === "tool") {
    return [{ type: "tool_result", tool_use_id: message.callId, content: content || undefined }];
  }
  const calls = message.role === "assistant" ? message.calls : [];
  return [
    { type: "text", text: content },
    ...calls.map(({ id, name, arguments: input }): Block => ({
      type: "tool_use",
      id,
      name,
      input,
    })),
  ];
}

/** Results are the user's turn, and those of parallel calls must share one message. */
function wireMessages(messages: PairedMessage[], thoughtTurns: LRUCache<string, Block[]>) {
  const turns: { role: "user" | "assistant"; content: Block[] }[] = [];
  for (const message of messages.filter(({ role }) => role !== "system")) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const original = message.role === "assistant" && thoughtTurns.get(turnKey(message.calls));
    const content = (original || blocksOf(message)).filter(isSendable);
    const last = turns.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length) turns.push({ role, content });
  }
  return turns;
}

function asFault(error: unknown): unknown {
  if (error instanceof Anthropic.APIConnectionError) {
    const timedOut = error instanceof Anthropic.APIConnectionTimeoutError;
    return new ServiceFault("", { kind: timedOut ? "timeout" : "unreachable" });
  }
  if (!(error instanceof Anthropic.APIError)) return error;
  const { status, type: code, apiMessage, message, headers } = error;
  const words = apiMessage ? `${status ?? code} ${apiMessage}` : message;
  return new ServiceFault(words, { kind: status ? undefined : "broken", status, code, headers });
}

export function connect({ model, key, url, timeoutMs, retries }: BackendSettings): Backend {
  const client = new Anthropic({
    apiKey: key,
    baseURL: url,
    timeout: timeoutMs,
    maxRetries: retries,
    logLevel: "off", // it would log error bodies, which can echo the key
  });
  // Signed thinking must go back with the calls that it led to, and a Message has no place for it.
  const thoughtTurns = new LRUCache<string, Block[]>({ max: MAX_REMEMBERED_TURNS });

  return {
    idPattern: /^[\w-]+$/,
    async *chat({ messages, tools, mayCall }, { maxNewTokens, stop, stream, signal }) {
      const system = messages.filter(({ role }) => role === "system").map((m) => m.content);
      const stops = stop.filter((text) => text.trim()); // one of only white space is rejected
      // No temperature: newer models reject any but their own.
      const body: Anthropic.MessageCreateParamsNonStreaming = {
        model,
        max_tokens: maxNewTokens,
        system: system.join("\n\n").trim() || undefined,
        messages: wireMessages(messages, thoughtTurns),
        stop_sequences: stops.length ? stops : undefined,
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
      try {
        if (stream) {
          for await (const event of await client.messages.create({ ...body, stream }, { signal })) {
            incoming.add(event);
            yield incoming.draft();
          }
        } else incoming.start(await client.messages.create(body, { signal }));
      } catch (error) {
        throw asFault(error);
      }
      const [draft, thoughtTurn] = [incoming.draft(), incoming.thoughtTurn()];
      if (thoughtTurn) thoughtTurns.set(turnKey(draft.calls), thoughtTurn);
      yield draft;
    },
  };
}
