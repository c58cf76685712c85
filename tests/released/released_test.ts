/** Each folder here is a project as a release wrote it, less its weights and tokenizer. */
import assert from "node:assert/strict";
import { cpSync, renameSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { compareRuns, listJobs, merge, openProject, train } from "../../lib/mod.ts";
import { tempDir } from "../helpers.ts";

Deno.test("a format 1 project opens, and its job keeps its name", async () => {
  const root = tempDir();
  cpSync(packagePath("tests/released/format-1"), root, { recursive: true });
  renameSync(join(root, "stored"), join(root, "outputs"));
  const overrides = { launcher: "manual" }; // which needs no weights
  const project = await openProject({ config: join(root, "config.yaml"), overrides });
  const [job] = await listJobs(project);
  Deno.mkdirSync(job.adapter);

  const { state, training, validation, started } = await job.status();
  assert.deepEqual([state, training.length, validation.length], ["done", 2, 3]);
  assert.equal(started.trainable, 4884480);
  assert.equal((await train(project)).id, job.id);
  assert.equal((await merge(project)).record.job, job.id);
});

Deno.test("a format 1 report can be compared", async () => {
  const { summary } = await compareRuns([packagePath("tests/released/format-1/stored/eval")]);
  assert.deepEqual(summary.models.map(({ metrics }) => metrics.decision_accuracy.value), [0.5, 0.5]);
  assert.equal(summary.differences[0].n, 2);
});
