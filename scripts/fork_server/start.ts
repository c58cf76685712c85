import { join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { workerEnv } from "../../lib/runtime/worker.ts";

const FOLDER = packagePath("scripts/fork_server");

/** Until it is disposed of, a worker that this process or its children start is a quick fork. */
export async function startForkServer(): Promise<AsyncDisposable | undefined> {
  if (Deno.build.os !== "linux") return; // macOS's own libraries don't survive a fork
  const scratch = await Deno.makeTempDir({ prefix: "tooltutor-forks-" });
  const address = join(scratch, "socket");
  Deno.env.set("PYTHONPATH", FOLDER);
  Deno.env.set("TEST_FORK_SERVER", address);
  const server = new Deno.Command(await ensurePython("worker", "lab", "dev"), {
    args: [join(FOLDER, "server.py"), address],
    env: { ...workerEnv(), PYTHONUNBUFFERED: "" },
    stdin: "piped",
  }).spawn();
  return {
    async [Symbol.asyncDispose]() {
      await server.stdin.close();
      await server.status;
      await Deno.remove(scratch, { recursive: true });
    },
  };
}
