import type { z } from "zod";
import { printable } from "../display/view.ts";
import { ServiceError } from "../requests/retry.ts";
import type { Source } from "../traces/view.ts";

const TIMEOUT_MS = 60_000;

/** A search engine on the web. Making one reads no key, so that its cache opens without. */
export interface SearchService {
  /** All that decides a reply, beside the query. */
  params: Record<string, string | number | boolean>;
  dollarsPerSearch: number;
  /** Finds the address and the key, or says how to set them. It sends nothing. */
  connect(): Promise<SearchConnection>;
  sourcesOf(reply: unknown): Source[];
}

export interface SearchConnection {
  /** The service's published limit. A server of the user's own has none. */
  requestsPerMinute: number | null;
  /** One attempt. It gives the whole reply, or throws a `ServiceError`. */
  send(query: string, signal?: AbortSignal): Promise<unknown>;
}

/** A request's status, headers and body, which is undefined where it is not JSON. */
export async function exchange(
  url: string,
  urlVariable: string,
  { signal, ...init }: RequestInit,
): Promise<{ status: number; headers: Headers; body: unknown }> {
  const signals = [AbortSignal.timeout(TIMEOUT_MS), ...signal ? [signal] : []];
  try {
    const response = await fetch(url, { ...init, signal: AbortSignal.any(signals) });
    const body = await response.json().catch((error) => {
      if (!(error instanceof SyntaxError)) throw error;
    });
    return { status: response.status, headers: response.headers, body };
  } catch {
    signal?.throwIfAborted();
    const cure = `Check the network, and ${urlVariable} if you set it.`;
    throw new ServiceError(`${new URL(url).host} gave no whole reply. ${cure}`, "attempt");
  }
}

/** A reply in the wrong shape must not reach the cache, where it would stay. */
export function checkedReply(body: unknown, schema: z.ZodType, urlVariable: string): unknown {
  if (schema.safeParse(body).success) return body;
  const cure = `Check that ${urlVariable}, if you set it, is the API's address.`;
  throw new ServiceError(`The search reply is not in the API's format. ${cure}`, "attempt");
}

export function checkQueryLength(query: string, limit: number): void {
  const { length } = [...query];
  if (length <= limit) return;
  throw new ServiceError(`The query has ${length} characters. Use at most ${limit}.`, "request");
}

/** A server's own words, short enough for a message. */
export function quoted(words: string | undefined): string {
  return words ? ` (${printable(words.replace(/\s+/g, " ").slice(0, 300))})` : "";
}
