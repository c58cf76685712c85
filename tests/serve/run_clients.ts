import { packagePath } from "../../lib/base/files.ts";
import { run } from "../helpers.ts";

/** Runs a script of real client libraries, which may reach only this server. */
export function runClients(script, server) {
  const { host } = new URL(server.url);
  const access = ["--allow-env", "--allow-read", "--allow-sys", `--allow-net=${host}`];
  return run(Deno.execPath(), ["run", "--frozen", ...access, script, `${server.url}/v1`], {
    cwd: packagePath("tests/serve/clients"),
    signal: AbortSignal.timeout(120_000),
  });
}
