import assert from "node:assert/strict";
import { existsSync, globSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { checkpointsOf, workerIsAlive, workerPid } from "../../lib/jobs/folder.ts";
import { IN_CI, lightModel, newProject, until } from "../helpers.ts";
import { SSHD } from "./stand_ins/sshd.ts";

export const STEPS = 48;
/** Settings for a job that is sure to be still running when the test interrupts it. */
export const ENDLESS = { training: { epochs: 100 } };
export const NO_SSHD = !IN_CI && !existsSync(SSHD);

export async function tinyProject(launcher, training = {}) {
  return newProject({
    launcher,
    training: {
      base_model: await lightModel(),
      device: "cpu",
      bf16: false,
      max_traces: STEPS,
      per_device_batch_size: 1,
      validation_traces: 1,
      checkpoint_every: 4,
      lora_dropout: 0.1,
      learning_rate: 0.01,
      ...training,
    },
    evaluation: { held_out_rows: 4, max_new_tokens: 8 },
    chat: { max_new_tokens: 4 },
  }, { oneIn: 25 });
}

export const weightsOf = (job) => Deno.readFileSync(join(job.adapter, "adapter_model.safetensors"));

/** Holds still the worker under `root` once it has saved, so that a test can't lose a race. */
export async function pauseAtCheckpoint(root) {
  const folder = await until(async () => {
    for (const beat of globSync("**/heartbeat.json", { cwd: root })) {
      const folder = join(root, dirname(beat));
      if (checkpointsOf(folder).length && await workerIsAlive(folder)) return folder;
    }
  });
  const pid = await workerPid(folder);
  Deno.kill(pid, "SIGSTOP");
  const signal = (name) => {
    try {
      Deno.kill(pid, name);
    } catch { /* its machine was switched off */ }
  };
  return { folder, goOn: () => signal("SIGCONT"), kill: () => signal("SIGKILL") };
}

/** As a restart of the laptop would. */
export async function killFollower(job) {
  try {
    if (await workerIsAlive(job.folder)) Deno.kill(await workerPid(job.folder), "SIGKILL");
  } catch (error) {
    // The follower of a job that has just ended may leave by itself meanwhile.
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  }
  await until(async () => !await workerIsAlive(job.folder));
}

export async function reaches(job, wanted) {
  await until(async () => (await job.status()).state === wanted).catch(async () => {
    const { state, step, error, warning } = await job.status();
    assert.fail(`Never ${wanted}: ${JSON.stringify({ state, step, error, warning })}`);
  });
}

export function assertNowhere(secrets, folder) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true });
  for (const file of files.filter((entry) => entry.isFile())) {
    const text = Deno.readTextFileSync(join(file.parentPath, file.name));
    for (const secret of secrets) assert.ok(!text.includes(secret), `${secret} in ${file.name}`);
  }
}
