/** A real local teacher over XQuAD's passages: `deno task bench:teacher`. */
import { Command } from "commander";
import { join } from "node:path";
import { writeJsonLines, writeText } from "../../lib/base/files.ts";
import { statesAnswer } from "../../lib/eval/answers.ts";
import { generate, openProject, readTraces, replay } from "../../lib/mod.ts";
import { tempDir } from "../helpers.ts";
import { xquad } from "./xquad.ts";

const { teacher, every, labels, folder } = new Command()
  .option("--teacher <spec>", "", "hf:HuggingFaceTB/SmolLM2-360M-Instruct")
  .option("--every <n>", "take every nth question", Number, 12)
  .option("--labels <from>", "teacher or student", "teacher")
  .option("--folder <path>", "keep the project here", tempDir())
  .parse(Deno.args, { from: "user" }).opts();

const { corpus, questions } = xquad(every);
const [input, output, again, config] = ["questions.jsonl", "a.jsonl", "b.jsonl", "config.yaml"]
  .map((name) => join(folder, name));
await writeJsonLines(input, questions);
await writeJsonLines(join(folder, "data/corpus/xquad.jsonl"), corpus);
await writeText(config, "project: {paths_from: config}");
const project = await openProject({
  config,
  overrides: { teacher: { model: teacher, max_new_tokens: 96 }, generation: { labels } },
});

const began = Date.now();
const { rejected } = (await generate(project, { input, output })).summary;
const seconds = Math.round((Date.now() - began) / 1000);
await replay(project, { input, output: again });

const kept = await readTraces(output);
const tally = (traces) => ({
  traces: traces.length,
  statesGoldAnswer:
    traces.filter(({ messages, metadata }) =>
      statesAnswer(messages.at(-1).content, metadata.answer)
    ).length,
});
const removed = Object.entries(Object.groupBy(rejected, ({ filter }) => filter))
  .map((
    [name, rows],
  ) => [name, { ...tally(rows.flatMap((r) => r.trace ?? [])), traces: rows.length }]);
console.log(JSON.stringify(
  {
    teacher,
    questions: questions.length,
    seconds,
    shareKept: kept.length / questions.length,
    keptWithSearch: tally(kept.filter(({ labels }) => labels.search_used)),
    keptWithout: tally(kept.filter(({ labels }) => !labels.search_used)),
    removed: Object.fromEntries(removed),
    replayIsIdentical: Deno.readTextFileSync(output) === Deno.readTextFileSync(again),
  },
  null,
  2,
));
