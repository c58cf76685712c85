import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { TooltutorError } from "../base/errors.ts";
import { withoutToken } from "../runtime/hub.ts";

const SECRET_VARIABLES = ["KAGGLE_API_TOKEN", "KAGGLE_KEY"];
export const TRANSFER_MS = 60 * 60_000;
const COMMAND_MS = 5 * 60_000;

/** Services echo keys in their errors, and Colab puts its own in every address. */
export function withoutSecrets(text: string): string {
  for (const name of SECRET_VARIABLES) {
    const secret = Deno.env.get(name)?.trim();
    if (secret) text = text.replaceAll(secret, name);
  }
  return withoutToken(text).replace(/(token=)[^&\s'"]+/gi, "$1…");
}

/** The end of a failed program's output: three lines, or only the last of a Python traceback. */
export function errorSummary(output: string): string {
  const lines = output.split("\n").filter((line) => /\w/.test(line));
  const kept = lines.slice(output.includes("Traceback (") ? -1 : -3);
  return withoutSecrets(kept.join(" ")).trim().slice(0, 600);
}

export interface Ran {
  success: boolean;
  stdout: string;
  stderr: string;
  /** Both streams. */
  output: string;
}

/** A program installed by the user, run without a shell. `first` goes before all arguments. */
export class Program {
  constructor(readonly name: string, readonly first: string[], readonly howToInstall: string) {}

  spawn(args: string[], signal?: AbortSignal, stdin: "null" | "piped" = "null"): Deno.ChildProcess {
    try {
      return new Deno.Command(this.name, {
        args: [...this.first, ...args],
        // A boxed traceback could wrap a token over two lines, where it would not be redacted.
        env: { NO_COLOR: "1", TYPER_STANDARD_TRACEBACK: "1", PYTHONUNBUFFERED: "1" },
        stdin,
        stdout: "piped",
        stderr: "piped",
        signal,
        // A notebook's Stop must not cut a submission or a chat short.
        detached: true,
      }).spawn();
    } catch (error) {
      if (!(error instanceof Deno.errors.NotFound)) throw error;
      throw new TooltutorError(`There is no \`${this.name}\` on PATH. ${this.howToInstall}`);
    }
  }

  async run(args: string[], timeoutMs = COMMAND_MS): Promise<Ran> {
    const result = await this.spawn(args, AbortSignal.timeout(timeoutMs)).output();
    const [stdout, stderr] = [result.stdout, result.stderr].map((b) => new TextDecoder().decode(b));
    const stopped = result.signal ? "It did not answer in time." : "";
    return { success: result.success, stdout, stderr, output: `${stdout}\n${stderr}\n${stopped}` };
  }

  failure(args: string[], output: string, cure = ""): TooltutorError {
    const command = [this.name, ...args].join(" ");
    return new TooltutorError(`\`${command}\` failed: ${errorSummary(output)} ${cure}`.trim());
  }
}

/** A child's lines as they come. If it exits with an error, `failure` is thrown after them. */
export async function* linesOf(
  child: Deno.ChildProcess,
  failure: (output: string) => Error,
): AsyncIterable<string> {
  const stderr = new Response(child.stderr).text();
  let last = "";
  for await (const line of createInterface(Readable.from(child.stdout))) yield last = line;
  const [{ success, signal }, errors] = await Promise.all([child.status, stderr]);
  if (!success && !signal) throw failure(errors.trim() || last);
}
