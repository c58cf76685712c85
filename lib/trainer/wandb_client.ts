import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { packagePath } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import { readVariables } from "../config/keys.ts";
import { ensurePython, environmentProgram } from "../runtime/python.ts";

/** to_wandb.py's exit code when there is no API key. */
const NO_KEY = 3;
/** When the server refuses an upload, the client only prints a line like this. */
const GAVE_UP = /^wandb: (ERROR |WARNING (?=Fatal))/;

function wandbVariables(): Record<string, string> {
  return Object.fromEntries([...readVariables()].filter(([name]) => /^WANDB_/.test(name)));
}

export interface WandbScript {
  child: Deno.ChildProcess;
  /** Settles when the script has ended, with what went wrong if anything did. */
  ended: Promise<{ code: number; fault?: string }>;
}

/** Starts the script that holds wandb's client. Its files go to `folder`/wandb, or WANDB_DIR. */
export async function spawnWandb(folder: string, ...args: string[]): Promise<WandbScript> {
  const variables = wandbVariables();
  const child = new Deno.Command(await ensurePython("wandb"), {
    args: [packagePath("kernels/report/to_wandb.py"), ...args],
    env: { WANDB_DIR: resolve(folder), ...variables, WANDB_ERROR_REPORTING: "false" },
    stdin: "piped",
    stdout: "piped",
    stderr: "piped",
    // Ctrl-C must not reach it before it has sent what it was given.
    detached: true,
  }).spawn();
  const ended = Promise.all([child.status, new Response(child.stderr).text()]).then(
    ([{ code, success }, log]) => {
      const key = variables.WANDB_API_KEY;
      const lines = (key ? log.replaceAll(key, "WANDB_API_KEY") : log).trim().split("\n");
      const fault = success
        ? lines.find((line) => GAVE_UP.test(line))
        : lines.at(-1) || `Its client ended with code ${code}.`;
      return { code, fault: fault?.replace(GAVE_UP, "").replace(/\.?$/, ".") };
    },
  );
  return { child, ended };
}

/** Installs the client, and throws if it lacks a key. Only it knows where `wandb login` put one. */
export async function requireWandb(): Promise<void> {
  await using scratch = await scratchFolder(tmpdir());
  const { child, ended } = await spawnWandb(scratch.path, "--check-key");
  await Promise.all([child.stdin.close(), child.stdout.cancel()]);
  const { code, fault } = await ended;
  if (code === 0) return;
  throw new TooltutorError(
    code === NO_KEY
      ? "Reporting to wandb needs a key, and WANDB_API_KEY is not set. Get one at " +
        `https://wandb.ai/authorize, then set that variable, add it to ${resolve(".env")}, or ` +
        `run \`${environmentProgram("wandb")} login\`. WANDB_MODE=offline needs no key.`
      : `wandb can't start: ${fault} Mend that, or train with --report-to none.`,
  );
}
