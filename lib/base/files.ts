import { createWriteStream, existsSync, readlinkSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { messageOf, TooltutorError } from "./errors.ts";
import { scratchFolder } from "./scratch.ts";

/** A path inside Tooltutor itself. */
export function packagePath(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

function linkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch { /* it is no link */ }
}

export const isTable = (name: string): boolean => /\.(csv|tsv|tab|xlsx)$/i.test(name);

/** The system's error on reading a file or folder, as a cause and a cure. */
export function unreadable(path: string, error: unknown): TooltutorError {
  if (error instanceof TooltutorError) return error;
  const [{ code }, target] = [Object(error), linkTarget(path)];
  const missing = target
    ? `${path} is a link to ${target}, which is not there. Mend the link or remove it.`
    : `There is no file at ${path}. Check the path.`;
  const messages: Record<string, string> = {
    ENOENT: missing,
    ENOTDIR: existsSync(path) ? `${path} is a file, not a folder. Move it.` : missing,
    ELOOP: `${path} leads into a circle of links. Mend the link or remove it.`,
    EACCES: `You have no permission to read ${path}. Change its permissions, or its folder's.`,
  };
  return new TooltutorError(messages[code] ?? `${path} can't be read: ${messageOf(error)}.`);
}

export async function readBytes(path: string, maxBytes: number): Promise<Uint8Array> {
  const refuse = (error: unknown) => Promise.reject(unreadable(path, error));
  const info = await Deno.stat(path).catch(refuse);
  if (!info.isFile) {
    const kind = info.isDirectory ? "a folder" : "a pipe or a device";
    throw new TooltutorError(`There is no file at ${path}, but ${kind}. Check the path.`);
  }
  if (info.size > maxBytes) {
    throw new TooltutorError(`${path} is over the limit of ${maxBytes / 1e6} MB. Make it smaller.`);
  }
  return await Deno.readFile(path).catch(refuse);
}

/** Bytes that are not UTF-8 are refused, not replaced. */
export function decodeText(bytes: Uint8Array, path: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new TooltutorError(`${path} is not UTF-8 text. Save it again as UTF-8.`);
  }
}

/** Reads a user's UTF-8 file. */
export async function readText(path: string, maxBytes: number): Promise<string> {
  return decodeText(await readBytes(path, maxBytes), path);
}

/** Reads and checks a JSON file that Tooltutor wrote. A newer format fails the schema's check. */
export async function readJson<T>(
  path: string,
  schema: z.ZodType<T>,
  cure = "If a newer Tooltutor wrote it, update; if it is damaged, move its folder aside and run " +
    "the step again.",
): Promise<T> {
  try {
    return schema.parse(JSON.parse(await Deno.readTextFile(path)));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new TooltutorError(`${path} can't be read. ${cure}\n${cause}`);
  }
}

export function jsonLines(rows: unknown[]): string {
  return rows.map((row) => JSON.stringify(row) + "\n").join("");
}

/** Writes atomically: `write` fills a temporary file or folder, which is then renamed to `path`. */
export async function writeWhole(
  path: string,
  write: (draft: string) => Promise<unknown>,
): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await using scratch = await scratchFolder(dirname(path));
    const draft = join(scratch.path, basename(path));
    await write(draft);
    // A rename replaces a file, but not a folder.
    const replacesFolder = (await Deno.stat(draft)).isDirectory && existsSync(path);
    if (replacesFolder) await rename(path, `${draft}.old`);
    await rename(draft, path);
  } catch (error) {
    if (error instanceof TooltutorError) throw error;
    throw new TooltutorError(`Could not write ${path}: ${messageOf(error)}`, { cause: error });
  }
}

export function writeText(path: string, text: string): Promise<void> {
  return writeWhole(path, (draft) => Deno.writeTextFile(draft, text));
}

/** Streams the rows, so that the file's text is never in memory all at once. */
export function writeJsonLines(path: string, rows: unknown[]): Promise<void> {
  const lines = rows.values().map((row) => jsonLines([row]));
  return writeWhole(path, (draft) => pipeline(lines, createWriteStream(draft)));
}

export function writeJson(path: string, value: unknown): Promise<void> {
  return writeText(path, JSON.stringify(value, null, 2) + "\n");
}

/** Runs `work` while other processes wait. The system frees the lock if this one dies. */
export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  await mkdir(dirname(path), { recursive: true });
  using file = await Deno.open(path, { create: true, write: true });
  await file.lock(true);
  return await work();
}
