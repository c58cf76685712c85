import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse, stringify } from "yaml";
import { program } from "../../lib/cli/program.ts";
import { settingsApart } from "../../lib/jobs/identity.ts";
import { openJob, openProject, train } from "../../lib/mod.ts";
import { bestJob, finishedJob } from "../../lib/trainer/tuned.ts";
import { announced, newProject, tempDir, tempFile, tinyModel, tt } from "../helpers.ts";
import { finish, storedJob } from "../trainer/stored_job.ts";
import { KEY, serveWandb } from "../trainer/wandb_stand_in.ts";

const readJson = (...path) => JSON.parse(Deno.readTextFileSync(join(...path)));

Deno.test("a bad value is bad usage, and names its flag", async () => {
  const bad =
    "--method=ppo --beta=0 --start-from= --epochs=1.5 --lr=fast --batch-size=0 --lora-r= --lora-alpha=-1 " +
    "--report-to=tensorboard --seed=NaN --base-model= --data= --output=";
  for (const typed of bad.split(" ")) {
    const root = program();
    root.commands.find((command) => command.name() === "train").configureOutput({ writeErr() {} });
    await assert.rejects(root.parseAsync(["train", typed], { from: "user" }), {
      code: "commander.invalidArgument",
      message: new RegExp(`'${typed.split("=")[0]} <.*It accepts`),
    });
  }
});

Deno.test("another's adapter is refused before there is a job", async () => {
  const { config, project } = await newProject();
  const output = dirname(tempFile("{}", "adapter_config.json"));
  const { code, stderr } = await tt(["train", "--config", config, "--output", output]);
  assert.deepEqual([code, existsSync(project.output("jobs"))], [1, false]);
  assert.match(stderr, /adapter_config\.json is not an earlier output/);
});

// The manual launcher starts no worker, so a recorded job's events can stand in for its result.
Deno.test("train with every flag, from another folder", async (t) => {
  await using server = serveWandb();
  const { config, project, job: earlier } = await storedJob();
  const cwd = tempDir(), output = join(cwd, "out");
  cpSync(project.path("data/traces.jsonl"), join(cwd, "mine.jsonl"));
  Deno.symlinkSync(await tinyModel(), join(cwd, "tiny"));
  Deno.writeTextFileSync(
    join(cwd, ".env"),
    `wandb_api_key=${KEY}\nWANDB_PROJECT=p\nWANDB_ENTITY=e`,
  );
  const flags = "--data mine.jsonl --output out --method sft --base-model tiny --epochs 2 " +
    "--lr 3e-3 --batch-size 2 --lora-r 4 --lora-alpha 8 --bf16 --seed 7 --launcher manual --json";
  const ttTrain = async (...more) => {
    const args = ["train", "--config", config, ...flags.split(" "), ...more];
    const { code, stdout, stderr } = await tt(args, { cwd, env: server.env });
    assert.equal(code, 0, stderr);
    return { status: JSON.parse(stdout), stderr };
  };

  const packed = await ttTrain();
  assert.match(packed.stderr, /After the import, run this command again to save the adapter/);
  assert.ok(!existsSync(output));
  const job = await openJob(project, packed.status.id);
  cpSync(join(earlier.folder, "events.jsonl"), join(job.folder, "events.jsonl"));
  Deno.removeSync(join(job.folder, "run.json")); // as an import does
  finish(job);
  const { status, stderr } = await ttTrain("--report-to", "wandb");

  await t.step("the flags reach the job and its metadata", () => {
    assert.deepEqual([status.id, status.steps, status.adapter], [job.id, 2, "out"]);
    const { lora_r, lora_alpha, seed, bf16 } = job.spec.settings;
    assert.deepEqual([lora_r, lora_alpha, seed, bf16], [4, 8, 7, true]);
    const { training_config: used, ...metadata } = readJson(output, "metadata.json");
    assert.deepEqual([used.learning_rate, used.epochs, used.per_device_batch_size], [3e-3, 2, 2]);
    assert.deepEqual(
      [metadata.job, metadata.base_model, metadata.data_path, metadata.n_trajectories],
      [job.id, join(cwd, "tiny"), join(cwd, "mine.jsonl"), 2],
    );
    assert.match(stderr, /--bf16 had no effect: the job ran in float32/);
  });

  await t.step("wandb has the settings and every loss, and no file has the key", () => {
    const [{ project: name, entity, config, history }] = server.runs.values();
    assert.deepEqual([name, entity, config.lora_r, config.job], ["p", "e", 4, status.id]);
    const series = (key) => history.filter((row) => key in row).map((row) => [row._step, row[key]]);
    const losses = (events) => events.map(({ step, loss }) => [step, loss]);
    assert.deepEqual(series("train/loss"), losses(status.training));
    assert.deepEqual(series("eval/loss"), losses(status.validation));
    const holders = [project.root, output, server.home]
      .flatMap((folder) => readdirSync(folder, { recursive: true }).map((n) => join(folder, n)))
      .filter((path) => statSync(path).isFile() && Deno.readTextFileSync(path).includes(KEY));
    assert.deepEqual([holders, stderr.includes(KEY)], [[], false]);
  });

  await t.step("merge, eval and chat are told how to find the job", async () => {
    const said = () => announced(async () => finishedJob(await openProject({ config })));
    assert.match(await said(), /trained with .*training\.epochs: 2/);
    assert.deepEqual(
      (await settingsApart(project, earlier.folder)).filter((line) => /optimizer/.test(line)),
      ["training.optimizer: adamw"],
    );
    const settings = parse(Deno.readTextFileSync(config));
    settings.training.optimizer = "adamw";
    Deno.writeTextFileSync(config, stringify(settings));
    finish(earlier);
    Deno.utimeSync(earlier.adapter, 0, 0);
    // This records that the config describes the earlier job.
    await train(await openProject({ config, overrides: { launcher: "manual" } }));
    assert.match(await said(), new RegExp(`${earlier.id} matches .* newer job ${job.id}, set `));
    for (const [path, value] of Object.entries(parse(stderr.split("set there:\n")[1]))) {
      const [section, key] = path.split(".");
      settings[section][key] = value;
    }
    Deno.writeTextFileSync(config, stringify(settings));
    const found = await bestJob(await openProject({ config }));
    assert.deepEqual([found.job.id, found.stale], [job.id, false]);
  });
});
