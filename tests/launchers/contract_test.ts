import assert from "node:assert/strict";
import { existsSync, globSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { checkpointsOf } from "../../lib/jobs/folder.ts";
import { evaluate, merge, openProject, resumeJob, train } from "../../lib/mod.ts";
import { environmentProgram } from "../../lib/runtime/python.ts";
import {
  announced,
  lightModel,
  NO_FORK_SERVER,
  refusal,
  run,
  tempDir,
  tt,
  until,
  withEnv,
} from "../helpers.ts";
import { colab, PROXY_TOKEN } from "./stand_ins/colab.ts";
import { hub, TOKEN } from "./stand_ins/hub.ts";
import { kaggle, KAGGLE_KEY } from "./stand_ins/kaggle.ts";
import { sshHost } from "./stand_ins/sshd.ts";
import {
  assertNowhere,
  killFollower,
  NO_SSHD,
  pauseAtCheckpoint,
  reaches,
  STEPS,
  tinyProject,
  weightsOf,
} from "./tiny_jobs.ts";

const SECRETS = [TOKEN, KAGGLE_KEY, PROXY_TOKEN];
/** One writes the opener for every row, and the other bars it. */
const THRESHOLDS = [0, 1];
// Sums are in the same order only with the same number of threads.
Deno.env.set("OMP_NUM_THREADS", "1");

/** A job brings home each row's first reply, decoded freely, so only decisions can be scored. */
async function decisionsAt(threshold, config) {
  const project = await openProject({
    config,
    overrides: { chat: { threshold, constrain: "none" } },
  });
  return evaluate(project, { decisionsOnly: true });
}

let reference;
/** An unbroken job on this machine, and its rows from the merged weights. */
function unbroken() {
  return reference ??= (async () => {
    const { project, config } = await tinyProject("local");
    // Not a fork, so that it shares no state, such as Python's hash seed, with the other jobs.
    const job = await withEnv(NO_FORK_SERVER, () => train(project));
    await job.watch();
    await merge(project);
    const rows = [];
    for (const threshold of THRESHOLDS) {
      const report = await decisionsAt(threshold, config);
      assert.ok(!report.summary.carried);
      rows.push(report.rows);
    }
    return { weights: weightsOf(job), rows };
  })();
}

async function assertDone(job, config, carried = true) {
  const { state, training } = await job.status();
  assert.equal(state, "done", await job.log());
  assert.deepEqual(training.map(({ step }) => step - 1), [...Array(STEPS).keys()]);
  const { weights, rows } = await unbroken();
  assert.ok(Buffer.from(weights).equals(weightsOf(job)), "The weights are the same.");
  if (!carried) return;

  for (const [at, threshold] of THRESHOLDS.entries()) {
    const report = await decisionsAt(threshold, config);
    assert.ok(report.summary.carried && !existsSync(join(dirname(config), "outputs/merged")));
    for (const model of ["base", "tuned"]) {
      report.rows[model].forEach(({ call_probability, ...row }, n) => {
        const { call_probability: chance, latency_ms: _, ...expected } = rows[at][model][n];
        for (const key in expected) assert.deepEqual(row[key], expected[key], key);
        assert.ok(Math.abs(Math.log(call_probability / chance)) < 1e-3);
      });
    }
    const chances = (model) => report.rows[model].map((row) => row.call_probability);
    assert.notDeepEqual(chances("base"), chances("tuned"));
  }
}

/** What every launcher promises. `service` is absent for this machine. */
async function keepsTheContract(t, service, { model, liveFiles = true } = {}) {
  const training = model && { base_model: model };
  const { project, config } = await tinyProject(service?.settings ?? "local", training);
  const pausing = pauseAtCheckpoint(service?.root ?? project.root);
  const [job, twin] = await Promise.all([train(project), train(project)]);
  const worker = await pausing;
  const jobs = async (...args) => {
    const { code, stdout, stderr } = await tt(["jobs", ...args, "--config", config, "--json"]);
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout);
  };

  try {
    await t.step("asked twice, it starts once, and its curve comes home live", async () => {
      assert.deepEqual([twin.id, service?.started() ?? 1], [job.id, 1]);
      await until(async () => (await job.status()).step >= 4);
      if (liveFiles) await until(() => checkpointsOf(job.folder).length);
    });

    if (service) {
      await t.step("out of reach, it has not failed, and nothing starts a second", async () => {
        service.outage(true);
        await reaches(job, "unreachable");
        const { error, warning } = await job.status();
        assert.ok(!error && /may still be running/.test(warning), warning);
        assert.match(
          await announced(() => train(project)),
          /^Attached/,
        );
        assert.match(await refusal(() => resumeJob(project, job.id)), /two machines.*--abandon/);
        assertNowhere(SECRETS, project.root);
        service.outage(false);
        await reaches(job, "running");

        await killFollower(job);
        if (service.kernelState) assert.equal(await service.kernelState(), "busy");
        assert.equal((await job.status()).state, "unreachable");
        const [{ id, state, launcher }] = (await jobs("list")).jobs;
        assert.deepEqual([id, state, launcher], [job.id, "running", service.settings.type]);
        assert.equal(service.started(), 1);
      });
    }

    await t.step("cancelling releases the machine", async () => {
      let ended = false;
      const cancelling = job.cancel().finally(() => ended = true);
      await until(() => ended || existsSync(join(worker.folder, "cancel")));
      worker.goOn();
      await cancelling;
      assert.deepEqual([(await job.status()).state, service?.held() ?? 0], ["cancelled", 0]);
    });

    await t.step("resumed, it ends with an unbroken job's weights and replies", async () => {
      const { started } = await jobs("resume");
      assert.equal(started.step >= 4, liveFiles);
      await assertDone(job, config, Boolean(service));
      assert.equal(service?.held() ?? 0, 0);
      assert.match((await jobs("logs")).log, /^cancelled$.*^step +step=48 /ms);
      const folders = [project.root, service?.root, service?.cli?.home].filter(Boolean);
      // Colab's CLI keeps its own token in its own files.
      for (const folder of folders) {
        assertNowhere(folder === project.root ? SECRETS : [TOKEN], folder);
      }
    });
  } finally {
    worker.kill();
    await killFollower(job);
  }
}

Deno.test("local", (t) => keepsTheContract(t));

Deno.test({ name: "ssh, with a gated model", ignore: NO_SSHD }, async (t) => {
  await using gate = hub(await lightModel());
  await using host = await sshHost({ HF_ENDPOINT: gate.env.HF_ENDPOINT });
  await withEnv(gate.env, () => keepsTheContract(t, host, { model: gate.model }));
  assert.deepEqual(globSync("**/pwned", { cwd: host.root }), []);
  assert.deepEqual(globSync("**/*.safetensors", { cwd: gate.root }), [], "No weights came here.");
  const commands = Deno.readTextFileSync(join(host.root, "commands")).trim().split("\n");
  assert.equal(new Set(commands).size, 1, "The host's shell sees one fixed command.");
});

Deno.test("hf, with a gated model", async (t) => {
  await using service = hub(await lightModel());
  await withEnv(service.env, () => keepsTheContract(t, service, { model: service.model }));
  const { secrets, ...inTheOpen } = service.submissions[0];
  assert.deepEqual([secrets, inTheOpen.flavor], [{ HF_TOKEN: TOKEN }, "t4-small"]);
  assert.ok(!JSON.stringify(inTheOpen).includes(TOKEN));
  assert.ok(inTheOpen.timeoutSeconds > 1200 && inTheOpen.timeoutSeconds < 1300);
});

Deno.test("colab, through the real CLI", async (t) => {
  await using service = await colab();
  await withEnv({ ...service.env, HF_TOKEN: TOKEN }, () => keepsTheContract(t, service));
  assert.deepEqual(service.assigned, ["T4", "T4"]);
  assert.ok(service.cli.commands().every(([first]) => first === "--auth=oauth2"));
});

Deno.test("kaggle, through the real CLI", async (t) => {
  await using service = kaggle();
  const env = { ...service.env, HF_TOKEN: TOKEN };
  await withEnv(env, () => keepsTheContract(t, service, { liveFiles: false }));
  const { machineShape, isPrivate, enableInternet, sessionTimeoutSeconds } = service.pushes[0];
  assert.deepEqual(
    [machineShape, isPrivate, enableInternet, sessionTimeoutSeconds],
    ["NvidiaTeslaT4", true, true, 12 * 3600],
  );
});

Deno.test("manual: the packed notebook runs on a Python kernel in an empty folder", async () => {
  const { project, config } = await tinyProject("local");
  const [output, cwd] = [tempDir(), tempDir()];
  const packing = ["job", "pack", "--output", output, "--config", config, "--json"];
  const packed = JSON.parse((await tt(packing, { env: { HF_TOKEN: TOKEN } })).stdout);
  for (const name of readdirSync(output)) Deno.renameSync(join(output, name), join(cwd, name));
  const notebook = basename(packed.notebook);
  assert.ok(Deno.statSync(join(cwd, notebook)).size < 5000);

  const ran = await run(environmentProgram("jupyter-execute"), ["--inplace", notebook], { cwd });
  assert.equal(ran.code, 0, ran.stderr);
  assert.match(Deno.readTextFileSync(join(cwd, notebook)), /step 48: loss.*Done/s);
  assertNowhere([TOKEN], cwd);

  const importing = (name) => tt(["job", "import", join(cwd, name), "--config", config]);
  const [checkpoint] = globSync("checkpoint-*.zip", { cwd });
  assert.match((await importing(checkpoint)).stderr, /unfinished.*go on from step \d+/);
  assert.match((await importing(packed.result)).stderr, /which is done/);
  assert.match((await importing(checkpoint)).stderr, /nothing changed/);
  await assertDone(await train(project), config);
});
