/** Untuned, few-shot, SFT and DPO on each benchmark that needs no key: `deno task bench:results`. */
import { Command } from "commander";
import { existsSync } from "node:fs";
import { withInterval } from "../../lib/eval/report/format.ts";
import { evaluate, generate, train } from "../../lib/mod.ts";
import { sharedPath } from "../helpers.ts";
import { resultsProject } from "./results_project.ts";

const { folder, preset, rows, only } = new Command()
  .requiredOption("--folder <path>", "the project; a second run goes on from it")
  .option("--preset <name>", "", "quick")
  .option("--rows <n>", "for each benchmark", Number, 100)
  .option("--only <names...>", "of untuned, few-shot, SFT and DPO")
  .parse(Deno.args, { from: "user" }).opts();

const { open, exam } = await resultsProject(folder, preset, rows);
const finished = async (project) => {
  const job = await train(project);
  await job.watch();
  return `job:${job.id}`;
};

const sft = await finished(await open());
async function dpo() {
  const project = await open();
  if (!existsSync(project.path("data/pairs.jsonl"))) {
    console.error(await generate(project, { mode: "preference", limit: 4 * rows }));
  }
  const training = { method: "dpo", start_from: "tuned", learning_rate: 1e-4, dpo_sft_weight: 1 };
  return finished(await open({ training }));
}
const variants = {
  "SFT": () => [sft, 0],
  "DPO": async () => [await dpo(), 0],
  "untuned": () => ["base", 0],
  "few-shot": () => ["base", 4],
};
const benchmarks = {
  "Held-out tools": ["test", "decision_accuracy right_arguments"],
  "BFCL": [`bfcl:${sharedPath("bfcl")}`, "call_accuracy"],
  "When2Call": [`when2call:${sharedPath("when2call/when2call_test_llm_judge.jsonl")}`, "macro_f1"],
  "XQuAD": [`local:${exam}`, "token_f1 query_quality"],
  // The corpus can't answer these, so this shows whether it knows to search, and what it remembers.
  "SimpleQA": [
    `simpleqa:${sharedPath("simpleqa/simple_qa_test_set.csv")}`,
    "answer_accuracy searches_per_question",
  ],
};

const lines = {};
for (const [variant, prepare] of Object.entries(variants)) {
  if (only && !only.includes(variant)) continue;
  const [model, shots] = await prepare();
  for (const [name, [benchmark, shown]] of Object.entries(benchmarks)) {
    const project = await open({
      evaluation: { shots, max_new_tokens: name === "BFCL" ? 160 : 64 },
      chat: { max_tool_rounds: 1 },
    });
    const output = project.output("table", `${variant} ${name}`);
    const options = {
      models: [model],
      benchmark,
      output,
      limit: rows,
      resume: true,
      judge: "match",
    };
    const { metrics } = (await evaluate(project, options)).summary;
    for (const metric of shown.split(" ")) {
      (lines[`${name}: ${metric}`] ??= {})[variant] = withInterval(metrics[metric]);
    }
  }
}
console.table(lines);
