/** Downloads a file, whole or not at all. */
import { messageOf } from "../base/errors.ts";
import { writeWhole } from "../base/files.ts";
import { retryAfterMs, scopeOfStatus, ServiceError, withRetries } from "../requests/retry.ts";

const RETRIES = 3;

export class HttpError extends ServiceError {
  constructor(readonly status: number, headers: Headers) {
    super(`HTTP ${status}`, scopeOfStatus(status), retryAfterMs(headers));
  }
}

export interface DownloadOptions {
  /** Sent as a bearer token. */
  token?: string;
  /** The file's size in bytes, where it is known. */
  size?: number;
  maxBytes?: number;
  /** The longest that one attempt may take. */
  timeoutMs?: number;
  /** Gets the number of bytes so far. A retry starts again from 0. */
  onProgress?(bytes: number): void;
}

async function* chunksAt(url: string, options: DownloadOptions): AsyncGenerator<Uint8Array> {
  const { token, size, maxBytes = Infinity, timeoutMs, onProgress } = options;
  let received = 0;
  try {
    const response = await fetch(url, {
      headers: token ? { Authorization: `Bearer ${token}` } : undefined,
      signal: timeoutMs ? AbortSignal.timeout(timeoutMs) : undefined,
    });
    if (!response.ok) {
      await response.body?.cancel();
      throw new HttpError(response.status, response.headers);
    }
    for await (const chunk of response.body ?? []) {
      received += chunk.length;
      if (received > maxBytes) {
        throw new ServiceError(`it is over the limit of ${maxBytes / 1e6} MB`, "request");
      }
      onProgress?.(received);
      yield chunk;
    }
  } catch (error) {
    throw error instanceof ServiceError ? error : new ServiceError(messageOf(error), "attempt");
  }
  if (size !== undefined && received !== size) {
    throw new ServiceError(`got ${received} of ${size} bytes`, "attempt");
  }
}

/** A failed request throws a `ServiceError` with just the cause, for the caller to add a cure. */
export function download(url: string, path: string, options: DownloadOptions): Promise<void> {
  const write = (draft: string) =>
    Deno.writeFile(draft, ReadableStream.from(chunksAt(url, options)));
  return withRetries(() => writeWhole(path, write), RETRIES);
}
