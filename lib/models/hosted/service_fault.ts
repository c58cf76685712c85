import { z } from "zod";
import { messageOf } from "../../base/errors.ts";
import type { Access, Service } from "../../config/keys.ts";
import { printable } from "../../display/view.ts";
import {
  type FaultScope,
  retryAfterMs,
  scopeOfStatus,
  ServiceError,
} from "../../requests/retry.ts";

const MAX_QUOTE_LENGTH = 400;
const NO_CREDIT = /insufficient_quota|credit balance|(spend|usage) limit/i;
const NO_MODEL = /model_not_(found|supported)/;

export interface FaultDetails {
  /** Set where there is no HTTP status to go by. */
  kind?: "unreachable" | "timeout" | "broken" | "unreadable" | "chat only";
  status?: number;
  code?: string | null;
  /** The field of the request that the server blames. */
  param?: string | null;
  headers?: Headers;
}

/** A failure in the same terms for every service. Its message may hold the key. */
export class ServiceFault extends Error {
  constructor(message: string, readonly details: FaultDetails) {
    super(message);
  }
}

/** The model that failed, and how it was reached. */
export interface FaultContext {
  spec: string;
  service: Service;
  access: Access;
}

/** Whether a failed request for a raw completion means that there are none to be had. */
export function meansChatOnly({ message, details }: ServiceFault): boolean {
  if (details.status === 404) {
    return details.code !== "model_not_found" && !/model.*(not exist|not found)/i.test(message);
  }
  return details.status === 405 || details.status === 501 ||
    details.status === 400 && /chat model|chat\/completions|conversational/i.test(message);
}

function causeAndCure(fault: ServiceFault, { service, access }: FaultContext): string {
  const { kind, status = 0, code } = fault.details;
  const { keyVariable, keyPage, urlVariable } = service;
  const says = (pattern: RegExp) => pattern.test(`${code} ${fault.message}`);
  const { host } = new URL(access.url);

  if (kind === "chat only") {
    return "it can't continue raw text. Use `chat`, or a local `hf:` model.";
  }
  if (kind === "unreachable") {
    return `${host} could not be reached. Check the network and ${urlVariable}, and that the ` +
      "server is running.";
  }
  if (kind === "unreadable") {
    return `the reply is not in this API's format. Check that ${urlVariable} is the API's address.`;
  }
  if (kind === "timeout" || status === 408 || status === 504) {
    return "the request timed out. Try again, ask for fewer tokens, or raise timeoutSeconds.";
  }
  if (status === 401) {
    return access.key
      ? `${host} did not accept ${keyVariable}. Set it to a current key from ${keyPage}.`
      : `${host} wants a key. Set ${keyVariable}.`;
  }
  if (status === 402 || says(NO_CREDIT)) {
    return "the account has no credit left. Add some or raise its spending limit; a retry " +
      "won't help.";
  }
  if (status === 403) {
    return `the key may not use this model. Check the permissions of ${keyVariable} at ${keyPage}.`;
  }
  if (status === 404 || says(NO_MODEL)) {
    return `the model was not found at ${host}. Check its name, and ${urlVariable} if you set it.`;
  }
  if (status === 429 || says(/rate_limit/)) {
    return "the rate limit was reached. Wait a minute, or send fewer requests at once.";
  }
  if (status === 413 || says(/context[ _](length|size|window)|prompt is too long/i)) {
    return "the request is too large. Shorten the conversation, or ask for fewer tokens.";
  }
  if (status === 503 || status === 529 || says(/overloaded/i)) {
    return "the service is overloaded, or still loading the model. Try again shortly.";
  }
  if (kind === "broken") return "the reply broke off before its end. Try again.";
  if (status >= 500 || status === 409) return "the service failed. Try again later.";
  if (says(/reasoning_effort/)) {
    return "it takes no tools on the chat completions route. Choose another model.";
  }
  return "the request was rejected. Mend what the service names, or choose another model.";
}

function scopeOf({ message, details: { kind, status = 0, code } }: ServiceFault): FaultScope {
  if ([NO_CREDIT, NO_MODEL].some((pattern) => pattern.test(`${code} ${message}`))) return "account";
  if (kind) return kind === "chat only" ? "request" : "attempt";
  return scopeOfStatus(status);
}

function quote(words: string, { service, access: { key } }: FaultContext): string {
  // The key goes before the text is shortened, which could leave half of it. A key of a letter
  // or two is a placeholder, and removing it would only garble the words.
  const safe = key && key.length > 2 ? words.replaceAll(key, service.keyVariable) : words;
  return printable(safe.replace(/\s+/g, " ").trim().slice(0, MAX_QUOTE_LENGTH));
}

function asServiceFault(error: unknown): ServiceFault {
  if (error instanceof ServiceFault) return error;
  if (error instanceof z.ZodError) return new ServiceFault("", { kind: "unreadable" });
  // The clients name every failure up to the reply's first byte, so this came after it. A JSON
  // error quotes a scrap of the reply, which could be part of the key.
  return new ServiceFault(error instanceof SyntaxError ? "" : messageOf(error), { kind: "broken" });
}

/** What to tell the user. The first error is not kept as a cause, since it may hold the key. */
export function explainFault(error: unknown, context: FaultContext): ServiceError {
  const fault = asServiceFault(error);
  // A 401 may echo just a part of the key, which can't be searched for.
  const words = fault.details.status === 401 ? "" : quote(fault.message, context);
  return new ServiceError(
    `${context.spec}: ${causeAndCure(fault, context)}${words && ` (${words})`}`,
    scopeOf(fault),
    retryAfterMs(fault.details.headers),
  );
}
