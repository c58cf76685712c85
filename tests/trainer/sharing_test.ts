import assert from "node:assert/strict";
import { join } from "node:path";
import { digest } from "../../lib/base/digest.ts";
import { jsonLines } from "../../lib/base/files.ts";
import { parseConfig, showTree } from "../../lib/mod.ts";
import { fetchBaseModel } from "../../lib/runtime/hub.ts";
import { createJobFolder } from "../../lib/trainer/create_job.ts";
import { groupedByTools, makePlan } from "../../lib/trainer/plan.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { branchesOf } from "../../lib/trainer/tree.ts";
import { newProject, refusal, says, user } from "../helpers.ts";

const toolList = (name) => [{ type: "function", function: { name } }];
// One common list, two fairly common, and one trace with a list of its own.
const traces = Array.from({ length: 34 }, (_, n) => ({
  id: `${n}`,
  tools: toolList(n === 0 ? "rare" : "aabc"[n % 4]),
  messages: [user(`Question ${n}`), says("Yes")],
}));
const { training } = parseConfig("training: {epochs: 2, per_device_batch_size: 4}").config;
const planWith = (seed) => makePlan(traces.map(({ id }) => id), [], { ...training, seed });
const listsComputed = ({ steps }) =>
  steps.flatMap((step) => [...new Set(step.traces.map((id) => digest(traces[id].tools)))]).length;

Deno.test("grouping computes fewer tool lists, and changes nothing else of a plan", () => {
  const [plain, grouped] = [planWith(1), groupedByTools(planWith(1), traces)];
  assert.ok(listsComputed(grouped) < 0.7 * listsComputed(plain));
  const outline = ({ steps }) => [
    steps.map((step) => ({ ...step, traces: step.traces.length })),
    [steps.slice(0, 9), steps.slice(9)].map((epoch) => epoch.flatMap((s) => s.traces).sort()),
  ];
  assert.deepEqual(outline(grouped), outline(plain));
  assert.deepEqual(groupedByTools(plain, traces.map(({ id }) => ({ id, tools: [] }))), plain);
});

Deno.test("two traces with a list of their own meet, however long the epoch", () => {
  const pairs = Array.from({ length: 400 }, (_, n) => ({ id: `${n}`, tools: toolList(n % 200) }));
  const { steps } = groupedByTools(makePlan(pairs.map(({ id }) => id), [], training), pairs);
  assert.ok(steps.every(({ traces }) => new Set(traces.map((id) => id % 200)).size === 2));
});

Deno.test("grouped, a trace with a rare or a common list is as likely in any step", () => {
  const plans = Array.from({ length: 1700 }, (_, seed) => groupedByTools(planWith(seed), traces));
  for (const id of ["0", "1"]) {
    const chiSquare = plans[0].steps.slice(0, 9).reduce((sum, step, at) => {
      const seen = plans.filter(({ steps }) => steps[at].traces.includes(id)).length;
      const expected = plans.length * step.traces.length / traces.length;
      return sum + (seen - expected) ** 2 / expected;
    }, 0);
    assert.ok(chiSquare < 26.1, `${chiSquare} is past the 0.1% point for 8 degrees of freedom`);
  }
});

Deno.test("a job's steps are grouped by their tools", async () => {
  const { project } = await newProject();
  Deno.writeTextFileSync(project.path(project.config.data.traces), jsonLines(traces));
  const [prepared, model] = [await prepare(project), await fetchBaseModel(project, false)];
  const folder = await createJobFolder(project, prepared, model);
  const read = (name) => JSON.parse(Deno.readTextFileSync(join(folder, name)));
  assert.ok(listsComputed(read("plan.json")) < listsComputed(prepared.plan));
});

Deno.test("a step's drawing has a bar for each run of shared tokens", async () => {
  const ids = [[1, 2, 3, 4], [1, 2, 5], [1, 2, 3], [7]];
  assert.deepEqual(branchesOf(ids).map(Object.values), [
    [0, 2, 3, 0, 0],
    [2, 3, 2, 0, 0],
    [3, 4, 1, 0, 0],
    [2, 3, 1, 1, 0],
    [0, 1, 1, 2, 0],
  ]);
  assert.match(`${showTree(ids.map((ids) => ({ ids: [...ids, 0] })))}`, /11 tokens become 6/);
  assert.match(await refusal(() => showTree([])), /at least one example/);
});
