/** Keeps a project's keys and outputs out of git. */
import { spawnSync } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { announce } from "../display/output.ts";

/** Adds the patterns that the folder's .gitignore lacks, and tells whether there were any. */
export function addToGitignore(folder: string, patterns: string[]): boolean {
  const path = join(folder, ".gitignore");
  const text = existsSync(path) ? readFileSync(path, "utf8") : "";
  // A line such as "!.env" is the user's own choice, and stands.
  const lines = text.split("\n").map((line) => line.trim().replace(/^!/, ""));
  const missing = patterns.filter((pattern) => !lines.includes(pattern));
  if (!missing.length) return false;
  appendFileSync(path, `${/[^\n]$/.test(text) ? "\n" : ""}${missing.join("\n")}\n`);
  return true;
}

/** For a .env that `git add` would pick up, in a project that `tt init` did not set up. */
export async function keepKeysOutOfGit(folder: string): Promise<void> {
  const path = join(folder, ".env");
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return;
  // The status is 128 outside a repository, and null where there is no git.
  const git = (...args: string[]) => spawnSync("git", [...args, ".env"], { cwd: folder }).status;
  if (git("check-ignore") !== 1) return;
  if (addToGitignore(folder, [".env"])) {
    await announce(`${path} holds keys, so it is now in ${join(folder, ".gitignore")}.`);
  }
  if (git("ls-files", "--error-unmatch") !== 0) return;
  await announce(
    `git already tracks ${path}. Run \`git rm --cached .env\` there, and replace any key that ` +
      "was pushed.",
  );
}
