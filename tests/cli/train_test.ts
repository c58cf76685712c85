import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { program } from "../../lib/cli/program.ts";
import { openProject } from "../../lib/mod.ts";
import { finishedJob } from "../../lib/trainer/tuning.ts";
import { newProject, tempDir, tempFile, tinyModel, tt } from "../helpers.ts";
import { announced } from "../launchers/tiny_jobs.ts";
import { finish, storedJob } from "../trainer/stored_job.ts";
import { KEY, serveWandb } from "../trainer/wandb_stand_in.ts";

const readJson = (...path) => JSON.parse(Deno.readTextFileSync(join(...path)));

Deno.test("a bad value is bad usage, and names its flag", async () => {
  const bad = "--method=dpo --epochs=1.5 --lr=fast --batch-size=0 --lora-r= --lora-alpha=-1 " +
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
  assert.match(stderr, /holds adapter_config\.json/);
});

Deno.test("by hand, --output waits for the import; and a newer job is pointed out", async () => {
  const { config, project, job } = await storedJob();
  const output = join(tempDir(), "adapter");
  const args = ["train", "--config", config, "--launcher=manual", "--output", output, "--seed=7"];
  const packed = await tt([...args, "--json"]);
  assert.match(packed.stderr, /After the import, run this command again to save the adapter/);
  assert.deepEqual([packed.code, existsSync(output)], [0, false]);

  const { id, adapter } = JSON.parse(packed.stdout);
  finish(job);
  Deno.utimeSync(job.adapter, 0, 0);
  finish({ adapter });
  Deno.removeSync(project.output("jobs", id, "run.json")); // as an import does
  assert.equal((await tt(args)).stdout, `The adapter is in ${output}\n`);
  assert.equal(readJson(output, "metadata.json").job, id);
  assert.match(
    await announced(() => finishedJob(project)),
    new RegExp(`Job ${job.id} matches .* newer job ${id}, set training.seed: 7 in`),
  );
});

Deno.test("train with every flag, from another folder", async (t) => {
  await using server = serveWandb();
  const [cwd, base] = [tempDir(), await tinyModel()];
  const training = { max_traces: 4, validation_traces: 1 };
  const { config, project } = await newProject({ training });
  cpSync(project.path("data/traces.jsonl"), join(cwd, "mine.jsonl"));
  Deno.symlinkSync(base, join(cwd, "tiny"));
  Deno.writeTextFileSync(
    join(cwd, ".env"),
    `wandb_api_key=${KEY}\nWANDB_PROJECT=p\nWANDB_ENTITY=e`,
  );
  const flags = "--data mine.jsonl --output out --method sft --base-model tiny --epochs 2 " +
    "--lr 3e-3 --batch-size 2 --lora-r 4 --lora-alpha 8 --no-bf16 --report-to wandb --seed 7 --json";
  const { code, stdout, stderr } = await tt(["train", "--config", config, ...flags.split(" ")], {
    cwd,
    env: server.env,
  });
  assert.equal(code, 0, stderr);
  const [status, output] = [JSON.parse(stdout), join(cwd, "out")];

  await t.step("the flags reach the job, whose whole adapter is copied", () => {
    const { r, lora_alpha } = readJson(output, "adapter_config.json");
    assert.deepEqual([r, lora_alpha, status.steps, status.adapter], [4, 8, 4, "out"]);
    const { training_config: used, ...metadata } = readJson(output, "metadata.json");
    assert.deepEqual([used.learning_rate, used.seed, used.bf16], [3e-3, 7, false]);
    assert.deepEqual(
      [metadata.job, metadata.base_model, metadata.data_path, metadata.n_trajectories],
      [status.id, join(cwd, "tiny"), join(cwd, "mine.jsonl"), 4],
    );
    const original = project.output("jobs", status.id, "adapter");
    assert.deepEqual(Object.keys(metadata.files).sort(), readdirSync(original).sort());
    for (const name of readdirSync(original)) {
      assert.ok(readFileSync(join(output, name)).equals(readFileSync(join(original, name))), name);
    }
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

  await t.step("the lines that it suggests make the config describe the job", async () => {
    assert.match(await announced(() => finishedJob(project)), /trained with .*training\.epochs: 2/);
    const lines = stderr.split("set there:\n")[1].replace(/^ +/gm, "");
    Deno.writeTextFileSync(config, lines, { append: true });
    assert.equal(await announced(async () => finishedJob(await openProject({ config }))), "");
  });
});
