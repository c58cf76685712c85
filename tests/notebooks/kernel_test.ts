import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { packagePath } from "../../lib/base/files.ts";
import { jupyterEnvironment, prepareCourse } from "../../lib/cli/course.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { run, tempDir, until } from "../helpers.ts";
import { startLab } from "./lab_server.ts";

Deno.test("the kernel answers Run All, Stop and a reload in plain lines", async () => {
  const { code, stdout, stderr } = await run(
    await ensurePython("lab"),
    [packagePath("tests/notebooks/kernel_faults.py"), pathToFileURL(packagePath("lib")).href],
    { cwd: packagePath(""), env: jupyterEnvironment() },
  );
  assert.equal(code, 0, stderr);
  const seen = JSON.parse(stdout.trim().split("\n").at(-1));
  assert.deepEqual(seen.run_all, ["Train first.", "error", "aborted"]);
  assert.match(seen.out_of_order, /^merged is not defined\. Run the cells above.*$/);
  assert.match(seen.bug, /TypeError.*\n\s+at /);
  assert.equal(seen.stopped, "Stopped.");
  assert.match(seen.prompt, /Ada/);
  assert.deepEqual(seen.reloaded, ["watching\n", "ok", "aborted"]);
  assert.deepEqual(seen.stop_in_run_all, ["ok", "aborted"]);
  assert.match(seen.stuck, /Restart Kernel/);
});

Deno.test("closing the terminal of `tt lab` ends its kernels", async () => {
  const tt = [Deno.execPath(), "run", "-A", packagePath("lib/cli/main.ts")];
  const lab = await startLab(tt, ["--path", tempDir()]);
  const asked = { method: "POST", body: JSON.stringify({ name: "deno" }) };
  const { id } = await (await fetch(`${lab.origin}/api/kernels?token=${lab.token}`, asked)).json();
  const pids = async (...args) => (await run("pgrep", args)).stdout.split("\n").filter(Boolean);
  const [relay] = await pids("-f", id);
  const group = () => pids("-g", relay, "--runstates", "R,S,D");
  await until(async () => (await group()).length > 1);
  await lab.end("SIGHUP");
  await until(async () => (await group()).length === 0, 20);
});

Deno.test("solutions that a teacher removed stay away, and a deleted lesson comes back", async () => {
  const root = tempDir();
  const [lesson, solution] = ["11_data.ipynb", "solutions/11_data.md"].map((n) => join(root, n));
  await prepareCourse(root);
  rmSync(solution);
  await prepareCourse(root);
  assert.ok(!existsSync(solution));
  for (const path of [lesson, join(root, "solutions")]) rmSync(path, { recursive: true });
  await prepareCourse(root);
  assert.deepEqual([lesson, join(root, "solutions")].map(existsSync), [true, false]);
});
