import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { EventLog } from "../../lib/jobs/events.ts";
import { workerPid } from "../../lib/jobs/folder.ts";
import { merge, openJob, openProject, parseConfig, train } from "../../lib/mod.ts";
import { makePlan } from "../../lib/trainer/plan.ts";
import { newProject, refusal, tempDir, tempFile, tinyModel, until } from "../helpers.ts";
import { pauseAtCheckpoint, weightsOf } from "../launchers/tiny_jobs.ts";

async function tinyProject(training = {}) {
  const settings = { max_traces: 60, per_device_batch_size: 1, validation_traces: 2 };
  return newProject({
    training: { base_model: await tinyModel(), checkpoint_every: 4, ...settings, ...training },
  }, { oneIn: 25 });
}
const jobsOf = (project) => readdirSync(project.output("jobs")).filter((name) => name[0] !== ".");
const reach = (job, step) => until(async () => (await job.status()).step >= step);

Deno.test("a plan uses each trace once an epoch, in a seeded order", () => {
  const { training } = parseConfig("training: {epochs: 2, per_device_batch_size: 4}").config;
  const ids = Array.from({ length: 10 }, (_, n) => `${n}`);
  const order = (settings) => makePlan(ids, [], settings).steps.flatMap((step) => step.traces);
  const { steps } = makePlan(ids, [], training);
  assert.deepEqual(steps.map((step) => step.traces.length), [4, 4, 2, 4, 4, 2]);
  assert.deepEqual([order(training).slice(0, 10).sort(), order(training).slice(10).sort()], [
    ids,
    ids,
  ]);
  assert.notDeepEqual(order(training).slice(0, 10), order(training).slice(10));
  assert.notDeepEqual(order({ ...training, seed: 1 }), order(training));
  assert.ok(steps.every((s) => s.learning_rate > 0 && s.learning_rate <= training.learning_rate));
});

Deno.test("the event log passes over a torn line and waits for an unfinished one", () => {
  const log = new EventLog(tempFile('{"type": "st\n{"type": "launched"}\n{"type": "canc'));
  assert.deepEqual(log.read(), [{ type: "launched" }]);
  Deno.writeTextFileSync(log.path, 'elled"}\n', { append: true });
  assert.deepEqual(log.read(), [{ type: "launched" }, { type: "cancelled" }]);
});

Deno.test("a job's life", async (t) => {
  const { project, config } = await tinyProject({ lora_dropout: 0.1 });
  const [job, twin] = await Promise.all([train(project), train(project)]);
  // So small a job takes a second, and would end before the first steps below do.
  await until(() => existsSync(join(job.folder, "heartbeat.json")));
  Deno.kill(await workerPid(job.folder), "SIGSTOP");

  await t.step("two cells at once start one worker, and a third attaches", async () => {
    assert.deepEqual([twin.id, (await openJob(project, job.id)).id], [job.id, job.id]);
    assert.deepEqual(jobsOf(project), [job.id]);
    assert.match(await refusal(() => merge(project)), /still training/);
    assert.match(await refusal(() => openJob(project, "../x")), new RegExp(job.id));
  });
  await t.step("the end of watching is not the end of the job", async () => {
    await job.watch({ signal: AbortSignal.timeout(100) });
    assert.equal((await job.status()).state, "running");
  });
  Deno.kill(await workerPid(job.folder), "SIGCONT");
  await t.step("cancel ends it with a checkpoint", async () => {
    const worker = await pauseAtCheckpoint(job.folder);
    const cancelling = job.cancel();
    await until(() => existsSync(join(job.folder, "cancel")));
    worker.goOn();
    await cancelling;
    const { state, step } = await job.status();
    assert.equal(state, "cancelled");
    assert.ok(existsSync(join(job.folder, `checkpoints/step-${`${step}`.padStart(7, "0")}`)));
    const events = new EventLog(join(job.folder, "events.jsonl")).read();
    assert.equal(events.filter(({ type }) => type === "launched").length, 1);
  });
  await t.step("a killed worker is reported, with what to do", async () => {
    const { step } = await (await train(project)).status();
    await reach(job, step + 6);
    Deno.kill(await workerPid(job.folder), "SIGKILL");
    assert.match(await refusal(() => job.watch()), /killed.*memory.*Train again to resume/);
  });
  await t.step("resumed, it ends with the weights of an unbroken job", async () => {
    const overrides = { training: { checkpoint_every: 50 } };
    await (await train(await openProject({ config, overrides }))).watch();
    const status = await job.status();
    assert.ok(status.state === "done" && status.started.step >= 4);
    assert.deepEqual(status.training.map(({ step }) => step - 1), [...Array(60).keys()]);
    const unbroken = await train((await tinyProject({ lora_dropout: 0.1 })).project);
    await unbroken.watch();
    assert.equal(unbroken.id, job.id);
    assert.deepEqual(weightsOf(job), weightsOf(unbroken));
  });
  await t.step("saving copies every file of the adapter", async () => {
    const folder = await job.saveAdapter(tempDir());
    const names = readdirSync(job.adapter);
    assert.deepEqual(
      readdirSync(folder).sort(),
      [...names, "metadata.json", "origin.json", ".tooltutor-checksums"].sort(),
    );
    assert.deepEqual(weightsOf({ adapter: folder }), weightsOf(job));
  });
  await t.step("merging never overwrites a folder that is not ours", async () => {
    Deno.mkdirSync(project.output("merged"));
    Deno.writeTextFileSync(project.output("merged", "mine.txt"), "Mine.");
    assert.match(await refusal(() => merge(project)), /is not an earlier output.*Move it/);
  });
});

Deno.test("no job starts from faulty traces, or when none fits (pitfall 6)", async () => {
  const { project } = await tinyProject({ max_seq_length: 64, max_traces: 3 });
  assert.match(
    await refusal(() => train(project)),
    /No trace is left.*max_seq_length.*-\d+ \(\d+ tokens\)/,
  );
  Deno.writeTextFileSync(project.path("data/traces.jsonl"), "{}\n", { append: true });
  assert.match(await refusal(() => train(project)), /line \d+: this is no trace.*"messages"/);
  assert.ok(!existsSync(project.output("jobs")));
  assert.match(await refusal(() => merge(project)), /no trained adapter yet/);
});
