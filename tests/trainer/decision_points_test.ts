import assert from "node:assert/strict";
import { prepare } from "../../lib/trainer/prepare.ts";
import { newProject } from "../helpers.ts";

Deno.test("decision accuracy rests on as many direct answers as calls, whatever the mix", async () => {
  const training = { max_traces: 8, validation_traces: 6, mix: { sums: 95, deciding: 5 } };
  const { project } = await newProject({ training }, { skills: ["sums", "deciding"] });
  const { decisions, plan } = await prepare(project);
  const kinds = Map.groupBy(decisions.points, (point) => point.due);
  assert.deepEqual([kinds.get(true).length, kinds.get(false).length], [6, 6]);
  assert.equal(plan.validation.length, 6);
});
