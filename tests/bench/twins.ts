/** What the twin test catches, what it wrongly catches, and its speed. */
import Papa from "papaparse";
import { QuestionIndex } from "../../lib/data/duplicates.ts";
import { splitFiles } from "../../lib/data/split.ts";
import { parseConfig } from "../../lib/mod.ts";
import { says, sharedPath, user } from "../helpers.ts";
import { caughtByKind, linesOf } from "./rewordings.ts";

console.table(caughtByKind());

const read = (path) => Deno.readTextFileSync(sharedPath(path));
const sets = {
  "SVAMP": JSON.parse(read("svamp/SVAMP.json")).map((row) => `${row.Body} ${row.Question}`),
  "SimpleQA": Papa.parse(read("simpleqa/simple_qa_test_set.csv").trim(), { header: true }).data
    .map((row) => row.problem),
  "SQuAD 2": JSON.parse(read("squad2/dev.json")).data.flatMap((page) => page.paragraphs)
    .flatMap((paragraph) => paragraph.qas.map((row) => row.question)),
  "Starter": linesOf("data/traces.jsonl").map((line) => JSON.parse(line).messages[0].content),
};
for (const [name, questions] of Object.entries(sets)) {
  const index = new QuestionIndex();
  console.log(`\n${name}, ${questions.length} questions. Read the matches to judge them:`);
  for (const question of new Set(questions)) {
    const twin = index.find(question);
    if (twin) console.log(`  ${twin} | ${question}`);
    index.add(question, question);
  }
}

const traces = Array.from({ length: 1e5 }, (_, at) => ({
  id: `${at}`,
  messages: [user(`${sets.Starter[at % sets.Starter.length]} in ${at}`), says("So.")],
  metadata: {},
}));
console.time("Splitting 100,000 traces with no topics");
splitFiles([traces], parseConfig("").config.data);
console.timeEnd("Splitting 100,000 traces with no topics");
