import type { RawReply } from "./backend.ts";
import { BackendError } from "./backend_error.ts";

/**
 * Passes on a reply as it arrives, and throws if it stalls or ends unfinished. The services'
 * clients would wait for ever on the first, and return the second as if it were complete.
 */
export async function* guardStream(
  send: (signal: AbortSignal) => AsyncIterable<RawReply>,
  timeoutMs: number,
  signal?: AbortSignal,
): AsyncGenerator<RawReply> {
  const connection = new AbortController();
  const either = AbortSignal.any(signal ? [signal, connection.signal] : [connection.signal]);
  const startTimer = () => setTimeout(() => connection.abort(), timeoutMs);
  let timer = startTimer();
  let finished = false;
  try {
    for await (const reply of send(either)) {
      either.throwIfAborted();
      clearTimeout(timer);
      timer = startTimer();
      finished = reply.finish !== undefined;
      yield reply;
    }
    either.throwIfAborted();
    if (!finished) throw new BackendError("", { kind: "broken" });
  } catch (error) {
    throw connection.signal.aborted ? new BackendError("", { kind: "timeout" }) : error;
  } finally {
    clearTimeout(timer);
    connection.abort();
  }
}
