import {
  chatCompletion,
  chatCompletionStream,
  InferenceClientInputError,
  InferenceClientProviderOutputError,
  type InferenceProviderOrPolicy,
  type Options,
  setLogger,
  textGenerationStream,
} from "@huggingface/inference";
import { TooltutorError } from "../../base/errors.ts";
import { hubUrl } from "../../runtime/hub.ts";
import type { Backend, ClientSettings } from "./backend.ts";
import { BackendError } from "./backend_error.ts";
import {
  chatFields,
  completionFields,
  OPENAI_ID_PATTERN,
  readChunks,
  readWhole,
} from "./openai_format.ts";

const POLICIES = ["fastest", "cheapest", "preferred"];
const BUILT_IN_ADDRESS = /^https:\/\/(router\.)?huggingface\.co/;

/** Hugging Face's Inference Providers. `model` may end in `:provider` or `:policy`. */
export function connect(
  { model, key: accessToken, url, reasoningEffort }: ClientSettings,
): Backend {
  // The client treats any other key as a provider's own, and sends it straight to that provider.
  if (!accessToken?.startsWith("hf_")) {
    throw new TooltutorError(
      "HF_TOKEN is not a Hugging Face token. Set it to one that starts hf_.",
    );
  }
  setLogger({ ...console, log() {} }); // or it prints its choice of provider for every request

  const hub = hubUrl();
  const options = (signal: AbortSignal): Options => ({
    // The client has no setting for its addresses, and asks the Hub with no token and no signal.
    async fetch(address, init) {
      const isHub = String(address).startsWith("https://huggingface.co/");
      const target = String(address).replace(BUILT_IN_ADDRESS, isHub ? hub : url);
      const headers = new Headers(init?.headers);
      headers.set("authorization", `Bearer ${accessToken}`);
      const response = await fetch(target, { ...init, headers, signal })
        .catch(() => Promise.reject(new BackendError("", { kind: "unreachable" })));
      if (response.ok) return response;
      // Left to the client, a 503 is repeated at once and for ever, and Retry-After is lost.
      const { status } = response;
      throw new BackendError(`${status} ${await response.text()}`, {
        status,
        code: isHub && status === 404 ? "model_not_found" : undefined,
        headers: response.headers,
      });
    },
  });

  return {
    idPattern: OPENAI_ID_PATTERN,
    async *chat(conversation, settings, signal) {
      const body = { accessToken, model, ...chatFields(conversation, settings, reasoningEffort) };
      if (settings.stream) yield* readChunks(chatCompletionStream(body, options(signal)));
      else yield readWhole(await chatCompletion(body, options(signal)));
    },
    complete(inputs, settings, signal) {
      const [id, suffix = "auto"] = model.split(":");
      const provider = (POLICIES.includes(suffix) ? "auto" : suffix) as InferenceProviderOrPolicy;
      // Always streamed, since the client strips the finish reason and usage from a whole reply.
      const fields = completionFields({ ...settings, stream: true });
      const body = { accessToken, model: id, provider, inputs, ...fields };
      return readChunks(textGenerationStream(body, options(signal)));
    },
    readError(error) {
      if (error instanceof InferenceClientProviderOutputError) {
        return new BackendError(error.message, { kind: "unreadable" });
      }
      if (error instanceof InferenceClientInputError) {
        return new BackendError(error.message, { kind: "unsupported" });
      }
    },
  };
}
