import OpenAI from "openai";
import { DEFAULT_MODELS } from "../defaults.ts";
import type { Backend, ClientSettings, RawReply } from "./backend.ts";
import { BackendError } from "./backend_error.ts";
import {
  chatFields,
  completionFields,
  OPENAI_ID_PATTERN,
  readChunks,
  readWhole,
} from "./openai_format.ts";
import { responsesOf } from "./openai_responses.ts";

async function* read(request: Promise<unknown>, stream: boolean): AsyncGenerator<RawReply> {
  if (stream) yield* readChunks(await request as AsyncIterable<unknown>);
  else yield readWhole(await request);
}

/**
 * OpenAI is asked through Responses, the only route on which its larger models take tools. Other
 * servers, such as vLLM, llama.cpp or Ollama, get Chat Completions unless they refuse it.
 */
export function connect(
  { model, key, url, timeoutMs, reasoningEffort, fetch }: ClientSettings,
): Backend {
  const client = new OpenAI({
    apiKey: key ?? "none", // the client requires a key, and a server without keys ignores it
    baseURL: url,
    fetch,
    timeout: timeoutMs,
    maxRetries: 0,
    logLevel: "off", // it would log error bodies, which can contain the key
  });
  const isOpenAI = /(^|\.)api\.openai\.com$/.test(new URL(url).hostname);
  // So that a gateway to the default model is sent no request that is sure to fail.
  const isDefault = `openai:${model}` === DEFAULT_MODELS.openai;
  const knownRefusals = new Set(isDefault ? ["max_tokens" as const] : []);
  const respond = responsesOf(client, model, reasoningEffort);
  return {
    idPattern: OPENAI_ID_PATTERN,
    chat(conversation, settings, signal) {
      if (isOpenAI || settings.refused.has("chat completions")) {
        return respond(conversation, settings, signal);
      }
      const known = { ...settings, refused: settings.refused.union(knownRefusals) };
      const fields = chatFields(conversation, known, reasoningEffort);
      const body = { model, stream: settings.stream, ...fields };
      return read(client.chat.completions.create(body, { signal }), settings.stream);
    },
    complete(prompt, settings, signal) {
      const body = { model, prompt, stream: settings.stream, ...completionFields(settings) };
      return read(client.completions.create(body, { signal }), settings.stream);
    },
    readError(error) {
      if (!(error instanceof OpenAI.APIError)) return;
      if (error instanceof OpenAI.APIConnectionError) {
        return new BackendError("", { kind: "unreachable" });
      }
      const { message, status, code, param, headers } = error;
      return new BackendError(message, { status, code, param, headers });
    },
  };
}
