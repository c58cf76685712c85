import {
  chatCompletion,
  chatCompletionStream,
  InferenceClientHubApiError,
  InferenceClientInputError,
  InferenceClientProviderApiError,
  InferenceClientProviderOutputError,
  type InferenceProviderOrPolicy,
  type Options,
  setLogger,
  textGenerationStream,
} from "@huggingface/inference";
import { TooltutorError } from "../../base/errors.ts";
import { retryAfterMs, scopeOfStatus, ServiceError, withRetries } from "../../requests/retry.ts";
import { hubUrl } from "../../runtime/hub.ts";
import type { Backend, BackendSettings } from "./backend.ts";
import {
  chatFields,
  completionFields,
  OPENAI_ID_PATTERN,
  readChunks,
  readWhole,
} from "./openai_format.ts";
import { ServiceFault } from "./service_fault.ts";

const POLICIES = ["fastest", "cheapest", "preferred"];

function asFault(error: unknown): unknown {
  if (error instanceof InferenceClientProviderOutputError) {
    return new ServiceFault(error.message, { kind: "unreadable" });
  }
  const fromHub = error instanceof InferenceClientHubApiError;
  if (!fromHub && !(error instanceof InferenceClientProviderApiError)) return error;
  const { status, body } = error.httpResponse;
  const words = typeof body === "string" ? body : JSON.stringify(body);
  return new ServiceFault(`${status} ${words}`, {
    kind: status === 200 ? "broken" : undefined,
    status,
    code: fromHub && status === 404 ? "model_not_found" : undefined,
  });
}

/** The other clients' policy, in place of this one's, which repeats a 503 at once and for ever. */
async function fetchWithRetries(url: string, init: RequestInit, retries: number) {
  let last: Response | undefined;
  const send = async () => {
    await last?.body?.cancel();
    last = await fetch(url, init).catch(() => undefined);
    if (last && scopeOfStatus(last.status) !== "attempt") return;
    throw new ServiceError("", "attempt", retryAfterMs(last?.headers));
  };
  // The last refusal goes to the client, which reads its words.
  await withRetries(send, retries, init.signal ?? undefined).catch(() => {});
  if (last) return last;
  throw new ServiceFault("", { kind: "unreachable" });
}

/** Hugging Face's Inference Providers. `model` may end in `:provider` or `:policy`. */
export function connect({ model, key: accessToken, url, retries }: BackendSettings): Backend {
  // The client would take anything else for a provider's own key, and send it to that provider.
  if (!accessToken?.startsWith("hf_")) {
    throw new TooltutorError(
      "HF_TOKEN is not a Hugging Face token. Set it to one that starts hf_.",
    );
  }
  setLogger({ ...console, log() {} }); // or it prints its choice of provider for every request

  const hub = hubUrl();
  const options = (signal: AbortSignal): Options => ({
    retry_on_error: false,
    // The client's addresses are fixed, and its look-up on the Hub has no signal and no token.
    fetch(address, init) {
      const target = String(address).replace(
        /^https:\/\/(router\.)?huggingface\.co/,
        (_, isRouter) => isRouter ? url : hub,
      );
      const headers = new Headers(init?.headers);
      headers.set("authorization", `Bearer ${accessToken}`);
      return fetchWithRetries(target, { ...init, headers, signal }, retries);
    },
  });

  return {
    idPattern: OPENAI_ID_PATTERN,
    async *chat(conversation, ask) {
      const body = { accessToken, model, ...chatFields(conversation, ask) };
      try {
        if (ask.stream) yield* readChunks(chatCompletionStream(body, options(ask.signal)));
        else yield readWhole(await chatCompletion(body, options(ask.signal)));
      } catch (error) {
        throw asFault(error);
      }
    },
    async *complete(inputs, ask) {
      const [id, suffix = "auto"] = model.split(":");
      const provider = (POLICIES.includes(suffix) ? "auto" : suffix) as InferenceProviderOrPolicy;
      // Always a stream: the client strips the finish reason and the usage from a whole reply.
      const fields = completionFields({ ...ask, stream: true });
      const body = { accessToken, model: id, provider, inputs, ...fields };
      try {
        yield* readChunks(textGenerationStream(body, options(ask.signal)));
      } catch (error) {
        if (!(error instanceof InferenceClientInputError)) throw asFault(error);
        throw new ServiceFault(error.message, { kind: "chat only" });
      }
    },
  };
}
