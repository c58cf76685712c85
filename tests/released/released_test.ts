import assert from "node:assert/strict";
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  compareRuns,
  evaluate,
  listJobs,
  merge,
  openProject,
  readTraces,
  replay,
  serve,
  train,
} from "../../lib/mod.ts";
import { announced, tempDir, user, withEnv } from "../helpers.ts";
import { JOB, RELEASED, releasedProject } from "./project.ts";

const STALE = /settings or data have changed/;
const storedJson = (...path) => JSON.parse(readFileSync(join(RELEASED, "stored", ...path), "utf8"));

const tunedReplies = (report) =>
  readFileSync(join(report, "rows.jsonl"), "utf8").trim().split("\n").map((l) => JSON.parse(l))
    .filter(({ model }) => model === "tuned").map(({ id, reply }) => [id, reply]);

/** `work` gets a function that opens a new copy of the project, with any overrides. */
function testReleased(name, work) {
  Deno.test(`format 1: ${name}`, async () => {
    await using copy = releasedProject();
    const open = (overrides) => openProject({ config: join(copy.root, "config.yaml"), overrides });
    await withEnv(copy.env, () => work(open));
  });
}

testReleased("the job is listed, with all its events", async (open) => {
  const jobs = await listJobs(await open());
  assert.deepEqual(jobs.map(({ id }) => id), [JOB]);
  const { state, training, validation, started } = await jobs[0].status();
  assert.deepEqual([state, training.length, validation.length], ["done", 100, 7]);
  assert.equal(started.trainable, 4096);
  const saved = await jobs[0].saveAdapter(tempDir());
  assert.equal(JSON.parse(readFileSync(join(saved, "metadata.json"), "utf8")).n_trajectories, 11);
});

testReleased("the job keeps its name, and matches its config before and after", async (open) => {
  const project = await open();
  const said = await announced(async () => {
    assert.deepEqual((await merge(project)).record, storedJson("merged/tooltutor.json"));
    assert.equal((await train(project)).id, JOB); // this rewrites origin.json in today's format
    assert.equal((await merge(project)).record.job, JOB);
    rmSync(project.output("jobs"), { recursive: true }); // leaves only the merged model's record
    assert.equal((await merge(project)).record.job, JOB);
  });
  assert.match(said, /is already done/);
  assert.doesNotMatch(said, STALE);
});

testReleased("the job goes stale when its settings or data change", async (open) => {
  const warnings = (overrides) => announced(async () => merge(await open(overrides)));
  assert.doesNotMatch(await warnings({ training: { report_to: "wandb", dpo_beta: 1 } }), STALE);
  assert.match(await warnings({ training: { epochs: 3 } }), /trained with training\.epochs: 25\./);
  assert.match(await warnings({ training: { keep_best: true } }), STALE);
  assert.match(await warnings({ data: { mask_names: 0.5 } }), STALE);
  appendFileSync((await open()).path("data/traces.jsonl"), "\n");
  assert.match(await warnings(), STALE);
});

testReleased("it is served with its saved threshold, and replies as it did", async (open) => {
  const server = await serve(await open(), { port: 0 });
  const ask = async (question) => {
    const response = await fetch(`${server.url}/v1/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ model: "tuned", messages: [user(question)] }),
    });
    const { choices, tooltutor } = await response.json();
    assert.equal(tooltutor.threshold, storedJson("merged/threshold.json").threshold);
    return [tooltutor.messages[0].tool_calls?.[0].function.arguments, choices[0].message.content];
  };
  try {
    assert.deepEqual(await ask("Greet Ada."), [undefined, "Hello, and welcome."]);
    assert.deepEqual(
      await ask("How long is the pier at Deal?"),
      ['{"query":"pier length"}', "It is 7 metres long."],
    );
  } finally {
    await server.close();
  }
});

testReleased("its reports compare, also with fresh ones", async (open) => {
  const project = await open();
  const reports = [
    { name: "eval", rows: 5, accuracies: [0.6, 1], fresh: [0.6, 1] },
    {
      name: "eval-local",
      rows: 4,
      accuracies: [0.5, 1],
      // One reply has a stray </tool_call>. Format 1 took it for an answer; it is a malformed call.
      fresh: [0.5, 0.75],
      options: { benchmark: `local:${project.path("data/eval.jsonl")}`, judge: "match" },
    },
  ];
  for (const { name, rows, accuracies, fresh, options } of reports) {
    const [stored, output] = [join(RELEASED, "stored", name), project.output(name)];
    const compared = async (folders) => {
      const { models, differences } = (await compareRuns(folders)).summary;
      assert.deepEqual(differences.map(({ n }) => n), models.slice(1).map(() => rows));
      return models.map(({ metrics }) => metrics.decision_accuracy.value);
    };
    assert.deepEqual(await compared([stored]), accuracies);
    await evaluate(project, { ...options, output }); // over the copy of the old report
    assert.deepEqual(await compared([stored, output]), [...accuracies, ...fresh]);
    assert.deepEqual(tunedReplies(output), tunedReplies(stored));
  }
});

testReleased("its teacher's runs replay from the cache, with no teacher", async (open) => {
  const runs = [
    { questions: "questions.jsonl", traces: "search.jsonl" },
    { questions: "stock_questions.jsonl", traces: "stock.jsonl", tool: { module: "tools.ts" } },
  ];
  for (const { questions, traces, tool = {} } of runs) {
    const project = await open({ tool });
    const output = join(tempDir(), traces);
    await replay(project, { input: project.path(`data/${questions}`), output });
    const stored = await readTraces(project.output("generated", traces));
    assert.equal(stored.length, 2);
    assert.deepEqual(await readTraces(output), stored);
  }
});
