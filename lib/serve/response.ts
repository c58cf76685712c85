/** A turn as a `response` of OpenAI's Responses API, or as a stream of its events. */
import { LRUCache } from "lru-cache";
import { eventStream, type RunTurn, type SendEvent } from "./event_stream.ts";
import type { KeptReplies, ResponseRequest } from "./response_request.ts";
import type { ServedTurn } from "./turn.ts";

const MAX_KEPT_CHARACTERS = 10e6;
const WHY_INCOMPLETE: Record<string, string | undefined> = {
  length: "max_output_tokens",
  content_filter: "content_filter",
};

/** By default the AI SDK sends back only the id of a reply's text, so the latest are kept. */
export function keptReplies(): KeptReplies {
  return new LRUCache<string, string>({
    maxSize: MAX_KEPT_CHARACTERS,
    sizeCalculation: (text, id) => text.length + id.length,
  });
}

const newId = (kind: string) => `${kind}_${crypto.randomUUID().replaceAll("-", "")}`;
const textPart = (text: string) => ({ type: "output_text" as const, text, annotations: [] });

export class ResponseWriter {
  readonly #messageId = newId("msg");
  readonly #heading: object;
  #sent = 0;

  constructor(
    readonly turn: ServedTurn,
    readonly request: ResponseRequest,
    readonly kept: KeptReplies,
  ) {
    const { instructions = null, tools, tool_choice, parallel_tool_calls } = request;
    this.#heading = {
      id: newId("resp"),
      object: "response",
      created_at: Math.floor(Date.now() / 1000),
      model: turn.served.name,
      ...{ instructions, tools, tool_choice, parallel_tool_calls },
      error: null,
    };
  }

  #message<Part>(status: string, content: Part[]) {
    return { type: "message" as const, id: this.#messageId, role: "assistant", status, content };
  }

  /** The response to a turn that has ended. Its text is kept, unless the request says not to. */
  finish() {
    const { content, calls, refusal, finish, usage, extension } = this.turn;
    const reason = WHY_INCOMPLETE[finish];
    const status = reason ? "incomplete" : "completed";
    const parts = [textPart(content), ...refusal ? [{ type: "refusal" as const, refusal }] : []];
    if (this.request.store) this.kept.set(this.#messageId, content || (refusal ?? ""));
    const callItems = calls.map(({ id, function: call }) => ({
      type: "function_call" as const,
      id: newId("fc"),
      status: "completed",
      call_id: id,
      name: call.name,
      arguments: JSON.stringify(call.arguments),
    }));
    return {
      ...this.#heading,
      status,
      incomplete_details: reason ? { reason } : null,
      output: [...content || !calls.length ? [this.#message(status, parts)] : [], ...callItems],
      usage: {
        input_tokens: usage.inputTokens,
        input_tokens_details: { cached_tokens: 0 },
        output_tokens: usage.outputTokens,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: usage.inputTokens + usage.outputTokens,
      },
      tooltutor: extension,
    };
  }

  stream(run: RunTurn): Promise<Response> {
    return eventStream(
      (send, cancelled) => this.#produce(run, send, cancelled),
      // OpenAI documents these fields on the event itself, and its client looks under `error`.
      (send, { code, message, param, body }) =>
        this.#send(send, "error", { code, message, param, ...body }),
    );
  }

  #send(send: SendEvent, type: string, fields: object): void {
    send({ type, sequence_number: this.#sent++, ...fields }, type);
  }

  async #produce(run: RunTurn, send: SendEvent, cancelled: AbortSignal): Promise<void> {
    const emit = (name: string, fields: object) => this.#send(send, `response.${name}`, fields);
    const inText = { item_id: this.#messageId, output_index: 0, content_index: 0 };
    let hasText = false;
    const begin = () => {
      const response = { ...this.#heading, status: "in_progress", output: [] };
      if (!this.#sent) ["created", "in_progress"].forEach((name) => emit(name, { response }));
    };
    const beginText = () => {
      if (hasText) return;
      hasText = true;
      begin();
      emit("output_item.added", { output_index: 0, item: this.#message("in_progress", []) });
      emit("content_part.added", { ...inText, part: textPart("") });
    };
    const onContent = (delta: string) => {
      beginText();
      emit("output_text.delta", { ...inText, delta, logprobs: [] });
    };
    await run({ onContent, onStep: begin }, cancelled);

    const response = this.finish();
    begin();
    for (const [output_index, item] of response.output.entries()) {
      const place = { item_id: item.id, output_index };
      if (item.type === "function_call") {
        const { name, arguments: json } = item;
        const empty = { ...item, status: "in_progress", arguments: "" };
        emit("output_item.added", { output_index, item: empty });
        emit("function_call_arguments.delta", { ...place, delta: json });
        emit("function_call_arguments.done", { ...place, name, arguments: json });
      } else {
        beginText();
        for (const [content_index, part] of item.content.entries()) {
          const at = { ...place, content_index };
          if (part.type === "refusal") {
            emit("content_part.added", { ...at, part: { ...part, refusal: "" } });
            emit("refusal.delta", { ...at, delta: part.refusal });
            emit("refusal.done", { ...at, refusal: part.refusal });
          } else emit("output_text.done", { ...at, text: part.text, logprobs: [] });
          emit("content_part.done", { ...at, part });
        }
      }
      emit("output_item.done", { output_index, item });
    }
    emit(response.status, { response });
  }
}
