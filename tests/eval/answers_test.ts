import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { globSync } from "node:fs";
import { packagePath } from "../../lib/base/files.ts";
import { readGrade } from "../../lib/eval/judge.ts";
import { compareRuns } from "../../lib/mod.ts";
import { openAIError, pierQuestions, tavilyError } from "../generate/services.ts";
import { refusal, sharedPath, tempFile, testWithSharedData, tt, until } from "../helpers.ts";
import { exam, fairJudge, isJudging, pierModel, QUESTIONS } from "./exam.ts";

const OUTPUTS = ["summary.json", "failures.jsonl", "report.md", "report.html"];
const valuesOf = (metrics, names) => names.split(" ").map((name) => metrics[name].value);
const countsOf = (summary) =>
  ["correct", "incorrect", "not_attempted", "ungraded", "judge_failures", "failed"]
    .map((name) => summary[`n_${name}`]);

Deno.test("an endpoint is scored with tool-trainer's flags, keys and lines", async () => {
  await using at = exam();
  const type = (line) => tt(line.split(" "), { cwd: at.root, env: at.env });
  const line = "eval --config config.yaml --benchmark local:questions.jsonl --output out --json " +
    "--teacher-model openai:gpt-4o-mini --judge-model openai:gpt-4o-mini --cache on --concurrency 4";
  const { code, stdout, stderr } = await type(line);
  assert.equal(code, 0, stderr);
  const { metrics, ...summary } = JSON.parse(stdout);
  assert.deepEqual(countsOf(summary), [2, 2, 1, 1, 0, 0]);
  const { benchmark, loop, answer_accuracy, search_decision_accuracy } = summary;
  assert.deepEqual([benchmark, loop, answer_accuracy, search_decision_accuracy], [
    "local",
    "native",
    0.4,
    0.6,
  ]);
  assert.deepEqual(
    valuesOf(
      metrics,
      "f_score needless_searches missed_searches searches_per_question query_quality",
    ),
    [4 / 9, 1 / 2, 1 / 3, 1 / 2, 1 / 3],
  );
  const lines = at.rows("out/failures.jsonl");
  assert.deepEqual(lines[2].scores, {
    correct: false,
    answer_correct: false,
    answer_judgment: "not_attempted",
    answer_judge_reason: "So.",
    search_decision_correct: true,
    num_searches: 1,
  });
  // Every request costs the same here, and the judge's count too.
  const perRequest = lines[5].tokens_in;
  assert.equal(summary.total_tokens_in, perRequest * at.teacher.requests.length);
  assert.ok(summary.total_dollars > metrics.dollars.value * 6);

  const before = at.requests();
  await type(`${line} --resume --save-failures-only --limit 4`);
  assert.deepEqual(at.rows("out/failures.jsonl").map(({ id }) => id), ["q2", "q3"]);
  assert.equal(at.requests(), before);
  await type(line);
  assert.deepEqual([at.search.requests.length, at.requests()], [3, 2 * before - 3]);
});

Deno.test("the staged loop is scored too, and string match needs no judge", async () => {
  await using at = exam({ settings: { evaluation: { loop: "staged" } } });
  const { summary, rows } = await at.evaluate({ judge: undefined });
  assert.deepEqual([summary.loop, summary.judge_model], ["staged", "match"]);
  assert.deepEqual(rows["openai:keen"].map((row) => row.searches), [1, 0, 2, 0, 1, 0]);
  assert.deepEqual(countsOf(summary), [3, 2, 0, 1, 0, 0]);
  assert.ok(!at.teacher.requests.some((body) => isJudging(body) || body.tools));
  assert.match(at.text("scores/report.md"), /string match.*the staged router and critic/s);
});

Deno.test("a verdict is read strictly", () => {
  const verdicts = {
    correct: ["A", "CORRECT", "**Correct.**", '```json\n{"judgment": "CORRECT"}\n```'],
    incorrect: ["B", "Answer: B", "INCORRECT"],
    not_attempted: ["C", "NOT_ATTEMPTED", '{"Judgment": "not attempted", "reason": "A"}'],
    undefined: ["", "A or B", "a", "Not correct", "Actually it is CORRECT", '{"judgment": "yes"}'],
  };
  for (const [judgment, texts] of Object.entries(verdicts)) {
    for (const text of texts) assert.equal(String(readGrade(text)?.judgment), judgment, text);
  }
});

Deno.test("empty, endless and malformed replies count, and failures are counted apart", async () => {
  const search = { name: "web_search", arguments: { query: "pier" } };
  const replies = {
    empty: "",
    endless: { text: "la ".repeat(500), cutOff: true },
    broken: { calls: [{ name: "web_search", arguments: '{"query": ' }] },
    looping: { calls: [search] },
    flooding: { calls: Array(50).fill(search) },
    unjudgeable: "Perhaps.",
    fine: "Yes.",
  };
  let isDown = true;
  const model = (body) => {
    const asked = body.messages[0].content;
    if (isJudging(body)) return /Perhaps/.test(asked) ? "Hard to say." : fairJudge(body);
    return replies[asked] ?? (isDown ? openAIError(500, "Down.") : "Yes.");
  };
  const questions = [...Object.keys(replies), "down"].map((id) => ({
    id,
    question: id,
    answer: "Yes",
  }));
  await using at = exam({ model, questions, settings: { generation: { retries: 0 } } });
  const { summary } = await at.evaluate();
  assert.deepEqual([...countsOf(summary), summary.n_problems], [1, 1, 4, 0, 1, 1, 5]);
  assert.equal(summary.answer_accuracy, 1 / 6);
  isDown = false;
  const before = at.requests();
  assert.deepEqual(countsOf((await at.evaluate({ resume: true })).summary), [2, 1, 4, 0, 1, 0]);
  assert.equal(at.requests(), before + 2);
});

Deno.test("a bad key or a dead judge ends the run, and leaves no report", async () => {
  await using at = exam({ search: () => tavilyError(432) });
  assert.match(await refusal(at.evaluate), /no credit left.*Run it again/s);
  assert.deepEqual(globSync("scores/*.*", { cwd: at.root }), []);
  await using other = exam({
    model: (body) => isJudging(body) ? openAIError(503, "Down.") : "Yes.",
    questions: pierQuestions(30).map((row) => ({ ...row, answer: "Yes" })),
    settings: { generation: { retries: 0 } },
  });
  assert.match(await refusal(other.evaluate), /8 rows in a row have failed/);
});

Deno.test("a killed evaluation goes on, and pays again only for what was in flight", async () => {
  const questions = pierQuestions(30).map((row) => ({ ...row, answer: "Hello" }));
  const hang = Promise.withResolvers();
  const model = (body) => at.teacher.requests.length === 40 ? hang.promise : pierModel(body);
  await using at = exam({ model, questions });
  const args = "eval --model openai:x --judge-model openai:j --benchmark local:questions.jsonl"
    .split(" ");
  const options = { cwd: at.root, env: at.env };
  const child = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", packagePath("lib/cli/main.ts"), ...args],
    ...{ ...options, stdout: "null", stderr: "null" },
  }).spawn();
  await until(() => at.teacher.requests.length === 40);
  assert.match(await refusal(() => at.evaluate({ output: at.path("outputs/eval") })), /Another/);
  child.kill("SIGKILL");
  await child.status;
  hang.resolve("Too late.");
  assert.match((await tt(args, options)).stderr, /Going on with the unfinished/);
  const asked = at.teacher.requests.map((body) => JSON.stringify(body));
  assert.equal(asked.length - new Set(asked).size, 1);
  assert.equal(at.rows("outputs/eval/failures.jsonl").length, 30);
});

Deno.test("two models, or two runs, are compared row by row", async () => {
  await using at = exam();
  const { summary } = await at.evaluate({ models: ["openai:shy", "openai:keen"] });
  const [{ gained, lost, metrics }] = summary.differences;
  assert.deepEqual([gained, lost], [["q0"], []]);
  assert.equal(metrics.answer_accuracy.value, 0.2);
  const [a, b, c] = ["a", "b", "c"].map(at.path);
  await at.evaluate({ models: ["openai:shy"], output: a, limit: 3 });
  await at.evaluate({ output: b });
  const { models, differences: [{ n }] } = (await compareRuns([a, b])).summary;
  assert.deepEqual([n, ...models.map((of) => of.metrics.answer_accuracy.value)], [3, 1 / 3, 2 / 3]);
  const reworded = tempFile(QUESTIONS.map((row) => ({ ...row, question: `${row.question}!` })));
  await at.evaluate({ output: c, benchmark: `local:${reworded}` });
  assert.match(await refusal(() => compareRuns([a, c])), /share no rows/);
  assert.match(await refusal(() => compareRuns([a, at.root])), /has no summary\.json/);
});

testWithSharedData("SimpleQA and BFCL run from their publishers' files", async () => {
  const triangle = { name: "calculate_triangle_area", arguments: { base: 10, height: 5 } };
  const model = (body) =>
    isJudging(body)
      ? fairJudge(body)
      : /triangle with a base of 10 units/.test(body.messages.at(-1).content)
      ? { calls: [triangle] }
      : "Michio Sugeno";
  await using at = exam({ model, settings: { evaluation: { concurrency: 8 } } });
  const benchmark = `simpleqa:${sharedPath("simpleqa/simple_qa_test_set.csv")}`;
  const { summary } = await at.evaluate({ benchmark, limit: 5 });
  assert.deepEqual([summary.n_available, ...countsOf(summary)], [4326, 1, 4, 0, 0, 0, 0]);
  for (const name of OUTPUTS) assert.match(at.text(`scores/${name}`), /simpleqa/);

  const simple = `bfcl:${sharedPath("bfcl/BFCL_v4_simple_python.json")}`;
  const { rows } = await at.evaluate({ benchmark: simple });
  assert.deepEqual(rows["openai:keen"].filter((row) => row.right).map(({ id }) => id), [
    "simple_python_0",
  ]);
  const { categories } =
    (await at.evaluate({ benchmark: `bfcl:${sharedPath("bfcl")}`, limit: 10 })).summary;
  assert.deepEqual([
    categories.irrelevance.accuracy,
    categories.parallel.accuracy,
    categories.simple_python.n,
  ], [1, 0, 3]); // 400 of BFCL's 1,240 rows are of that category
  const when2call = `when2call:${sharedPath("when2call/when2call_test_llm_judge.jsonl")}`;
  assert.match(await refusal(() => at.evaluate({ benchmark: when2call })), /log-probability/);
});

Deno.test("BrowseComp and GAIA are scored, and leave no question or answer on disk", async () => {
  const key = createHash("sha256").update("demo").digest();
  const hide = (text) =>
    btoa(String.fromCharCode(...[...text].map((c, at) => c.charCodeAt(0) ^ key[at % 32])));
  const question = "How long is the Quixotic pier 9870?";
  const files = {
    browsecomp: tempFile(
      `problem,answer,canary\n${hide(question)},${hide("9877")},demo\n`,
      "b.csv",
    ),
    gaia: tempFile([{ task_id: "t", Question: question, Level: 1, "Final answer": "9877" }]),
  };
  const model = (body) =>
    body.messages.at(-1).role === "tool" ? "FINAL ANSWER: 9877" : pierModel(body);
  for (const [name, file] of Object.entries(files)) {
    await using at = exam({ model });
    const report = await at.evaluate({ benchmark: `${name}:${file}` });
    assert.deepEqual([report.summary.answer_accuracy, at.search.requests.length], [1, 1]);
    assert.equal(at.teacher.requests.some(isJudging), name === "browsecomp");
    const written = [...Deno.readDirSync(at.path("scores"))].map((entry) => entry.name).sort();
    assert.deepEqual(written, [...OUTPUTS, "rows.jsonl", ".tooltutor-checksums"].sort());
    assert.deepEqual(globSync("outputs/**/*.sqlite", { cwd: at.root }), []);
    const all = JSON.stringify(report.rows) + written.map((file) => at.text(`scores/${file}`));
    assert.doesNotMatch(all, /Quixotic|[" ]9877\b/);
  }
});
