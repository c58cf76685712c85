import { cpus } from "node:os";
import { packagePath } from "../../lib/base/files.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { workerEnv } from "../../lib/runtime/worker.ts";
import { run } from "../helpers.ts";

export const HARDWARE = `${cpus()[0].model}, ${navigator.hardwareConcurrency} cores`;

/** Runs a Python script of this folder with the worker's allocator, and parses its last line. */
export async function runScript(name, args, input = "") {
  const env = { ...workerEnv(), PYTHONPATH: packagePath("kernels/worker") };
  const script = packagePath(`tests/bench/${name}`);
  const ran = await run(await ensurePython("worker"), [script, ...args], { env, input });
  if (ran.code) throw new Error(`${name} failed:\n${ran.stderr.slice(-3000)}`);
  return JSON.parse(ran.stdout.trim().split("\n").at(-1));
}
