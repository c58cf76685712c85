import { Command } from "commander";
import { jsonLines, writeText } from "../../lib/base/files.ts";
import { loadBenchmark } from "../../lib/eval/benchmarks/load.ts";
import { scoreDecisions } from "../../lib/eval/confusion.ts";
import { evaluate, loadData, openProject, table } from "../../lib/mod.ts";
import { lastDecision } from "../../lib/traces/trace.ts";
import { trainClassifier } from "./bigram_classifier.ts";
import { publicQuestions } from "./public_sets.ts";

const { config, data, dev } = new Command("bench:decisions")
  .description("Scores a trained project on held-out and public rows, beside a bigram classifier.")
  .requiredOption("--config <file>", "the project's config")
  .option("--data <folder>", "holds evergreenqa/ and clinc150/", "../shared/data")
  .option("--dev", "use the validation split and the public train files, for tuning")
  .parse(Deno.args, { from: "user" }).opts();

const project = await openProject({ config });
const classify = trainClassifier((await loadData(project)).train.map((trace) => {
  const { context, decision } = lastDecision(trace);
  return { text: context.at(-1).content, label: decision };
}));

const benchmarks = { starter: dev ? "validation" : "test" };
for (const [name, rows] of Object.entries(publicQuestions(data, dev ? "train" : "test"))) {
  const file = project.output("bench", `${name}.jsonl`);
  await writeText(file, jsonLines(rows));
  benchmarks[name] = `local:${file}`;
}

const figure = (value, interval) =>
  `${value.toFixed(3)} (${interval.map((bound) => bound.toFixed(3)).join("–")})`;
const line = (model, { balanced_accuracy, interval, recall }, valid) => ({
  model,
  "balanced accuracy": figure(balanced_accuracy, interval),
  ...Object.fromEntries(Object.entries(recall).map(([k, r]) => [`${k} (${r.n})`, r.value])),
  "valid calls": valid && figure(valid.value, valid.interval),
});

for (const [name, benchmark] of Object.entries(benchmarks)) {
  const output = project.output("bench", name);
  const { summary } = await evaluate(project, {
    benchmark,
    output,
    decisionsOnly: name !== "starter",
  });
  const [base] = summary.compared_with;
  const guesses = (await loadBenchmark(project, benchmark)).rows
    .map(({ expected, context }) => ({ expected, decision: classify(context.at(-1).content) }));
  console.log(table([
    line("untuned", base.decision, base.valid_call_rate),
    line(
      "words and bigrams",
      scoreDecisions(guesses, Object.keys(Object.values(summary.decision.confusion)[0])),
    ),
    line("tuned, greedy", summary.greedy),
    line("tuned", summary.decision, summary.valid_call_rate),
  ], { title: `${name}: ${summary.n} rows` }));
}
