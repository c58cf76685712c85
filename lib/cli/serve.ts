import type { Command } from "commander";
import { randomBytes } from "node:crypto";
import { packagePath } from "../base/files.ts";
import { readVariables } from "../config/keys.ts";
import { openProject } from "../config/project.ts";
import { type Exposure, isExposed, TOKEN_VARIABLE } from "../serve/guard.ts";
import { DEFAULTS, serve } from "../serve/server.ts";
import { ANNOTATOR } from "../toolformer/annotate.ts";
import { print } from "./json.ts";
import { projectCommand, upTo } from "./shared.ts";

const collect = (value: string, earlier: string[] = []) => [...earlier, value];

/** Makes a token only at a terminal. Anywhere else, printing it would put it in a log. */
function generatedToken(exposure: Exposure): string | undefined {
  const isWanted = isExposed(exposure) && !readVariables().has(TOKEN_VARIABLE);
  if (isWanted && Deno.stderr.isTerminal()) return randomBytes(24).toString("hex");
}

/** Waits for SIGINT or SIGTERM. A second one kills the process, in case closing is slow. */
function untilSignal(): Promise<void> {
  const signals = ["SIGINT", "SIGTERM"] as const;
  return new Promise((resolve) => {
    const end = () => {
      for (const signal of signals) Deno.removeSignalListener(signal, end);
      resolve();
    };
    for (const signal of signals) Deno.addSignalListener(signal, end);
  });
}

export function addServe(tt: Command): void {
  projectCommand(tt, "serve", "serve the model behind OpenAI's API, with a chat page")
    .option("--port <number>", "0 picks a free one", upTo(65_535, 0), DEFAULTS.port)
    .option("--host <address>", `off loopback, see ${TOKEN_VARIABLE}`, DEFAULTS.host)
    .option("--allow-host <name>", "a further name to answer to; repeatable", collect)
    .option("--model <name>", "tuned, base or a spec; repeatable (default: tuned, base)", collect)
    .option("--annotator <name>", "the model behind the extension", ANNOTATOR)
    .option("--no-tools", "run none of the project's tools")
    .option("--concurrency <n>", "requests that run at once", upTo(1024), DEFAULTS.concurrency)
    .option("--queue <n>", "requests that may wait", upTo(10_000, 0), DEFAULTS.queue)
    .action(async ({ json, config, model: models, allowHost: allowHosts = [], tools, ...rest }) => {
      const token = generatedToken({ host: rest.host, allowHosts });
      const options = { ...rest, models, allowHosts, token, tools: tools ? undefined : [] };
      await using server = await serve(await openProject({ config }), options);
      const signalled = untilSignal();
      const { url } = server;
      const extension = packagePath("extension");
      print(json, { url, api: `${url}/v1`, models: server.models, extension }, [
        `Chat page   ${url}`,
        `OpenAI API  ${url}/v1`,
        `Models      ${server.models.join(", ")} (each loads at its first request)`,
        `Extension   ${extension} ("Load unpacked" at chrome://extensions)`,
      ]);
      if (token) console.error(`Token       ${token} (set ${TOKEN_VARIABLE} to keep one)`);
      await signalled;
    });
}
