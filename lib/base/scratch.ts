/** Temporary folders that do not outlast a killed process for long. */
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";

const PREFIX = ".draft-tooltutor-";

/** The files go first, so that a kill halfway leaves the lock file for the next sweep to find. */
async function remove(folder: string): Promise<void> {
  await rm(join(folder, "files"), { recursive: true, force: true });
  await rm(folder, { recursive: true, force: true });
}

/** The system frees a dead process's lock, so a folder whose lock can be taken is abandoned. */
async function removeIfAbandoned(folder: string): Promise<void> {
  using lock = await Deno.open(join(folder, "lock"), { write: true });
  if (await lock.tryLock(true)) await remove(folder);
}

/**
 * A temporary folder inside `parent`, removed with its contents when it is disposed. Making one
 * also removes those that killed processes left there.
 */
export async function scratchFolder(parent: string): Promise<{ path: string } & AsyncDisposable> {
  for (const name of (await readdir(parent)).filter((name) => name.startsWith(PREFIX))) {
    // It may be another user's, or its owner may be making or removing it just now.
    await removeIfAbandoned(join(parent, name)).catch(() => {});
  }
  const folder = await mkdtemp(join(resolve(parent), PREFIX));
  // The file gets its name once it is locked, so that no sweep finds it free.
  const lock = await Deno.open(join(folder, "new"), { create: true, write: true });
  await lock.lock(true);
  await rename(join(folder, "new"), join(folder, "lock"));
  const path = join(folder, "files");
  await mkdir(path);
  return { path, [Symbol.asyncDispose]: () => remove(folder).finally(() => lock.close()) };
}
