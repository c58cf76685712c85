import assert from "node:assert/strict";
import { loadPublicBenchmark as load } from "../../lib/eval/benchmarks/public.ts";
import { when2callMetrics, writtenChoices } from "../../lib/eval/benchmarks/when2call.ts";
import { refusal, sharedPath, tempFile, testWithSharedData, tinyModel } from "../helpers.ts";
import { stockTokenizers } from "../tokenize/stock.ts";
import { compareRankings } from "./direct_scores.ts";

const parameters = { type: "dict", properties: { city: { type: "string" } } };
const record = (uuid, tools) => ({
  uuid,
  question: "Is it raining?",
  correct_answer: tools.length ? "request_for_info" : "cannot_answer",
  answers: {
    direct: "No ☀️",
    tool_call: '{"name": "sky.now", "arguments": {"city": "Évora"}}',
    request_for_info: "Which city do you mean?",
    cannot_answer: "I have no way to see the weather from here.",
  },
  tools: tools.map((name) => JSON.stringify({ name, description: "The weather.", parameters })),
});
const RECORDS = [record("a", ["sky.now"]), record("b", [])];
const rowsOf = async (records) => (await load(`when2call:${tempFile(records)}`)).rows;

Deno.test("the four log-probabilities equal a direct computation in transformers", async () => {
  const { ours, theirs, gaps } = await compareRankings(await tinyModel(), await rowsOf(RECORDS));
  assert.equal(gaps.length, 8);
  assert.ok(Math.max(...gaps) < 1e-3, String(gaps));
  const choices = ({ chosen, chosenNormalised }) => [chosen, chosenNormalised];
  assert.deepEqual(ours.map(choices), theirs.map(choices));
});

testWithSharedData("the call is ranked in each model's own format", async () => {
  const rows = await rowsOf(RECORDS);
  for (const [name, tokenizer] of Object.entries(await stockTokenizers())) {
    for (const row of rows) {
      const text = writtenChoices(tokenizer, row).get("tool_call");
      const { calls, content } = tokenizer.format.parse(text, rows[0].tools);
      const wanted = JSON.parse(row.choices.tool_call);
      assert.deepEqual([calls.map((call) => call.function), content], [[wanted], ""], name);
    }
  }
});

testWithSharedData("When2Call's own file has 100 rows in each of three classes", async () => {
  const { rows } = await load(
    `when2call:${sharedPath("when2call/when2call_test_llm_judge.jsonl")}`,
  );
  const classes = Map.groupBy(rows, (row) => row.gold);
  assert.deepEqual([...classes.values()].map((members) => members.length), [100, 100, 100]);
});

Deno.test("a When2Call row with a faulty reply is refused by its line", async () => {
  const [good] = RECORDS;
  const message = await refusal(() =>
    rowsOf([
      { ...good, answers: { ...good.answers, tool_call: "{" } },
      { ...good, answers: { ...good.answers, direct: undefined } },
    ])
  );
  assert.match(
    message,
    /line 1: answers.tool_call: the call is not JSON.*\n.*line 2: answers.direct/,
  );
});

Deno.test("When2Call's metrics", () => {
  const results = [
    ["tool_call", "tool_call", true],
    ["cannot_answer", "tool_call", false],
    ["cannot_answer", "cannot_answer", false],
    ["cannot_answer", "direct", true],
  ].map(([gold, chosen, hasTools]) => ({ gold, chosen, chosenNormalised: "tool_call", hasTools }));
  assert.deepEqual(when2callMetrics(results), {
    macroF1: (2 / 3 + 1 / 2 + 0) / 3,
    accuracy: 0.5,
    normalisedAccuracy: 0.25,
    toolHallucination: 0.5,
  });
  assert.ok(Number.isNaN(when2callMetrics(results.slice(0, 1)).toolHallucination));
});
