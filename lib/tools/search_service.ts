import type { z } from "zod";
import { type FaultScope, retryAfterMs, scopeOfStatus, ServiceError } from "../requests/retry.ts";
import type { Source } from "../traces/view.ts";

const TIMEOUT_MS = 60_000;

/** A search engine on the web. Only `connect` needs a key, so reading its cache needs none. */
export interface SearchService {
  /** The settings that affect a reply. With the query, they make its key in the cache. */
  params: Record<string, string | number | boolean>;
  dollarsPerSearch: number;
  /** Finds the address and the key, or says how to set them. It sends nothing. */
  connect(): SearchConnection;
  sourcesOf(reply: unknown): Source[];
}

export interface SearchConnection {
  /** The service's published limit. A server of the user's own has none. */
  requestsPerMinute: number | null;
  /** One attempt. It gives the whole reply, or throws a `ServiceError`. */
  send(query: string, signal?: AbortSignal): Promise<unknown>;
}

/** How to read one service's replies. */
export interface SearchApi {
  urlVariable: string;
  replySchema: z.ZodType;
  /** What went wrong, if anything. Without a scope, the status decides whether to retry. */
  failureIn(status: number, body: unknown): { message: string; scope?: FaultScope } | undefined;
}

/** Sends one request. It gives a reply in the API's format, or throws a `ServiceError`. */
export async function requestSearch(
  { urlVariable, replySchema, failureIn }: SearchApi,
  url: string,
  { signal, ...init }: RequestInit,
): Promise<unknown> {
  const signals = [AbortSignal.timeout(TIMEOUT_MS), ...signal ? [signal] : []];
  let response: Response, body: unknown;
  try {
    response = await fetch(url, { ...init, signal: AbortSignal.any(signals) });
    body = await response.json().catch((error) => {
      if (!(error instanceof SyntaxError)) throw error;
    });
  } catch {
    signal?.throwIfAborted();
    const cure = `Check the network, and ${urlVariable} if you set it.`;
    throw new ServiceError(`${new URL(url).host} gave no complete reply. ${cure}`, "attempt");
  }
  const failure = failureIn(response.status, body);
  if (failure) {
    const { message, scope = scopeOfStatus(response.status) } = failure;
    throw new ServiceError(message, scope, retryAfterMs(response.headers));
  }
  // Checked here, since a bad reply that reached the cache would stay there.
  if (replySchema.safeParse(body).success) return body;
  const cure = `Check that ${urlVariable}, if you set it, is the API's address.`;
  throw new ServiceError(`The search reply is not in the API's format. ${cure}`, "attempt");
}

export function checkQueryLength(query: string, limit: number): void {
  const { length } = [...query];
  if (length <= limit) return;
  throw new ServiceError(`The query has ${length} characters. Use at most ${limit}.`, "request");
}
