import { Command, CommanderError } from "commander";
import denoConfig from "../../deno.json" with { type: "json" };
import { messageOf, TooltutorError } from "../base/errors.ts";
import { printable } from "../display/view.ts";
import { Worker } from "../runtime/worker.ts";

/** `tt`, with no commands yet. */
export function rootCommand(): Command {
  return new Command("tt")
    .description("Teach a small language model when and how to call tools.")
    .version(denoConfig.version, "--version")
    .exitOverride()
    .showHelpAfterError("(--help lists the options)");
}

function printIfJson(error: string): void {
  if (Deno.args.includes("--json")) console.log(JSON.stringify({ error }));
}

/** 0 done, 1 failed, 2 bad usage, 130 stopped. */
function report(error: unknown): number {
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return 0;
    // Commander has already written to standard error: its message, or else the help.
    const lacksCommand = error.code === "commander.help";
    printIfJson(lacksCommand ? "missing command" : error.message.replace(/^error: /, ""));
    return 2;
  }
  const message = messageOf(error);
  const stopped = error instanceof DOMException && error.name === "AbortError";
  const isBug = !stopped && !(error instanceof TooltutorError) && !Object(error).code;
  console.error(printable(isBug ? Object(error).stack ?? message : message));
  printIfJson(message);
  return stopped ? 130 : 1;
}

export async function runAndExit(tt: Command): Promise<never> {
  try {
    if (typeof Temporal === "undefined") {
      throw new TooltutorError("Tooltutor needs Deno 2.7 or later. Run `deno upgrade`.");
    }
    await tt.parseAsync(Deno.args, { from: "user" });
  } catch (error) {
    Deno.exitCode = report(error);
  }
  await Worker.endSpares();
  // A tool that timed out may still be pending, and would keep the process alive.
  Deno.exit();
}
