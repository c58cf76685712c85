import { Command } from "commander";
import { decisionRows } from "../../lib/data/decisions.ts";
import { decide } from "../../lib/eval/decide.ts";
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

// Noted as they are written: a reply's text, encoded again, may have other tokens.
const written = new Map();
const generate = model.generate.bind(model);
model.generate = async (requests, options) => {
  const replies = await generate(requests, options);
  requests.forEach(({ prompt, opening }, at) => opening || written.set(`${prompt}`, replies[at]));
  return replies;
};
const began = performance.now();
await decide(model, rows, {
  threshold: project.config.chat.threshold,
  batchSize: project.config.evaluation.batch_size,
  maxNewTokens: project.config.evaluation.max_new_tokens,
  decisionsOnly: true,
});
const seconds = (performance.now() - began) / 1000;
await model.close();

const prompts = rows.map(({ context, tools }) => model.prompt(context, tools));
const greedy = prompts.map((prompt) => written.get(`${prompt}`));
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
