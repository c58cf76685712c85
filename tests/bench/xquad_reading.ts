/** Token F1 on XQuAD with search, closed-book, and by copying: `deno task bench:reading`. */
import { Command } from "commander";
import { greatest } from "d3-array";
import { tokenF1 } from "../../lib/eval/benchmarks/squad.ts";
import { withInterval } from "../../lib/eval/report/format.ts";
import { average } from "../../lib/eval/statistics.ts";
import { evaluate, localSearch } from "../../lib/mod.ts";
import { keywordsOf } from "../../lib/tools/words.ts";
import { resultsProject } from "./results_project.ts";

const { folder, preset, rows } = new Command()
  .requiredOption("--folder <path>", "the project that bench:results trained")
  .option("--preset <name>", "", "quick")
  .option("--rows <n>", "", Number, 300)
  .parse(Deno.args, { from: "user" }).opts();
const { open, exam, questions } = await resultsProject(folder, preset, rows);

const lines = {};
// No chance is above 1, so the second never searches.
for (const [name, threshold] of [["with search", 0.5], ["closed-book", 1]]) {
  const project = await open({ chat: { threshold }, evaluation: { max_new_tokens: 64 } });
  const { metrics } = (await evaluate(project, {
    models: ["tuned"],
    benchmark: `local:${exam}`,
    output: project.output("reading", name),
    judge: "match",
    resume: true,
  })).summary;
  const shown = ["token_f1", "searches_per_question", "query_quality"];
  lines[name] = Object.fromEntries(shown.map((key) => [key, withInterval(metrics[key])]));
}

/** The question is the query. Of the results' sentences, it copies the one with most of its words. */
const search = await localSearch((await open()).path("passages.jsonl"));
const sentences = new Intl.Segmenter("en", { granularity: "sentence" });
const copied = await Promise.all(questions.map(async ({ question, answer }) => {
  const { results } = JSON.parse(await search.run({ query: question }));
  const asked = new Set(keywordsOf(question));
  const best = greatest(
    results.flatMap(({ snippet }) => [...sentences.segment(snippet)].map(({ segment }) => segment)),
    (sentence) => new Set(keywordsOf(sentence)).intersection(asked).size,
  );
  return tokenF1(best ?? "", answer);
}));
lines["the top sentence"] = { token_f1: withInterval(average(copied)) };
console.log(`${questions.length} questions`);
console.table(lines);
