import { Command } from "commander";
import { sum } from "d3-array";
import { setTimeout as sleep } from "node:timers/promises";
import { jsonLines } from "../../lib/base/files.ts";
import { evaluate, merge, openChat, showTrace, table, train } from "../../lib/mod.ts";
import { newProject, starterLines } from "../helpers.ts";
import { HARDWARE, runScript } from "./scripts.ts";

const { steps, model } = new Command("bench:t4")
  .description("Takes the t4 preset from training to chat on this CPU, in a T4's arithmetic.")
  .option("--steps <count>", "of one trace each", Number, 24)
  .option("--model <name>", "in place of the preset's")
  .parse(Deno.args, { from: "user" }).opts();

Deno.env.set("TOOLTUTOR_REHEARSE_T4", "1");
const { project } = await newProject({
  preset: "t4",
  tool: { built_in: ["calculator"] }, // every step pays for the tool list
  evaluation: { max_new_tokens: 48 },
  chat: { max_new_tokens: 48 },
  training: {
    ...model && { base_model: model },
    device: "cpu",
    epochs: 1,
    max_traces: steps,
    per_device_batch_size: 1,
    gradient_accumulation_steps: 1,
    validation_traces: 2,
    checkpoint_every: Math.ceil(steps / 2),
  },
});
const sums = starterLines("deciding").trim().split("\n").map((line) => JSON.parse(line))
  .filter(({ metadata }) => metadata.kind === "arithmetic");
Deno.writeTextFileSync(project.path(project.config.data.traces), jsonLines(sums));

// Killed one step after its checkpoint, so that the step is taken twice.
const killed = await train(project);
const twice = project.config.training.checkpoint_every + 1;
let before = await killed.status();
for (; before.step < twice; before = await killed.status()) {
  if (before.state !== "running") throw new Error(await killed.log());
  await sleep(100);
}
Deno.kill(JSON.parse(Deno.readTextFileSync(`${killed.folder}/heartbeat.json`)).pid, "SIGKILL");
while ((await killed.status()).state === "running") await sleep(100);
const job = await train(project);
await job.watch();
const { training, validation, started, peak_memory } = await job.status();
console.log(await job.log());

const merged = await merge(project);
const { largest } = await runScript("largest_activation.py", [job.folder, merged.folder]);
const figures = {
  "model": `${job.spec.model.id}, ${started.four_bit_layers} layers in NF4, ${started.precision}`,
  "validation loss": validation.map(({ loss }) => loss.toFixed(2)).join(" → "),
  "overflows, each retried": sum(training, (step) => step.overflows),
  [`loss of step ${twice}, before and after the kill`]: [before.training, training]
    .map((taken) => taken[twice - 1].loss).join(", "),
  "largest activation": largest,
  "peak memory, GB": peak_memory / 1e9,
  "merged logits, from base plus adapter": merged.record.check.difference.toPrecision(2),
  "merged logits, from the base": merged.record.check.difference_from_base.toPrecision(2),
};
const listed = Object.entries(figures).map(([figure, value]) => ({ figure, value }));
console.log(table(listed, { title: HARDWARE }));

const { rows } = await evaluate(project, { models: ["tuned"], limit: 4 });
for (const { verdict, trajectory } of rows.tuned) console.log(verdict, JSON.stringify(trajectory));
await using chat = await openChat(project);
const { messages } = await chat.say("I bought 17 chairs at 43 euros each. What did I spend?");
console.log(showTrace({ id: "chat", messages, tools: [] }));
