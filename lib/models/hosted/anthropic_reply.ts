import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { emptyReply, type RawReply } from "./backend.ts";

const FINISH: Record<string, RawReply["finish"]> = {
  stop_sequence: "stop",
  max_tokens: "length",
  model_context_window_exceeded: "length",
  pause_turn: "length",
};

const messageSchema = z.object({ content: z.array(z.object({ type: z.string() })) });

/** Builds a message from a stream. The client's own helper would repair broken JSON arguments. */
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

  /** A streamed call's arguments are not in its block, but in `reply().calls`. */
  get blocks(): Anthropic.ContentBlock[] {
    return this.#message?.content ?? [];
  }

  reply(): RawReply {
    const reply = emptyReply();
    if (!this.#message) return reply;
    const { content, stop_reason: reason, stop_details, usage } = this.#message;
    for (const [index, block] of content.entries()) {
      if (block.type === "text") reply.text += block.text;
      if (block.type !== "tool_use") continue;
      const json = this.#jsonOfBlock.get(index) || JSON.stringify(block.input ?? {});
      reply.calls.push({ id: block.id, name: block.name, json });
    }
    if (reason) reply.finish = FINISH[reason] ?? "end";
    if (reason === "refusal") reply.refusal = stop_details?.explanation || "It gave no reason.";
    // `input_tokens` leaves out tokens that were written to the prompt cache or read from it.
    const cached = (usage?.cache_creation_input_tokens ?? 0) +
      (usage?.cache_read_input_tokens ?? 0);
    reply.usage.inputTokens = (usage?.input_tokens ?? 0) + cached;
    reply.usage.outputTokens = usage?.output_tokens ?? 0;
    return reply;
  }
}
