import { TooltutorError } from "../../base/errors.ts";
import { findAccess, HF_ROUTER, type Service } from "../../config/keys.ts";
import type { ReasoningEffort } from "../../config/schema.ts";
import { DEFAULT_MODELS } from "../defaults.ts";
import type { Backend, ClientSettings } from "./backend.ts";
import { HostedModel } from "./hosted_model.ts";

export { HostedModel };

const DEFAULT_TIMEOUT_SECONDS = 600;
const MAX_TIMEOUT_SECONDS = 86_400;

interface HostedService extends Service {
  /** Imports the client on first use, so that importing Tooltutor stays quick. */
  load(): Promise<{ connect(settings: ClientSettings): Backend }>;
}

const SERVICES: Record<string, HostedService> = {
  "openai:": {
    keyVariable: "OPENAI_API_KEY",
    keyPage: "https://platform.openai.com/api-keys",
    urlVariable: "OPENAI_BASE_URL",
    defaultUrl: "https://api.openai.com/v1",
    keylessElsewhere: true,
    load: () => import("./openai.ts"),
  },
  "anthropic:": {
    keyVariable: "ANTHROPIC_API_KEY",
    keyPage: "https://platform.claude.com/settings/keys",
    urlVariable: "ANTHROPIC_BASE_URL",
    defaultUrl: "https://api.anthropic.com",
    load: () => import("./anthropic.ts"),
  },
  "hf-api:": { ...HF_ROUTER, load: () => import("./hf_providers.ts") },
};

/** How the spec of a hosted model starts, colon included. */
export const HOSTED_PREFIXES: readonly string[] = Object.keys(SERVICES);

export interface HostedOptions {
  /** Holds keys that the environment lacks. By default `.env` in the working folder. */
  envFile?: string;
  /** The longest wait for a reply, or for the next piece of a streamed one. 600 by default. */
  timeoutSeconds?: number;
  /** How often to send a request again after a temporary error. 2 by default. */
  retries?: number;
  /** By default a model at OpenAI reasons as little as it can, and others as their service likes. */
  reasoningEffort?: ReasoningEffort;
}

/** Opens `openai:MODEL`, `anthropic:MODEL` or `hf-api:MODEL[:PROVIDER]`. It sends no request. */
export async function openHosted(spec: string, options: HostedOptions = {}): Promise<HostedModel> {
  const { envFile, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, retries = 2 } = options;
  const prefix = HOSTED_PREFIXES.find((prefix) => spec.startsWith(prefix));
  const model = prefix && spec.slice(prefix.length).trim();
  if (!prefix || !model) {
    const forms = HOSTED_PREFIXES.map((prefix) => `${prefix}MODEL`).join(", ");
    throw new TooltutorError(`"${spec}" names no hosted model. Write one of ${forms}.`);
  }
  if (!(timeoutSeconds > 0 && timeoutSeconds <= MAX_TIMEOUT_SECONDS)) {
    throw new TooltutorError(
      `timeoutSeconds is ${timeoutSeconds}. Use a number above 0, up to ${MAX_TIMEOUT_SECONDS}.`,
    );
  }
  // Left alone, the default models would spend much of a reply's limit on reasoning.
  const isDefault = Object.values(DEFAULT_MODELS).includes(spec);
  const { reasoningEffort = isDefault ? "none" : undefined } = options;
  const service = SERVICES[prefix];
  const access = findAccess(service, envFile);
  const timeoutMs = Math.ceil(timeoutSeconds * 1000);
  const backend = (await service.load()).connect({ ...access, model, timeoutMs, reasoningEffort });
  return new HostedModel(backend, { spec, service, access }, timeoutMs, retries);
}
