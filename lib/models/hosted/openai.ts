import OpenAI from "openai";
import type { Backend, BackendSettings, Draft } from "./backend.ts";
import {
  chatFields,
  completionFields,
  OPENAI_ID_PATTERN,
  readChunks,
  readWhole,
} from "./openai_format.ts";
import { ServiceFault } from "./service_fault.ts";

function asFault(error: unknown): unknown {
  if (error instanceof OpenAI.APIConnectionError) {
    const timedOut = error instanceof OpenAI.APIConnectionTimeoutError;
    return new ServiceFault("", { kind: timedOut ? "timeout" : "unreachable" });
  }
  if (!(error instanceof OpenAI.APIError)) return error;
  const { message, status, code, param, headers } = error;
  return new ServiceFault(message, {
    kind: status ? undefined : "broken",
    status,
    code,
    param,
    headers,
  });
}

async function* read(request: Promise<unknown>, stream: boolean): AsyncGenerator<Draft> {
  try {
    const reply = await request;
    if (stream) yield* readChunks(reply as AsyncIterable<unknown>);
    else yield readWhole(reply);
  } catch (error) {
    throw asFault(error);
  }
}

/** OpenAI, or a server with its API, such as vLLM, llama.cpp or Ollama. */
export function connect({ model, key, url, timeoutMs, retries }: BackendSettings): Backend {
  const client = new OpenAI({
    apiKey: key ?? "none", // the client insists on one, and a server without keys ignores it
    baseURL: url,
    timeout: timeoutMs,
    maxRetries: retries,
    logLevel: "off", // it would log error bodies, which can echo the key
  });
  return {
    idPattern: OPENAI_ID_PATTERN,
    chat(conversation, ask) {
      const body = { model, stream: ask.stream, ...chatFields(conversation, ask) };
      return read(client.chat.completions.create(body, { signal: ask.signal }), ask.stream);
    },
    complete(prompt, ask) {
      const body = { model, prompt, stream: ask.stream, ...completionFields(ask) };
      return read(client.completions.create(body, { signal: ask.signal }), ask.stream);
    },
  };
}
