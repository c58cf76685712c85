/** A turn as OpenAI's `chat.completion`, or as a stream of its chunks. */
import { apiCall } from "../traces/formats/openai.ts";
import { apiErrorOf } from "./errors.ts";
import { apiMessage } from "./messages.ts";
import type { Listener, ServedTurn } from "./turn.ts";

function heading(turn: ServedTurn, object: string) {
  const created = Math.floor(Date.now() / 1000);
  return { id: `chatcmpl-${crypto.randomUUID()}`, object, created, model: turn.served.name };
}

function usageOf({ usage: { inputTokens, outputTokens } }: ServedTurn) {
  const total_tokens = inputTokens + outputTokens;
  return { prompt_tokens: inputTokens, completion_tokens: outputTokens, total_tokens };
}

export function completion(turn: ServedTurn): object {
  const { content, calls, refusal = null, finish } = turn;
  const message = { ...apiMessage({ role: "assistant", content, tool_calls: calls }), refusal };
  return {
    ...heading(turn, "chat.completion"),
    choices: [{ index: 0, message, logprobs: null, finish_reason: finish }],
    usage: usageOf(turn),
    tooltutor: turn.extension,
  };
}

/** Resolves at the first chunk, so that an earlier failure can still set the HTTP status. */
export function streamedCompletion(
  turn: ServedTurn,
  run: (listener: Listener, cancelled: AbortSignal) => Promise<void>,
  includeUsage: boolean,
): Promise<Response> {
  const response = Promise.withResolvers<Response>();
  const cancel = new AbortController();
  const head = { ...heading(turn, "chat.completion.chunk"), ...includeUsage && { usage: null } };
  let events: ReadableStreamDefaultController<Uint8Array> | undefined;

  const write = (data: string) => {
    if (!cancel.signal.aborted) events!.enqueue(new TextEncoder().encode(`data: ${data}\n\n`));
  };
  const send = (delta: object, rest?: object, finish_reason: string | null = null) => {
    if (!events) begin();
    const choices = [{ index: 0, delta, logprobs: null, finish_reason }];
    write(JSON.stringify({ ...head, choices, ...rest }));
  };
  const begin = () => {
    const body = new ReadableStream({
      start: (controller) => void (events = controller),
      cancel: () => cancel.abort(),
    });
    response.resolve(new Response(body, { headers: { "content-type": "text/event-stream" } }));
    send({ role: "assistant", content: "" });
  };

  run({
    onContent: (content) => send({ content }),
    onStep: () => send({}, { tooltutor: turn.extension }),
  }, cancel.signal).then(() => {
    if (turn.refusal) send({ refusal: turn.refusal });
    turn.calls.forEach((call, index) => send({ tool_calls: [{ index, ...apiCall(call) }] }));
    send({}, { tooltutor: turn.extension }, turn.finish);
    if (includeUsage) write(JSON.stringify({ ...head, choices: [], usage: usageOf(turn) }));
    write("[DONE]");
  }).catch((error) => {
    if (events) write(JSON.stringify(apiErrorOf(error).body));
    else response.reject(error);
  }).finally(() => cancel.signal.aborted || events?.close());
  return response.promise;
}
