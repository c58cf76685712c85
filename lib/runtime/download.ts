/** Downloads a file, going on from where an earlier attempt or run stopped. */
import { existsSync } from "node:fs";
import pTimeout from "p-timeout";
import { sha256Of } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { retryAfterMs, scopeOfStatus, ServiceError, withRetries } from "../requests/retry.ts";
import { PartialFile } from "./partial_file.ts";

/** In a row with no progress. */
const RETRIES = 3;
const STALL_SECONDS = 30;

export class HttpError extends ServiceError {
  constructor(readonly status: number, headers: Headers) {
    super(`HTTP ${status}`, scopeOfStatus(status), retryAfterMs(headers));
  }
}

export interface DownloadOptions {
  /** Sent as a bearer token, and not passed on by a redirect to another host. */
  token?: string;
  /** The file's size in bytes, for an address whose file never changes. */
  size?: number;
  sha256?: string;
  maxBytes?: number;
  /** Gets the number of bytes so far. */
  onProgress?(bytes: number): void;
}

/** Waits for a server's next bytes. Any failure, silence included, is one that a retry may mend. */
function fromNetwork<T>(next: Promise<T>): Promise<T> {
  const seconds = Math.max(0, Number(Deno.env.get("HF_HUB_DOWNLOAD_TIMEOUT"))) || STALL_SECONDS;
  const message = `nothing arrived for ${seconds} s`;
  return pTimeout(next, { milliseconds: seconds * 1000, message })
    .catch((error) => Promise.reject(new ServiceError(messageOf(error), "attempt")));
}

function hangUpOnExit(): { signal: AbortSignal } & Disposable {
  const controller = new AbortController();
  return { signal: controller.signal, [Symbol.dispose]: () => controller.abort() };
}

/** `fetch` for a small reply, such as a listing, with a download's timeout and with retries. */
export const patientFetch: typeof fetch = (url, init) =>
  withRetries(async () => {
    using connection = hangUpOnExit();
    const response = await fromNetwork(fetch(url, { ...init, signal: connection.signal }));
    const { status, headers } = response;
    if (scopeOfStatus(status) === "attempt") throw new HttpError(status, headers);
    return new Response(await fromNetwork(response.arrayBuffer()), response);
  }, RETRIES - 1);

/** What If-Range accepts: a strong ETag, or else the file's date. */
function versionIn(headers: Headers): string {
  const etag = headers.get("etag");
  return etag && !etag.startsWith("W/") ? etag : headers.get("last-modified") ?? "";
}

/** Asks for the bytes that `partial` lacks, and empties it if the server sends the whole file. */
async function askForRest(
  url: string,
  partial: PartialFile,
  { token, size, sha256 }: DownloadOptions,
  signal: AbortSignal,
): Promise<{ body: Response["body"]; total?: number }> {
  // A checksum finds any change, and the Hub's stores need not agree on an ETag.
  const version = sha256 ? "" : partial.version;
  const from = version || size !== undefined ? partial.size : 0;
  const asked = {
    "accept-encoding": "identity",
    ...token && { authorization: `Bearer ${token}` },
    ...from > 0 && { range: `bytes=${from}-`, ...version && { "if-range": version } },
  };
  const { ok, status, headers, body } = await fromNetwork(fetch(url, { headers: asked, signal }));
  if (status === 206 || status === 416) {
    const [, start, total] = headers.get("content-range")?.match(/(\d+)-\d+\/(\d+)?/) ?? [];
    const isSameFile = !version || [version, ""].includes(versionIn(headers));
    if (Number(start) === from && isSameFile) return { body, total: size ?? (+total || undefined) };
    await partial.restart();
    throw new ServiceError("the server sent the wrong part of the file", "attempt");
  }
  if (!ok) throw new HttpError(status, headers);
  const length = Number(headers.get("content-length") ?? size);
  // Such as a proxy's own page, for which the bytes so far must not be given up.
  if (size !== undefined && length !== size && from > 0) {
    throw new ServiceError(`got ${length} of ${size} bytes`, "attempt");
  }
  await partial.restart(versionIn(headers));
  return { body, total: size };
}

async function fetchRest(url: string, partial: PartialFile, options: DownloadOptions) {
  const { maxBytes = Infinity, onProgress } = options;
  using connection = hangUpOnExit();
  const { body, total } = await askForRest(url, partial, options, connection.signal);
  const reader = body?.getReader();
  const from = partial.size;
  let bytes = from;
  while (reader && bytes <= Math.min(total ?? Infinity, maxBytes)) {
    const { value } = await fromNetwork(reader.read());
    if (!value) break;
    await partial.append(value);
    bytes += value.length;
    onProgress?.(bytes);
  }
  if (bytes > maxBytes) {
    await partial.restart();
    throw new ServiceError(`it is over the limit of ${maxBytes / 1e6} MB`, "request");
  }
  if (total === undefined || bytes === total) return;
  // A short reply that ended in good order may not be the file's start, unless a checksum will say.
  if (bytes > total || !from && !options.sha256) await partial.restart();
  throw new ServiceError(`got ${bytes} of ${total} bytes`, "attempt");
}

async function complete(url: string, partial: PartialFile, options: DownloadOptions) {
  const { size, sha256 } = options;
  if (partial.size !== size) await fetchRest(url, partial, options);
  if (!sha256 || await sha256Of(partial.path) === sha256) return;
  await partial.restart();
  throw new ServiceError("what arrived does not match its checksum", "attempt");
}

/**
 * The file appears at `path` only when it is whole. A failed request throws a `ServiceError` with
 * just the cause, for the caller to add a cure.
 */
export async function download(url: string, path: string, options: DownloadOptions): Promise<void> {
  try {
    await using partial = await PartialFile.lock(path);
    for (let most = partial.size; !existsSync(path); most = partial.size) {
      try {
        await withRetries(() => complete(url, partial, options), RETRIES);
        await partial.finish();
      } catch (error) {
        const isTemporary = error instanceof ServiceError && error.scope === "attempt";
        if (!isTemporary || partial.size <= most) throw error;
      }
    }
  } catch (error) {
    if (error instanceof TooltutorError) throw error;
    throw new TooltutorError(`Could not write ${path}: ${messageOf(error)}`, { cause: error });
  }
}
