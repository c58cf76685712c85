import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { run } from "../helpers.ts";

// In a process of its own, since SIGINT would end the test runner.
const SCRIPT = `import { Worker } from "./lib/runtime/worker.ts";
const io = { stdin: "piped", stdout: "piped", stderr: "piped" };
const child = new Deno.Command("sleep", { args: ["60"], ...io }).spawn();
await using worker = new Worker(child, () => "It crashed.");
const loading = worker.callUntilStopped("load", {}).catch((error) => error.message);
Deno.kill(Deno.pid, "SIGINT");
console.log(await loading, (await child.status).signal);`;

Deno.test("Stop ends a worker that is busy loading", async () => {
  const { stdout, stderr } = await run(Deno.execPath(), ["eval", SCRIPT], { cwd: packagePath("") });
  assert.equal(stdout, "Stopped. SIGTERM\n", stderr);
});
