/** What the services do on a bad day. */
import assert from "node:assert/strict";
import { checkpointsOf } from "../../lib/jobs/folder.ts";
import { secondsBefore } from "../../lib/launchers/launcher.ts";
import { listJobs, openProject, resumeJob, train } from "../../lib/mod.ts";
import { announced, lightModel, refusal, tinyModel, until, withEnv } from "../helpers.ts";
import { colab, PROXY_TOKEN } from "./stand_ins/colab.ts";
import { hub, TOKEN } from "./stand_ins/hub.ts";
import { kaggle } from "./stand_ins/kaggle.ts";
import {
  assertNowhere,
  ENDLESS,
  killFollower,
  pauseAtCheckpoint,
  reaches,
  STEPS,
  tinyProject,
} from "./tiny_jobs.ts";

/** The service does the work, and answers with an error. (Colab's CLI mends a 502 itself.) */
const losingTheReply = async (usual) => (await usual(), new Response("", { status: 500 }));

function testOn(name, open, body) {
  Deno.test(name, async () => {
    await using service = await open();
    await withEnv(service.env, async () => {
      const made = await tinyProject(service.settings);
      const withOverrides = (overrides) => openProject({ config: made.config, overrides });
      try {
        await body(service, made.project, withOverrides);
      } finally {
        for (const job of await listJobs(made.project)) await killFollower(job);
      }
    });
  });
}
const openHub = async () => hub(await lightModel());

testOn(
  "hf: the price comes first, and a refusal leaves nothing",
  openHub,
  async (service, project, change) => {
    service.faults.submit = () => Response.json({ error: "No credit" }, { status: 402 });
    const capped = await change({ launcher: { time_limit_minutes: 90 } });
    const said = await announced(async () =>
      assert.match(await refusal(() => train(capped)), /402.*positive credit balance\.$/)
    );
    assert.match(said, /t4-small costs \$0\.40 an hour.*\$0\.60 at most/);
    assert.deepEqual([service.submissions[0].timeoutSeconds, service.held()], [5400, 0]);

    const mistyped = await change({ launcher: { flavor: "t4" } });
    assert.match(await refusal(() => train(mistyped)), /is t4, but .* cpu-basic, t4-small/);
    const keyless = () => withEnv({ HF_TOKEN: "" }, () => train(project));
    assert.match(await refusal(keyless), /needs HF_TOKEN/);
    assert.equal(service.submissions.length, 1);
  },
);

testOn("hf: a lost reply starts no second job", openHub, async (service, _, change) => {
  service.faults.submit = losingTheReply;
  const project = await change(ENDLESS);
  const job = await train(project);
  await train(project);
  assert.deepEqual([(await job.status()).state, service.started()], ["running", 1]);

  const [started] = service.jobs.values();
  started.ending = { stage: "ERROR", message: "Job timeout" };
  await started.machine.kill();
  assert.match(await refusal(() => job.watch()), /ended the job as ERROR\. Job timeout/);
  assert.equal(service.held(), 0);
});

testOn("hf: a job stops itself before its time limit", openHub, async (service, _, change) => {
  const job = await train(await change({ ...ENDLESS, launcher: { time_limit_minutes: 0.02 } }));
  assert.match(await announced(() => job.watch()), /time limit.*launcher\.time_limit_minutes/);
  assert.deepEqual([(await job.status()).state, service.held()], ["cancelled", 0]);
  assert.deepEqual([5400, 600].map(secondsBefore), [5100, 480]);
});

testOn("kaggle: a refusal that exits with 0 is a refusal", kaggle, async (service, project) => {
  service.faults.push = () => ({ error: "Maximum weekly GPU quota reached" });
  assert.match(await refusal(() => train(project)), /weekly GPU quota.*kaggle quota/);
  assert.equal(service.held(), 0);
});

testOn("kaggle: a lost reply and no live log", kaggle, async (service, project) => {
  Object.assign(service.faults, { push: losingTheReply, liveLog: false });
  assert.match(await announced(() => train(project)), /curve is drawn at the end/);
  const job = await train(project);
  await job.watch();
  const { state, training } = await job.status();
  assert.deepEqual([state, training.length], ["done", STEPS]);
  assert.deepEqual([service.started(), service.held()], [1, 0]);
});

testOn("colab: a machine whose reply was lost is found", colab, async (service, project) => {
  service.faults.assign = losingTheReply;
  assert.match(await refusal(() => train(project)), /may have started.*Manage sessions/s);
  const job = await train(project);
  assert.deepEqual([(await job.status()).state, service.started()], ["unreachable", 1]);

  await service.reclaimAll();
  await job.cancel();
  assert.equal((await job.status()).warning, undefined);
});

testOn(
  "pitfall 23: a Colab that answers 404 may be live",
  colab,
  async (service, project, change) => {
    const large = { training: { base_model: await tinyModel() } };
    const pausing = pauseAtCheckpoint(service.root);
    const job = await train(await change(large));
    await pausing;
    const uploads = service.cli.commands().filter((words) => words.includes("upload"));
    assert.equal(uploads.length, 2, "A bundle this large goes up in parts.");
    await until(() => checkpointsOf(job.folder).length);
    service.faults.lost = true;
    await reaches(job, "unreachable");
    const { error, warning } = await job.status();
    assert.ok(!error && /may still be running.*colab stop/s.test(warning), warning);
    assertNowhere([PROXY_TOKEN], project.root);

    const here = await change({ ...large, launcher: "local" });
    await resumeJob(here, job.id, { abandon: true });
    await job.watch();
    const { state, launcher, started, training } = await job.status();
    assert.deepEqual([state, launcher, training.length], ["done", "local", STEPS]);
    assert.ok(started.step >= 4);
  },
);

testOn(
  "a token goes to no service that can't keep it secret",
  openHub,
  async (service, _, change) => {
    for (const launcher of ["colab", "kaggle"]) {
      const project = await change({ launcher, training: { base_model: service.model } });
      assert.match(await refusal(() => train(project)), /needs HF_TOKEN.*launcher to manual/);
      assertNowhere([TOKEN], project.root);
    }
  },
);
