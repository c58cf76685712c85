import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { digest } from "./digest.ts";
import { faultReport, messageOf } from "./errors.ts";
import { readText } from "./files.ts";

const MAX_MODULE_BYTES = 1e6;

/** Runs a user's TypeScript file, and gives its exports and a digest of its text. */
export async function importFile(
  path: string,
): Promise<{ exports: Record<string, unknown>; version: string }> {
  const version = digest(await readText(path, MAX_MODULE_BYTES));
  // Deno caches a module by its URL, so the digest makes it load the file again after an edit.
  const exports = await import(`${pathToFileURL(resolve(path))}?${version}`)
    .catch((error) => Promise.reject(faultReport(path, [messageOf(error)])));
  return { exports, version };
}
