/** A reply as server-sent events. */
import { type ApiError, apiErrorOf } from "./errors.ts";
import type { Listener } from "./turn.ts";

/** Runs a turn once the queue lets it. `cancelled` aborts when the client stops reading. */
export type RunTurn = (listener: Listener, cancelled: AbortSignal) => Promise<void>;
export type SendEvent = (data: object | string, name?: string) => void;

/**
 * Resolves at the first event, so that an earlier failure can still set the HTTP status. A later
 * one goes to `fail`, which sends the last event.
 */
export function eventStream(
  produce: (send: SendEvent, cancelled: AbortSignal) => Promise<void>,
  fail: (send: SendEvent, error: ApiError) => void,
): Promise<Response> {
  const response = Promise.withResolvers<Response>();
  const cancel = new AbortController();
  let events: ReadableStreamDefaultController<Uint8Array> | undefined;

  const begin = () => {
    const body = new ReadableStream({
      start: (controller) => void (events = controller),
      cancel: () => cancel.abort(),
    });
    response.resolve(new Response(body, { headers: { "content-type": "text/event-stream" } }));
  };
  const send: SendEvent = (data, name) => {
    if (!events) begin();
    const line = `data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
    const text = name ? `event: ${name}\n${line}` : line;
    if (!cancel.signal.aborted) events!.enqueue(new TextEncoder().encode(text));
  };

  produce(send, cancel.signal)
    .catch((error) => events ? fail(send, apiErrorOf(error)) : response.reject(error))
    .finally(() => cancel.signal.aborted || events?.close());
  return response.promise;
}
