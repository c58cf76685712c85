import assert from "node:assert/strict";
import { statusFrom } from "../../lib/jobs/events.ts";
import { lossCurve, progressLine } from "../../lib/jobs/view.ts";
import { validationsIn } from "../../lib/trainer/plan.ts";

const job = { id: "a", steps: 3, validations: validationsIn(3), alive: true, hasAdapter: false };
const step = (step, time) => ({ type: "step", step, time, loss: 1, tokens: 9, seconds: 4 });
const validation = (step, time) => (
  { type: "validation", step, time, loss: 1, decision_accuracy: 0.5 }
);
// Loading takes 5 s, a step 4 s and a validation 10 s. The job lies still for an hour.
const EVENTS = [
  { type: "launched", time: 0 },
  { type: "started", step: 0, time: 5 },
  validation(0, 15),
  step(1, 19),
  validation(1, 29),
  { type: "lost", message: "Gone.", time: 900 },
  { type: "launched", time: 3600 },
  { type: "started", step: 1, time: 3605 },
  step(2, 3609),
  validation(2, 3619),
  step(3, 3623),
  validation(3, 3633),
  { type: "done", time: 3634 },
];

Deno.test("a job's times count loading and validation, and not its pauses", () => {
  assert.match(progressLine(statusFrom(EVENTS.slice(0, 5), job)), / 28 s left$/);
  const done = statusFrom(EVENTS, { ...job, alive: false, hasAdapter: true });
  assert.match(progressLine(done), /done in 63 s$/);
});

Deno.test("the loss curve has plain labels and whole steps", async () => {
  const svg = (await lossCurve(statusFrom(EVENTS, job)).bundle())["image/svg+xml"];
  const texts = [...svg.matchAll(/>([^<]+)<\/text>/g)].map(([, text]) => text);
  assert.deepEqual(texts.slice(0, 5), ["0", "1", "2", "3", "training step"]);
  assert.ok(texts.includes("validation loss") && texts.includes("accuracy (dashed lines)"));
  assert.ok(!texts.includes("rows"));
});
