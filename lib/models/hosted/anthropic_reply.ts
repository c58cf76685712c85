import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { type Draft, emptyDraft } from "./backend.ts";

const CUT_OFF = ["max_tokens", "model_context_window_exceeded", "pause_turn"];

const messageSchema = z.object({ content: z.array(z.object({ type: z.string() })) });

/** A message as it arrives. The client's own assembly would mend broken arguments by guessing. */
export class IncomingMessage {
  #message?: Anthropic.Message;
  readonly #jsonOfBlock = new Map<number, string>();

  start(message: Anthropic.Message): void {
    messageSchema.parse(message);
    this.#message = message;
  }

  add(event: Anthropic.RawMessageStreamEvent): void {
    if (event.type === "message_start") return this.start(event.message);
    const message = this.#message!;
    if (event.type === "content_block_start") message.content[event.index] = event.content_block;
    if (event.type === "content_block_delta") this.#addToBlock(event);
    if (event.type === "message_delta") {
      const counts = Object.entries(event.usage).filter(([, count]) => count !== null);
      const usage = { ...message.usage, ...Object.fromEntries(counts) };
      Object.assign(message, event.delta, { usage });
    }
  }

  #addToBlock({ index, delta }: Anthropic.RawContentBlockDeltaEvent): void {
    const block = this.#message!.content[index];
    if (delta.type === "input_json_delta") {
      this.#jsonOfBlock.set(index, (this.#jsonOfBlock.get(index) ?? "") + delta.partial_json);
    }
    if (block.type === "text" && delta.type === "text_delta") block.text += delta.text;
    if (block.type !== "thinking") return;
    if (delta.type === "thinking_delta") block.thinking += delta.thinking;
    if (delta.type === "signature_delta") block.signature = delta.signature;
  }

  /** The blocks to send back if the message thinks before it calls. */
  thoughtTurn(): Anthropic.ContentBlockParam[] | undefined {
    const blocks = this.#message?.content ?? [];
    const has = (type: RegExp) => blocks.some((block) => type.test(block.type));
    if (!has(/thinking/) || !has(/^tool_use$/)) return;
    try {
      return blocks.map((block, index) => {
        const json = this.#jsonOfBlock.get(index);
        return (json
          ? { ...block, input: JSON.parse(json) }
          : block) as Anthropic.ContentBlockParam;
      });
    } catch {
      return; // a malformed call is never sent back
    }
  }

  draft(): Draft {
    const draft = emptyDraft();
    if (!this.#message) return draft;
    const { content, stop_reason: reason, stop_details, usage } = this.#message;
    for (const [index, block] of content.entries()) {
      if (block.type === "text") draft.text += block.text;
      if (block.type !== "tool_use") continue;
      const json = this.#jsonOfBlock.get(index) || JSON.stringify(block.input ?? {});
      draft.calls.push({ id: block.id, name: block.name, json });
    }
    if (reason) {
      draft.finish = CUT_OFF.includes(reason)
        ? "length"
        : reason === "stop_sequence"
        ? "stop"
        : "end";
    }
    if (reason === "refusal") draft.refusal = stop_details?.explanation || "It gave no reason.";
    // Tokens that were written to the cache, or read from it, are counted apart.
    const cached = (usage?.cache_creation_input_tokens ?? 0) +
      (usage?.cache_read_input_tokens ?? 0);
    draft.usage.inputTokens = (usage?.input_tokens ?? 0) + cached;
    draft.usage.outputTokens = usage?.output_tokens ?? 0;
    return draft;
  }
}
