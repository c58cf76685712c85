/** Turns a hosted service's failure into a message with its cause and cure. */
import { z } from "zod";
import { messageOf } from "../../base/errors.ts";
import type { Access, Service } from "../../config/keys.ts";
import { quoteServer } from "../../requests/quote.ts";
import {
  type FaultScope,
  retryAfterMs,
  scopeOfStatus,
  ServiceError,
} from "../../requests/retry.ts";
import { DEFAULT_MODELS } from "../defaults.ts";
import { PromptTooLong } from "../local/prompt_limit.ts";

interface ErrorDetails {
  /** For failures with no HTTP status. With neither, the error came in the middle of a stream. */
  kind?: "unreachable" | "timeout" | "broken" | "unreadable" | "unsupported";
  status?: number;
  code?: string | null;
  /** The field of the request that the server blames. */
  param?: string | null;
  headers?: Headers;
}

/** A failure in the same terms for every service. Never show it: its message may hold the key. */
export class BackendError extends Error {
  constructor(message: string, readonly details: ErrorDetails) {
    super(message);
  }
}

/** A hosted model's name, and how it is reached. */
export interface Endpoint {
  spec: string;
  service: Service;
  access: Access;
}

/** For errors that the service's client did not name, which come from reading the reply. */
export function asBackendError(error: unknown): BackendError {
  if (error instanceof BackendError) return error;
  if (error instanceof z.ZodError) return new BackendError("", { kind: "unreadable" });
  // A JSON error quotes a few characters of the reply, which could be part of the key.
  return new BackendError(error instanceof SyntaxError ? "" : messageOf(error), { kind: "broken" });
}

/** Whether a failed request for a raw completion means that the model only chats. */
function meansChatOnly({ message, details: { kind, status, code } }: BackendError): boolean {
  if (status === 404) {
    return code !== "model_not_found" && !/model.*(not exist|not found)/i.test(message);
  }
  return kind === "unsupported" || status === 405 || status === 501 ||
    status === 400 && /chat model|chat\/completions|conversational/i.test(message);
}

type Diagnosis = [scope: FaultScope | "too long", causeAndCure: string];

function diagnose(error: BackendError, { spec, service, access }: Endpoint): Diagnosis {
  const { kind, status = 0, code, param } = error.details;
  const { keyVariable, keyPage, urlVariable } = service;
  const says = (pattern: RegExp) => pattern.test(`${code} ${param} ${error.message}`);
  const { host } = new URL(access.url);

  if (kind === "unreachable") {
    const cure = `Check the network and ${urlVariable}, and that the server is running.`;
    return ["attempt", `${host} could not be reached. ${cure}`];
  }
  if (kind === "unreadable") {
    const cure = `Check that ${urlVariable} is the API's address.`;
    return ["attempt", `the reply is not in this API's format. ${cure}`];
  }
  if (kind === "timeout" || status === 408 || status === 504) {
    const cure =
      "Try again or ask for fewer tokens. With openHosted, you can raise timeoutSeconds.";
    return ["attempt", `the request timed out. ${cure}`];
  }
  if (status === 401 && says(/missing scopes/i)) {
    const cure = `Give ${keyVariable} the permission to write Responses at ${keyPage}.`;
    return ["account", `the key is restricted. ${cure}`];
  }
  if (status === 401) {
    if (!access.key) return ["account", `${host} wants a key. Set ${keyVariable}.`];
    const cure = `Set it to a current key from ${keyPage}.`;
    return ["account", `${host} did not accept ${keyVariable}. ${cure}`];
  }
  if (status === 402 || says(/insufficient_quota|credit balance|(spend|usage) limit/i)) {
    const cure = "Add some or raise its spending limit; a retry won't help.";
    return ["account", `the account has no credit left. ${cure}`];
  }
  if (status === 403) {
    const cure = `Check the permissions of ${keyVariable} at ${keyPage}.`;
    return ["account", `the key may not use this model. ${cure}`];
  }
  if (
    status === 404 || says(/model_not_(found|supported)/) || status === 410 ||
    says(/\bmodel \S+ (has been|is) (deprecated|decommissioned|retired|shut down)/i)
  ) {
    const example = DEFAULT_MODELS[spec.split(":")[0]];
    const cure = `Check its name, and ${urlVariable} if you set it. If it was retired, set ` +
      "teacher.model, evaluation.judge_model or the flag that named it to a current model" +
      (example && example !== spec ? `, such as ${example}.` : ".");
    return ["account", `the model was not found at ${host}. ${cure}`];
  }
  if (status === 429 || says(/rate_limit/)) {
    const cure = "Wait a minute, or send fewer requests at once.";
    return ["attempt", `the rate limit was reached. ${cure}`];
  }
  if (status === 413 || says(/context[ _](length|size|window)|prompt is too long/i)) {
    const cure = "Shorten the conversation, or ask for fewer tokens.";
    return ["too long", `the request is too large. ${cure}`];
  }
  if (status === 503 || status === 529 || says(/overloaded/i)) {
    return ["attempt", "the service is overloaded, or still loading the model. Try again shortly."];
  }
  if (!status && kind !== "unsupported") {
    return ["attempt", "the reply broke off before its end. Try again."];
  }
  if (scopeOfStatus(status) === "attempt") {
    return ["attempt", "the service failed. Try again later."];
  }
  if (says(/tools with reasoning_effort/i)) {
    return ["request", "it takes no tools at this address. Choose another model."];
  }
  if (says(/reasoning[._]effort|output_config|effort parameter/)) {
    const cure = "Change teacher.reasoning_effort, or choose another model.";
    return ["account", `it can't be used at this reasoning effort. ${cure}`];
  }
  const cure = "Fix what the service names, or choose another model.";
  return ["request", `the request was rejected. ${cure}`];
}

/** The error for the user. It does not keep `error` as its cause, since that may hold the key. */
export function explainError(
  error: BackendError,
  endpoint: Endpoint,
  method: "chat" | "complete",
): ServiceError {
  const { spec, service: { keyVariable }, access: { key } } = endpoint;
  const { status, headers } = error.details;
  const [scope, causeAndCure]: Diagnosis = method === "complete" && meansChatOnly(error)
    ? ["request", "it can't continue raw text. Use `chat`, or a local `hf:` model."]
    : diagnose(error, endpoint);
  const quote = quoteServer(error.message, { status, key, keyVariable });
  const message = `${spec}: ${causeAndCure}${quote}`;
  if (scope === "too long") return new PromptTooLong(message);
  return new ServiceError(message, scope, retryAfterMs(headers));
}
