import { Command } from "commander";
import { decisionRows } from "../../lib/data/decisions.ts";
import { loadData, merge, openModel, openProject, table } from "../../lib/mod.ts";
import { HARDWARE, runScript } from "./scripts.ts";

const QUESTIONS = 500;

const { config, bf16 } = new Command("bench:inference")
  .description("Times a trained project's decisions against batched transformers generation.")
  .requiredOption("--config <file>", "the project's config")
  .option("--no-bf16", "use float32 even where the CPU has bfloat16")
  .parse(Deno.args, { from: "user" }).opts();

const project = await openProject({ config, overrides: { training: { device: "cpu", bf16 } } });
const { test, validation } = await loadData(project);
const rows = decisionRows([...test, ...validation]).slice(0, QUESTIONS);
const { folder } = await merge(project);
const model = await openModel(project);

const { format } = model.tokenizer;
const stopWhen = (text) =>
  format.nameOfOpenCall(text) !== undefined || format.proseSoFar(text) !== "";
const began = performance.now();
// As evaluation does: a batch at a time, the reply under the threshold and the greedy one.
const decide = async ({ context, tools }) => {
  await model.chat(context, { tools, stopWhen, threshold: 0.5 });
  return await model.chat(context, { tools, stopWhen });
};
const { batch_size } = project.config.evaluation;
const greedy = [];
for (let at = 0; at < rows.length; at += batch_size) {
  greedy.push(...await Promise.all(rows.slice(at, at + batch_size).map(decide)));
}
const seconds = (performance.now() - began) / 1000;
await model.close();

const prompts = rows.map(({ context, tools }) => model.prompt(context, tools));
const theirs = await runScript(
  "generate_side.py",
  [folder],
  JSON.stringify({
    prompts,
    lengths: greedy.map(({ usage, finish }) => usage.outputTokens + Number(finish === "end")),
    end_token: model.tokenizer.endToken.id,
    bf16,
  }),
);
const texts = theirs.replies.map((ids) => model.tokenizer.decode(ids));
const differing = greedy.map(({ text }, at) => [text, texts[at]]).filter(([a, b]) => a !== b);
for (const pair of differing) console.error(`Ours and theirs: ${JSON.stringify(pair)}`);
console.log(table([{
  "questions": rows.length,
  "our seconds": seconds,
  "transformers' seconds": theirs.seconds,
  "its batch": theirs.batch_size,
  "ratio": theirs.seconds / seconds,
  "same tokens": rows.length - differing.length,
}], { title: HARDWARE }));
