/**
 * What the stand-ins for hosted services share. Each takes a `script`, a function (async or not)
 * of the request's body and its number from 0, which gives a text, a `Response`, or some of:
 *
 *     text, calls: [{ name, arguments }], thinking, refusal, filtered, cutOff,
 *     breaks: "closes" | "errs" | "garbles" | "stalls"     (what a stream does halfway)
 *
 * Arguments that are a string are sent as written.
 */
import { setTimeout as sleep } from "node:timers/promises";

export const USAGE = { inputTokens: 11, outputTokens: 7 };

/** Listens on a free loopback port. `requests` has the body of each POST. */
export function serve(handle, envOf) {
  const requests = [];
  const closing = new AbortController();
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const body = request.method === "POST" ? await request.json() : undefined;
    const number = body && requests.push(body) - 1;
    const { headers } = request;
    const path = new URL(request.url).pathname;
    return await handle({ path, headers, body, number, closing: closing.signal });
  });
  const url = `http://127.0.0.1:${server.addr.port}`;
  const close = async () => {
    if (closing.signal.aborted) return;
    closing.abort();
    await server.shutdown();
  };
  return { url, env: envOf(url), requests, close, [Symbol.asyncDispose]: close };
}

export const failure = (status, body) => Response.json(body, { status });

export async function scripted(script, { body, number }) {
  const reply = await script(body, number);
  if (reply instanceof Response) return reply;
  return { text: "", calls: [], ...typeof reply === "string" ? { text: reply } : reply };
}

export const jsonOf = (args) => typeof args === "string" ? args : JSON.stringify(args);

/** Short enough that a stop string falls across several. */
export const piecesOf = (text) => text.match(/[^]{1,3}/gu) ?? [];

/** The reply of a model that halts at the first of `stops`. */
export function stopped(reply, stops, keepsStop = false) {
  const [first] = (stops ?? []).map((stop) => ({ stop, at: reply.text.indexOf(stop) }))
    .filter(({ at }) => at >= 0).sort((a, b) => a.at - b.at);
  if (!first) return reply;
  const text = reply.text.slice(0, first.at) + (keepsStop ? first.stop : "");
  return { text, calls: [], stop: first.stop };
}

export function eventStream(events, { breaks }, errorEvent, closing) {
  const half = events.slice(0, Math.ceil(events.length / 2));
  const garbled = "event: message_delta\ndata: {oops\n\n";
  const sent = {
    closes: half,
    stalls: half,
    errs: [...half, errorEvent],
    garbles: [...half, garbled],
  };
  async function* bytes() {
    for (const event of sent[breaks] ?? events) yield new TextEncoder().encode(event);
    if (breaks === "stalls") await sleep(60_000, undefined, { signal: closing }).catch(() => {});
  }
  const headers = { "content-type": "text/event-stream" };
  return new Response(ReadableStream.from(bytes()), { headers });
}
