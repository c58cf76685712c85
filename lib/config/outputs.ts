/**
 * The one rule for what commands write: a step replaces only what that same step wrote and nobody
 * has changed since, and never what it reads. A hidden file in each folder holds the checksums.
 */
import { existsSync, lstatSync, readFileSync, realpathSync, statSync } from "node:fs";
import { appendFile, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join, resolve, sep } from "node:path";
import type { z } from "zod";
import { sha256Of } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { jsonLines, readJson, writeWhole } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import { announce } from "../display/output.ts";

const CHECKSUMS = ".tooltutor-checksums";
const NOT_CONTENT = [CHECKSUMS, ".DS_Store"];

/** The command that writes an output. `tt replay` counts as `generate`. */
export type Step =
  | "convert"
  | "filter"
  | "questions"
  | "generate"
  | "annotate"
  | "train"
  | "pack"
  | "merge"
  | "eval"
  | "export";

export interface OutputCheck {
  /** The files and folders that the step reads. */
  inputs?: (string | null | undefined)[];
  /** True if the output is a folder that is replaced whole. */
  isFolder?: boolean;
  /**
   * True to accept what is there, and keep a copy when it is replaced. That suits an output that
   * the step is known to have written but that has no checksum, as after a kill.
   */
  keepsCopy?: boolean;
  /** What the user can do about a file that is in the way. */
  cure?: string;
}

/** Unlike `existsSync`, this counts a broken link. */
export function isTaken(path: string): boolean {
  return existsSync(dirname(path) + sep) && Boolean(lstatSync(path, { throwIfNoEntry: false }));
}

/** The first of `nameOf(1)`, `nameOf(2)`… that is free, so that no copy replaces an earlier one. */
export function freePath(nameOf: (number: number) => string): string {
  for (let number = 1;; number++) if (!isTaken(nameOf(number))) return nameOf(number);
}

export function backupPath(path: string): string {
  return freePath((number) => `${path}.bak${number > 1 ? number : ""}`);
}

function checksumsOf(file: string, step: Step): string[] {
  const list = join(dirname(file), CHECKSUMS);
  const lines = existsSync(list) ? readFileSync(list, "utf8").split("\n") : [];
  return lines.flatMap((line) => {
    try {
      const entry = JSON.parse(line);
      return entry.step === step && entry.name === basename(file) ? [entry.sha256] : [];
    } catch {
      return []; // a damaged line only makes its file count as the user's
    }
  });
}

export function hasChecksum(file: string, step: Step): boolean {
  return checksumsOf(file, step).length > 0;
}

/** True if `record` shows that the step wrote its folder, though there are no checksums. */
export async function isUncheckedOutput(
  record: string,
  schema: z.ZodType,
  step: Step,
): Promise<boolean> {
  if (hasChecksum(record, step)) return false;
  return await readJson(record, schema).then(() => true, () => false);
}

async function* filesUnder(path: string): AsyncGenerator<string> {
  if (!lstatSync(path).isDirectory()) return yield path;
  for (const name of await readdir(path)) {
    if (!NOT_CONTENT.includes(name)) yield* filesUnder(join(path, name));
  }
}

/** Notes that `step` wrote the file, which is in `folder` or is about to be moved there. */
export async function addChecksum(file: string, step: Step, folder = dirname(file)): Promise<void> {
  const line = { format: 1, step, name: basename(file), sha256: await sha256Of(file) };
  // Lines are only added, so a kill before the move leaves the older file recognised.
  await appendFile(join(folder, CHECKSUMS), jsonLines([line]));
}

/** Names the first file at or under `path` that replacing it would lose, and says why. */
async function lossAt(path: string, step: Step): Promise<string | undefined> {
  if (!isTaken(path)) return;
  for await (const file of filesUnder(path)) {
    const info = lstatSync(file);
    if (info.isFile() && !info.size) continue;
    const checksums = info.isFile() ? checksumsOf(file, step) : [];
    if (!checksums.length) return `${file} is not an earlier output of this step (${step})`;
    if (!checksums.includes(await sha256Of(file))) return `${file} was edited since it was written`;
  }
}

function nearestExisting(path: string): string {
  return isTaken(path) ? path : nearestExisting(dirname(path));
}

/** True if `path` is `outer` or lies in it, by whatever links or letter case they are named. */
function isWithin(path: string, outer: string): boolean {
  if ((resolve(path) + sep).startsWith(resolve(outer) + sep)) return true;
  const nearest = nearestExisting(resolve(path));
  if (!existsSync(outer) || !existsSync(nearest)) return false;
  const { dev, ino } = statSync(outer, { bigint: true });
  for (let at = realpathSync(nearest);; at = dirname(at)) {
    const info = statSync(at, { bigint: true });
    if (info.dev === dev && info.ino === ino) return true;
    if (at === dirname(at)) return false;
  }
}

export function checkNotAnInput(path: string, inputs: OutputCheck["inputs"] = []): void {
  const input = inputs.find((input) => input && (isWithin(input, path) || isWithin(path, input)));
  if (!input) return;
  throw new TooltutorError(
    `${input} is read by this step, and writing ${path} would change it. Choose another output.`,
  );
}

async function checkWritable(path: string, isFolder: boolean): Promise<void> {
  const namesFolder = existsSync(path)
    ? statSync(path).isDirectory()
    : isFolder || path.endsWith(sep);
  if (namesFolder !== isFolder) {
    throw new Error(isFolder ? "it is a file, not a folder" : "it is a folder, not a file");
  }
  const parent = nearestExisting(dirname(resolve(path)));
  if (!statSync(parent).isDirectory()) throw new Error(`${parent} is a file`);
  await using probe = await scratchFolder(parent);
  isTaken(join(probe.path, basename(resolve(path)))); // throws if the name is too long
}

/** Call this before any work. It changes nothing, and throws if `path` must not be written. */
export async function checkOutput(
  path: string,
  step: Step,
  check: OutputCheck = {},
): Promise<void> {
  const { inputs, isFolder = false, cure = "Move it, or choose another output." } = check;
  if (!path.trim()) throw new TooltutorError("The output's path is empty. Name one.");
  try {
    checkNotAnInput(path, inputs);
    await checkWritable(path, isFolder);
    const loss = !check.keepsCopy && await lossAt(path, step);
    if (loss) throw new TooltutorError(`${loss}, so it is not replaced. ${cure}`);
  } catch (error) {
    if (error instanceof TooltutorError) throw error;
    throw new TooltutorError(`${path} can't be written: ${messageOf(error)}. Choose another.`);
  }
}

/** Once the work is done a refusal would waste it, so what is in the way is renamed instead. */
async function setAside(given: string, step: Step): Promise<void> {
  const path = resolve(given);
  if (!await lossAt(path, step)) return;
  const backup = backupPath(path);
  await rename(path, backup);
  await announce(`${given} may have held changes of yours, so it is kept as ${basename(backup)}.`);
}

/** Like `writeWhole`, for an output that `checkOutput` has passed. It never loses a file. */
export function writeOutput(
  given: string,
  step: Step,
  write: (draft: string) => Promise<unknown>,
): Promise<void> {
  const path = resolve(given);
  return writeWhole(path, async (draft) => {
    await write(draft);
    for (const file of await Array.fromAsync(filesUnder(draft))) {
      await addChecksum(file, step, dirname(file === draft ? path : file));
    }
    await setAside(given, step);
  });
}

/** Removes an earlier output that the new one has no counterpart for. */
export async function removeOutput(path: string, step: Step): Promise<void> {
  await setAside(path, step);
  await rm(path, { force: true });
}
