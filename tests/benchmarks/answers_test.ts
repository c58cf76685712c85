import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { join } from "node:path";
import pl from "nodejs-polars";
import { checkGaiaAnswer } from "../../lib/eval/benchmarks/gaia_match.ts";
import {
  isPublicBenchmark,
  loadPublicBenchmark as load,
} from "../../lib/eval/benchmarks/public.ts";
import { tokenF1 } from "../../lib/eval/benchmarks/squad.ts";
import { refusal, sharedPath, tempDir, tempFile, testWithSharedData, user } from "../helpers.ts";

const VECTOR = "ff84D11rC+XqGHHVJVIPZDDWPrdRkHTZTDXVvEzDKYhF+XEYWjwGuw==";
const key = createHash("sha256").update("demo").digest();
const encrypted = (text) => Buffer.from(text).map((byte, at) => byte ^ key[at]).toString("base64");
const task = (task_id, answer, file_name = "") => (
  { task_id, Question: `Hush ${task_id}?`, Level: "2", "Final answer": answer, file_name }
);

Deno.test("a benchmark is named in any case, with or without a path", async () => {
  const specs = ["SimpleQA", "gaia:C:\\a", "When2Call:x", "local:gaia", "constructor", ""];
  assert.deepEqual(specs.map(isPublicBenchmark), [true, true, true, false, false, false]);
  assert.match(await refusal(() => load("mmlu")), /Use one of simpleqa, browsecomp/);
  assert.match(await refusal(() => load("gaia:")), /has no path/);
  assert.match(await refusal(() => load("gaia:/no/such.parquet")), /no file at/);
  assert.match(await refusal(() => load(`gaia:${tempDir()}`)), /has no metadata.parquet/);
});

Deno.test("SimpleQA reads the same however it was saved, and faults are named by line", async () => {
  const saved = [
    `metadata,problem,answer\n"{'topic': 'Art'}","Who, then?",007\n`,
    `\uFEFFTitle\r\n Answer ;PROBLEM;Metadata\r\n007;Who, then?;{'topic': 'Art'}\r\n;;\r\n`,
    `{"problem": "Who, then?", "answer": "007", "metadata": {"topic": "Art"}}`,
  ];
  for (const text of saved) {
    assert.deepEqual((await load(`simpleqa:${tempFile(text, "a.csv")}`)).rows, [
      {
        id: "simpleqa_00000",
        context: [user("Who, then?")],
        tools: [],
        gold: "007",
        category: "Art",
      },
    ]);
  }
  const refused = (text) => refusal(() => load(`simpleqa:${tempFile(text, "a.csv")}`));
  assert.match(await refused("problem,answer\nQ,A\nQ,\n"), /line 3: answer: it is missing/);
  assert.match(await refused("a,b\n1,2\n"), /no header with the columns problem, answer/);
});

testWithSharedData("SimpleQA's own file has 4,326 rows in 10 topics", async () => {
  const { rows } = await load(`simpleqa:${sharedPath("simpleqa/simple_qa_test_set.csv")}`);
  const topics = new Set(rows.map((row) => row.category));
  assert.deepEqual([rows.length, rows.at(-1).id, topics.size], [4326, "simpleqa_04325", 10]);
  assert.ok(!topics.has(undefined));
});

Deno.test("BrowseComp decrypts the test vector, and no error shows a row", async () => {
  const spec = (answer) =>
    "browsecomp:" +
    tempFile(`problem,answer,problem_topic,canary\n${VECTOR},${answer},Art,demo\n`, "b.csv");
  const { rows: [row], secret } = await load(spec(encrypted("Nicola")));
  assert.deepEqual(row.context[1], user("Which café opened first in Lisbon town?"));
  assert.deepEqual(
    [row.id, row.gold, row.expected, row.category, secret],
    ["browsecomp_00000", "Nicola", "web_search", "Art", true],
  );
  const message = await refusal(() => load(spec("not base64!")));
  assert.match(message, /line 2: it does not decrypt/);
  assert.doesNotMatch(message, /Lisbon/);
  const whole = JSON.stringify({ problem: VECTOR, answer: encrypted("Nicola"), canary: "demo" });
  const torn = await refusal(() => load(`browsecomp:${tempFile(`${whole}\n{"answer": Hush}\n`)}`));
  assert.match(torn, /line 2/);
  assert.doesNotMatch(torn, /Hush/);
});

Deno.test("GAIA's rule passes its test vectors", () => {
  const right = [
    ["1000", "$1,000"],
    ["a, b", "A;B"],
    ["St. Louis", "stlouis"],
    ["1.5, x", "1.50%; X"],
    ["17", "FINAL ANSWER: 3?\nNo.\n**Final answer:** 17.0\nThanks."],
  ];
  const wrong = [
    ["17", "17 km"],
    ["1,000", "1000"],
    ["a, b", "b, a"],
    ["St. Louis, x", "St Louis, x"],
    ["cat", "the cat"],
    ["0", ""],
    ["0", "$"],
    ["16", "0x10"],
    ["inf", "anything"],
  ];
  for (const pair of [...right, ...wrong]) {
    assert.equal(checkGaiaAnswer(pair[1], pair[0]).right, right.includes(pair), String(pair));
  }
});

Deno.test("GAIA is read from Parquet or JSON Lines, and says what it leaves out", async () => {
  const tasks = [task("a", "17"), task("b", "x", "b.xlsx"), task("c", "?")];
  const folder = tempDir();
  pl.DataFrame(tasks).writeParquet(join(folder, "metadata.parquet"));
  for (const path of [folder, tempFile(tasks)]) {
    const { rows, leftOut, secret } = await load(`gaia:${path}`);
    assert.deepEqual(rows.map((r) => [r.id, r.gold, r.category]), [["a", "17", "level_2"]]);
    assert.ok(secret && rows[0].checkAnswer("FINAL ANSWER: 17").right);
    assert.match(leftOut.join(), /1 of GAIA's 3 rows, with no public.*1 of .* an attachment/);
  }
  assert.match(await refusal(() => load(`gaia:${tempFile(tasks.slice(2))}`)), /validation split/);
  const broken = `${JSON.stringify(tasks[0])}\n{"task_id": "b", "Question": Hush}\n`;
  const message = await refusal(() => load(`gaia:${tempFile(broken)}`));
  assert.match(message, /line 2/);
  assert.doesNotMatch(message, /Hush/);
});

Deno.test("SQuAD's F1 ignores case, punctuation and articles, and counts repeats", () => {
  assert.equal(tokenF1("The  U.S. Army!", "us army"), 1);
  assert.equal(tokenF1("niña", "niñ"), 0);
  assert.equal(tokenF1("the Denver Broncos won", "Denver Broncos"), 0.8);
  assert.equal(tokenF1("x x x", "x y"), 0.4);
  assert.deepEqual([tokenF1("", "x"), tokenF1("the", "a"), tokenF1("y x", "x y")], [0, 0, 1]);
});
