/** A project that is renamed, or deleted, while its job runs. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseConfig } from "../../lib/config/parse.ts";
import { workerIsAlive, workerPid } from "../../lib/jobs/folder.ts";
import { Follower } from "../../lib/launchers/follower.ts";
import { Run } from "../../lib/launchers/run.ts";
import { openJob, openProject, train } from "../../lib/mod.ts";
import { lightModel, refusal, tempDir, tempFile, until, withEnv } from "../helpers.ts";
import { hub } from "./stand_ins/hub.ts";
import { ENDLESS, pauseAtCheckpoint, STEPS, tinyProject } from "./tiny_jobs.ts";

async function finishesWhenRenamed({ project }, workerRoot = project.root) {
  const pausing = pauseAtCheckpoint(workerRoot);
  const job = await train(project);
  const worker = await pausing;
  const root = join(tempDir(), "renamed");
  Deno.renameSync(project.root, root);
  const said = await refusal(() => job.watch()).finally(worker.goOn);
  assert.match(said, /was moved or deleted.*tt jobs attach/);

  const moved = await openJob(await openProject({ config: join(root, "config.yaml") }), job.id);
  await until(async () => !await workerIsAlive(moved.folder));
  const { state, started, training } = await moved.status();
  assert.deepEqual([state, started.step, training.length], ["done", 0, STEPS]);
  assert.ok(!existsSync(project.root));
}

Deno.test("a job on this machine goes on when its project is renamed", async () => {
  await finishesWhenRenamed(await tinyProject("local"));
});

Deno.test("so does a job elsewhere, even if its token is in a .env", async () => {
  await using service = await hub(await lightModel());
  const made = await tinyProject(service.settings);
  const lines = Object.entries(service.env).map((pair) => pair.join("="));
  const cwd = Deno.cwd();
  Deno.chdir(dirname(tempFile(lines.join("\n"), ".env")));
  const unset = Object.fromEntries(Object.keys(service.env).map((name) => [name, ""]));
  await withEnv(unset, () => finishesWhenRenamed(made, service.root)).finally(() =>
    Deno.chdir(cwd)
  );
  assert.deepEqual([service.started(), service.held()], [1, 0]);
});

Deno.test("deleting a project releases its machine", async () => {
  await using service = await hub(await lightModel());
  const { project } = await tinyProject(service.settings, ENDLESS.training);
  const job = await withEnv(service.env, () => train(project));
  const pid = await workerPid(job.folder);
  Deno.kill(pid, "SIGSTOP"); // so that it adds no file meanwhile
  Deno.removeSync(project.root, { recursive: true });
  Deno.kill(pid, "SIGCONT");
  await until(() => !service.held());
});

Deno.test("a deleted job's machine is released though the network fails at first", async () => {
  const [cwd, folder] = [Deno.cwd(), tempDir()];
  Deno.writeTextFileSync(join(folder, "events.jsonl"), "");
  let tries = 0;
  const release = () => ++tries < 2 ? Promise.reject(new Error("offline")) : Promise.resolve();
  await new Follower(Run.create(folder, {}), { release }).follow().finally(() => Deno.chdir(cwd));
  assert.equal(tries, 2);
});

Deno.test("an ssh_config is found after a rename, in the project or outside it", async () => {
  const [root, moved, job] = [tempDir(), join(tempDir(), "renamed"), "outputs/jobs/0123456789ab"];
  const [inside, outside] = [join(root, "hosts"), tempFile("", "hosts")];
  Deno.writeTextFileSync(inside, "");
  const { launcher } = parseConfig("launcher: {type: ssh, host: gpu}").config;
  const create = (ssh_config) => Run.create(join(root, job), { ...launcher, ssh_config });
  const [run, other] = [create(inside), create(outside)];
  await run.save();
  Deno.renameSync(root, moved);
  const found = async () => (await Run.read(join(moved, job))).settings.ssh_config;
  assert.deepEqual([await found(), other.settings.ssh_config], [join(moved, "hosts"), outside]);

  // As an earlier Tooltutor wrote it.
  await (await Run.read(join(moved, job))).save({ ssh_config_from_job: undefined });
  assert.equal(await found(), inside);
});
