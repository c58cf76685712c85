import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { digest } from "../../base/digest.ts";
import { messageOf, TooltutorError } from "../../base/errors.ts";
import { writeWhole } from "../../base/files.ts";
import { retryAfterMs, scopeOfStatus, ServiceError, withRetries } from "../../requests/retry.ts";
import { homePath } from "../../runtime/home.ts";
import { accessToken, withoutToken } from "../../runtime/hub.ts";

export const MAX_DOWNLOAD_BYTES = 100e6;
const RETRIES = 3;
const TIMEOUT_MS = 300_000;

/** Where a benchmark's files are published. */
export interface Publisher {
  benchmark: string;
  /** The address of their folder. */
  url: string;
  /** The Hub page whose terms must be accepted. Only a gated publisher is sent HF_TOKEN. */
  terms?: string;
}

export class NotPublished extends TooltutorError {}

function orMirror(publisher: Publisher): Publisher {
  const { benchmark } = publisher;
  const mirror = Deno.env.get("TOOLTUTOR_BENCHMARKS_URL")?.replace(/\/+$/, "");
  return mirror ? { benchmark, url: `${mirror}/${benchmark}` } : publisher;
}

/** Named by the address, so that a mirror's files never pass for the publisher's. */
export function cacheOf(publisher: Publisher): string {
  return homePath("benchmarks", publisher.benchmark, digest(orMirror(publisher).url));
}

async function bytesAt(url: string, headers: HeadersInit, terms?: string): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const { status } = response;
    if (!response.ok) {
      await response.body?.cancel();
      if (status === 404) throw new NotPublished("HTTP 404");
      const gate = terms && [401, 403].includes(status)
        ? `: it is gated, so accept its terms at ${terms} and set HF_TOKEN`
        : "";
      const wait = retryAfterMs(response.headers);
      throw new ServiceError(`HTTP ${status}${gate}`, scopeOfStatus(status), wait);
    }
    let size = 0;
    for await (const chunk of response.body ?? []) {
      if ((size += chunk.length) > MAX_DOWNLOAD_BYTES) {
        throw new TooltutorError(`it is over the limit of ${MAX_DOWNLOAD_BYTES / 1e6} MB`);
      }
      chunks.push(chunk);
    }
  } catch (error) {
    if (error instanceof TooltutorError) throw error;
    throw new ServiceError(`${messageOf(error)}; check the network`, "attempt");
  }
  return await new Blob(chunks as BlobPart[]).bytes();
}

/**
 * Fetches those of `files` that are not yet here, and gives `read` their folder. If it can't read
 * them they are removed, so that a proxy's sign-in page is not kept in a benchmark's place.
 */
export async function withDownloads<T>(
  publisher: Publisher,
  files: string[],
  read: (folder: string) => Promise<T>,
): Promise<T> {
  const { benchmark, url, terms } = orMirror(publisher);
  const token = terms && accessToken();
  const headers: HeadersInit = token ? { Authorization: `Bearer ${token}` } : {};
  const folder = cacheOf(publisher);
  const cure = `To work offline, get the files yourself and give their path: ${benchmark}:PATH.`;
  for (const file of files.filter((file) => !existsSync(`${folder}/${file}`))) {
    const bytes = await withRetries(() => bytesAt(`${url}/${file}`, headers, terms), RETRIES)
      .catch((error) => {
        const Failure = error instanceof NotPublished ? NotPublished : TooltutorError;
        const cause = withoutToken(messageOf(error));
        throw new Failure(`Could not download ${url}/${file} (${cause}). ${cure}`);
      });
    await writeWhole(`${folder}/${file}`, (draft) => Deno.writeFile(draft, bytes));
  }
  try {
    return await read(folder);
  } catch (error) {
    if (!(error instanceof TooltutorError)) throw error;
    await rm(folder, { recursive: true, force: true });
    throw new TooltutorError(
      `What ${url} sent is not ${benchmark}, and was not kept. ${cure}\n${error.message}`,
    );
  }
}
