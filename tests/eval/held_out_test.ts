import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { loadBenchmark } from "../../lib/eval/benchmarks/load.ts";
import { exposureOf } from "../../lib/eval/seen.ts";
import { chooseThreshold, evaluate, loadData, openProject } from "../../lib/mod.ts";
import { resolveModel } from "../../lib/models/resolve.ts";
import { fetchBaseModel } from "../../lib/runtime/hub.ts";
import { createJobFolder } from "../../lib/trainer/create_job.ts";
import { openJob } from "../../lib/trainer/job.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import {
  newProject,
  refusal,
  says,
  tempDir,
  tempFile,
  tinyModel,
  user,
  withEnv,
} from "../helpers.ts";
import { JOB, releasedProject } from "../released/project.ts";

const ids = (rows) => rows.map(({ id }) => id);

/** Writes the project's job without training it. */
async function jobOf(project) {
  const prepared = await prepare(project);
  const folder = await createJobFolder(project, prepared, await fetchBaseModel(project, false));
  return { ...prepared, folder, job: basename(folder) };
}

async function rowsFor(project, model, spec = "test") {
  const exposure = await exposureOf(project, [model]);
  return (await loadBenchmark(project, spec, { exposure })).rows;
}

Deno.test("a released job is scored only on rows that it never saw", async (t) => {
  await using copy = releasedProject();
  const open = (overrides) => openProject({ config: join(copy.root, "config.yaml"), overrides });
  await withEnv(copy.env, async () => {
    const trained = new Set(ids((await loadData(await open())).train));
    const moved = await open({ data: { split_seed: 2, test_share: 0.4, validation_share: 0.4 } });
    const { test, validation } = await loadData(moved);
    const seen = ids(test).filter((id) => trained.has(id));
    const unseen = (traces) => ids(traces).filter((id) => !trained.has(id));
    const known = (await loadData(await open())).train[0].messages[0].content;
    const twin = { id: "twin", question: `Quick question: ${known}` };
    const spec = `local:${tempFile([twin, { id: "new", question: "Greet Zed." }])}`;

    await t.step("under another seed and shares, and every report says so", async () => {
      const { summary, rows, folder } = await evaluate(moved, { decisionsOnly: true });
      assert.ok(seen.length > 1);
      assert.deepEqual([ids(rows.base), ids(rows.tuned)], [unseen(test), unseen(test)]);
      assert.deepEqual(summary.excluded.map((rows) => rows.ids), [seen]);
      for (const name of ["report.md", "report.html"]) {
        const text = readFileSync(join(folder, name), "utf8");
        assert.ok(text.includes(`question or topic: ${seen.length} (${seen[0]}`), name);
      }
      const options = { models: ["tuned"], decisionsOnly: true, keepSeen: true };
      assert.equal((await evaluate(moved, options)).summary.n_seen_in_training, seen.length);
    });

    await t.step("a threshold is chosen on such rows, which then test nothing", async () => {
      const choice = await chooseThreshold(moved, { budget: 1 });
      const chosenOn = ids(choice.report.rows.tuned);
      assert.deepEqual(chosenOn, unseen(validation));
      assert.match(choice.view().text, /Rows left out, as a model was trained/);
      const project = await open({ data: { split_seed: 3, test_share: 0.45 } });
      const before = unseen((await loadData(project)).test);
      const now = ids(await rowsFor(project, await resolveModel(project, "tuned")));
      assert.deepEqual(now, before.filter((id) => !chosenOn.includes(id)));
      assert.ok(now.length < before.length);
    });

    await t.step("a job that goes on from it inherits what it saw", async () => {
      const traces = tempFile([{ messages: [user("Wave."), says("Hi.")] }]);
      const { job } = await jobOf(await open({ data: { traces }, training: { start_from: JOB } }));
      assert.deepEqual(ids(await rowsFor(moved, { job })), unseen(test));
      // Neither job's traces are in this project.
      const other = await open({
        data: { traces: tempFile([{ messages: [user("Bow."), says("So.")] }]) },
      });
      for (const id of [JOB, job]) {
        assert.deepEqual(ids(await rowsFor(other, { job: id }, spec)), ["new"]);
      }
    });

    await t.step("by any name, and in a file of reworded questions", async () => {
      const scored = async (folder) => ids(await rowsFor(moved, { folder }, spec));
      assert.deepEqual(await scored(moved.output("jobs", JOB, "adapter")), ["new"]);
      const saved = await (await openJob(moved, JOB)).saveAdapter(tempDir());
      rmSync(moved.output("jobs"), { recursive: true });
      for (const folder of [saved, moved.output("merged")]) {
        assert.deepEqual(await scored(folder), ["new"]);
      }
      assert.match(
        await refusal(() => evaluate(moved, { benchmark: `local:${tempFile([twin])}` })),
        /has met all 1 local rows.*--keep-seen/,
      );
    });
  });
});

Deno.test("a job knows its topics and wordings after their traces are gone", async () => {
  const chat = (id, topic, question = `Number ${id}?`) => (
    { id, messages: [user(question), says("So.")], metadata: { topic } }
  );
  const { config, project } = await newProject({
    data: { traces: tempFile([chat("a", "piers", "How long is the pier at Deal?")]) },
    training: { base_model: await tinyModel({ vocabulary: 2048 }) },
  });
  const { job } = await jobOf(project);
  const traces = tempFile([
    chat("topic", "piers"),
    chat("twin", "coast", "Do you know how long the pier at Deal is?"),
    chat("new", "coast"),
    chat("other", "other"),
  ]);
  const scored = new Set();
  for (let split_seed = 0; split_seed < 12; split_seed++) {
    const later = await openProject({ config, overrides: { data: { traces, split_seed } } });
    const [first] = ids((await loadData(later)).test);
    if (first === "topic") assert.match(await refusal(() => rowsFor(later, { job })), /split_seed/);
    scored.add(first === "topic" ? "refused" : ids(await rowsFor(later, { job })).join());
  }
  assert.deepEqual([...scored].sort(), ["new", "other", "refused"]);
});
