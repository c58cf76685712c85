/** Shows that a DPO job's losses, gradients and adapter are those of TRL's DPOTrainer. */
import assert from "node:assert/strict";
import { resolve } from "node:path";
import { jsonLines } from "../../lib/base/files.ts";
import { loadData } from "../../lib/data/load.ts";
import { table } from "../../lib/display/table.ts";
import { openProject, train } from "../../lib/mod.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { lastDecision, subjectOf } from "../../lib/traces/trace.ts";
import { calls, newProject, says, tinyModel } from "../helpers.ts";
import { HARDWARE, runScript } from "./scripts.ts";

const weights = await tinyModel();
const { project, config } = await newProject({
  training: {
    base_model: weights,
    bf16: false,
    max_traces: 24,
    per_device_batch_size: 4,
    micro_batch_tokens: 512,
    decision_weight: 1,
    validation_traces: 0,
  },
});
// The rejected reply makes the other decision.
const pairs = (await loadData(project)).train.slice(0, 200).map((trace) => {
  const { context: prompt } = lastDecision(trace);
  const chosen = trace.messages[prompt.length];
  const search = calls("web_search", { query: subjectOf(trace) });
  return { prompt, chosen, rejected: chosen.tool_calls ? says("I know that.") : search };
});
Deno.writeTextFileSync(project.path(project.config.data.pairs), jsonLines(pairs));
const sft = await train(project);
await sft.watch();
await ensurePython("worker", "bench");

const rows = [];
for (const [start_from, dpo_sft_weight] of [[null, 0], ["tuned", 0], ["tuned", 0.5]]) {
  const training = { method: "dpo", start_from, dpo_sft_weight };
  const job = await train(await openProject({ config, overrides: { training } }));
  await job.watch();
  const folders = [job.folder, weights, ...start_from ? [sft.adapter] : []].map((f) => resolve(f));
  const { losses, gradient_gaps, update_gap } = await runScript("trl_dpo.py", folders);
  const ours = (await job.status()).training.map(({ loss }) => loss);
  assert.deepEqual([losses.length, gradient_gaps.length], [ours.length, ours.length]);
  const lossGap = Math.max(...ours.map((loss, at) => Math.abs(loss - losses[at])));
  const gradientGap = Math.max(...gradient_gaps);
  rows.push({
    "start": start_from ?? "base",
    "SFT weight": dpo_sft_weight,
    "steps": ours.length,
    "last loss": ours.at(-1).toFixed(5),
    "TRL's": losses.at(-1).toFixed(5),
    "largest loss gap": lossGap.toPrecision(2),
    "largest gradient gap": gradientGap.toPrecision(2),
    "gap of the whole update": update_gap.toPrecision(2),
  });
  assert.ok(lossGap < 1e-3 && gradientGap < 1e-3, JSON.stringify(rows.at(-1)));
}
console.log(table(rows, { title: HARDWARE }));
