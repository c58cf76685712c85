import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { digest } from "../../base/digest.ts";
import { TooltutorError } from "../../base/errors.ts";
import { ServiceError } from "../../requests/retry.ts";
import { download, HttpError } from "../../runtime/download.ts";
import { homePath } from "../../runtime/home.ts";
import { accessToken, SIGN_IN, withoutToken } from "../../runtime/hub.ts";

export const MAX_DOWNLOAD_BYTES = 100e6;

/** Where a benchmark's files are published. */
export interface Publisher {
  benchmark: string;
  /** The address of their folder. */
  url: string;
  /** The Hub page whose terms must be accepted. HF_TOKEN is sent only if this is set. */
  terms?: string;
}

export class NotPublished extends TooltutorError {}

function orMirror(publisher: Publisher): Publisher {
  const { benchmark } = publisher;
  const mirror = Deno.env.get("TOOLTUTOR_BENCHMARKS_URL")?.replace(/\/+$/, "");
  return mirror ? { benchmark, url: `${mirror}/${benchmark}` } : publisher;
}

/** The folder is named by the address, to keep a mirror's files apart from the publisher's. */
export function cacheOf(publisher: Publisher): string {
  return homePath("benchmarks", publisher.benchmark, digest(orMirror(publisher).url));
}

function explain(error: ServiceError, url: string, terms: string | undefined, cure: string) {
  const status = error instanceof HttpError ? error.status : undefined;
  let cause = withoutToken(error.message);
  if (terms && (status === 401 || status === 403)) {
    cause += `: it is gated, so accept its terms at ${terms} and ${SIGN_IN}`;
  }
  if (!status && error.scope === "attempt") cause += "; check the network";
  const Failure = status === 404 ? NotPublished : TooltutorError;
  return new Failure(`Could not download ${url} (${cause}). ${cure}`);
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
  const options = { token: terms && accessToken(), maxBytes: MAX_DOWNLOAD_BYTES };
  const folder = cacheOf(publisher);
  const cure = `To work offline, get the files yourself and give their path: ${benchmark}:PATH.`;
  for (const file of files.filter((file) => !existsSync(`${folder}/${file}`))) {
    await download(`${url}/${file}`, `${folder}/${file}`, options).catch((error) => {
      throw error instanceof ServiceError ? explain(error, `${url}/${file}`, terms, cure) : error;
    });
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
