import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { join } from "node:path";
import { inputsDigest } from "../../lib/jobs/identity.ts";
import { train } from "../../lib/mod.ts";
import { environmentProgram } from "../../lib/runtime/python.ts";
import { setReporting } from "../../lib/trainer/wandb.ts";
import { announced, refusal, run, tempDir, withEnv } from "../helpers.ts";
import { finish, storedJob } from "./stored_job.ts";
import { KEY, serveWandb } from "./wandb_stand_in.ts";

const stepsOf = ({ history }) => history.map((row) => [row._step, row["eval/loss"]?.toFixed(2)]);
const ALL_STEPS = [[0, "1.75"], [1, "1.72"], [2, "1.97"]];

/** Watches the job killed before step 2's validation, and again once it is resumed and done. */
async function watchInTwoParts(afterFirst = () => {}) {
  const { project, job } = await storedJob({ report_to: "wandb" });
  await setReporting(project, job);
  const log = join(job.folder, "events.jsonl");
  const whole = Deno.readTextFileSync(log);
  Deno.writeTextFileSync(log, whole.split("\n").slice(0, 6).join("\n") + "\n");
  assert.match(await refusal(() => job.watch()), /did not finish/);
  afterFirst();
  Deno.writeTextFileSync(log, whole, { append: true }); // with no checkpoint, it starts again
  finish(job);
  return { job, said: await announced(() => Promise.all([job.watch(), job.watch()])) };
}

Deno.test("a resumed job continues its run, and no step is sent twice", async () => {
  await using server = serveWandb();
  Deno.writeTextFileSync(server.env.NETRC, `machine ${new URL(server.url).host} password ${KEY}`);
  const only = () => (assert.equal(server.runs.size, 1), [...server.runs.values()][0]);
  const { said } = await withEnv(
    server.env,
    () => watchInTwoParts(() => assert.deepEqual(stepsOf(only()), ALL_STEPS.slice(0, 2))),
  );
  assert.deepEqual(stepsOf(only()), ALL_STEPS);
  const last = only().history.at(-1);
  assert.deepEqual(
    [
      last["train/loss"].toFixed(2),
      last["train/learning_rate"],
      last["train/tokens_per_second"] | 0,
    ],
    ["2.53", 0.0005, 132],
  );
  assert.equal(said.match(/Reporting to http.*tooltutor-project\/runs/g).length, 1);
  assert.doesNotMatch(said, /failed/);
});

/** A part is named after its second. So the next one gets a suffix, as on a fast machine. */
function takeNextNames(folder) {
  const [first] = globSync(join(folder, "offline-run-*"));
  const now = Temporal.Now.plainDateTimeISO().round({
    smallestUnit: "second",
    roundingMode: "floor",
  });
  const paths = Array.from({ length: 300 }, (_, seconds) => {
    const stamp = now.add({ seconds }).toString().replace(/[-:]/g, "").replace("T", "_");
    return first.replace(/\d{8}_\d{6}/, stamp);
  }).filter((path) => path !== first);
  paths.forEach((path) => Deno.mkdirSync(path));
  return paths;
}

Deno.test("offline, no key is needed, and the files sync as one run", async () => {
  await using server = serveWandb();
  const folder = tempDir();
  const offline = { ...server.env, WANDB_MODE: "offline", WANDB_DIR: folder };
  let taken = [];
  const { job, said } = await withEnv(
    offline,
    () => watchInTwoParts(() => taken = takeNextNames(join(folder, "wandb"))),
  );
  taken.forEach((path) => Deno.removeSync(path));
  assert.deepEqual([...server.paths], []);
  const parts = globSync(said.match(/wandb sync (.*)/)[1]);
  assert.equal(parts.length, 2);
  const env = { ...server.env, WANDB_API_KEY: KEY, WANDB_ERROR_REPORTING: "false" };
  const synced = await run(environmentProgram("wandb"), ["sync", ...parts], {
    env,
    cwd: job.folder,
  });
  assert.deepEqual([...server.runs.values()].map(stepsOf), [ALL_STEPS], synced.stderr);
});

Deno.test("a missing key stops train, and a refused upload is only a warning", async () => {
  await using server = serveWandb();
  const { project, job } = await storedJob({ report_to: "wandb" });
  assert.equal(await inputsDigest(project), await inputsDigest((await storedJob()).project));
  await withEnv(server.env, async () => {
    assert.match(await refusal(() => train(project)), /WANDB_API_KEY is not set.*offline/);
  });
  assert.deepEqual([(await job.status()).state, [...server.paths]], ["interrupted", []]);

  finish(job);
  await setReporting(project, job);
  server.refuses = "file_stream";
  const said = await withEnv(
    { ...server.env, WANDB_API_KEY: KEY },
    () => announced(() => job.watch()),
  );
  assert.match(said, /Reporting to wandb failed: .*\nThe job is unharmed/);
});
