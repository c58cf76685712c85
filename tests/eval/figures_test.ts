import assert from "node:assert/strict";
import { jsonLines } from "../../lib/base/files.ts";
import { statesAnswer } from "../../lib/eval/answers.ts";
import { tryApproach } from "../../lib/mod.ts";
import { calls, newProject, refusal, result, says, tempFile, user } from "../helpers.ts";
import { scriptedModel } from "../scripted_model.ts";
import { exam, pierModel } from "./exam.ts";

const greetings = Array.from(
  { length: 40 },
  (_, at) => ({ question: `Greet ${at}.`, answer: "Hello" }),
);
/** A token of output costs ten cents, and a reply of the stand-in has seven. */
const priced = (max_cost) => ({
  teacher: { model: "keen", input_price: 0, output_price: 1e5, max_new_tokens: 16 },
  generation: { max_cost },
});

Deno.test("a sample's searches a question and share done are those of the whole split", async () => {
  const traces = Array.from({ length: 200 }, (_, at) => ({
    id: `${at}`,
    messages: at % 10 ? [user(`Greet guest ${at}.`), says("Hello.")] : [
      user(`How long is pier ${at}?`),
      calls("web_search", { query: `pier ${at}` }),
      result(`${at + 7} metres`),
      says(`It is ${at + 7} metres long.`),
    ],
    metadata: { topic: at < 100 },
  }));
  const settings = {
    data: { traces: tempFile(jsonLines(traces)) },
    evaluation: { held_out_rows: 20 },
  };
  await using at = exam({ model: pierModel, settings });
  const { summary } = await at.evaluate({
    benchmark: "test",
    judge: "match",
    models: ["openai:shy", "openai:keen"],
  });
  const { searches_per_question } = summary.metrics;
  const { task_done } = summary.compared_with[0].metrics;
  assert.deepEqual([summary.n, summary.n_available], [20, 100]);
  assert.deepEqual([searches_per_question.value, task_done.value], [0.1, 0.9]);
  assert.match(at.text("scores/report.md"), /20 of 100 test rows, in the mix of the whole/);
});

Deno.test("the cap counts earlier attempts, and the judge", async () => {
  for (const options of [{ judge: "match" }, { models: ["openai:keen"], judge: "openai:keen" }]) {
    await using at = exam({ questions: greetings, settings: priced(6) });
    assert.match(await refusal(() => at.evaluate(options)), /could pass its cap/);
    const paid = at.requests();
    assert.match(await refusal(() => at.evaluate(options)), /could pass its cap/);
    assert.ok(paid > 0 && paid * 0.7 <= 6, `${paid} replies were paid for.`);
    assert.equal(at.requests(), paid);
    const overrides = { generation: { max_cost: 1000 } };
    assert.equal((await at.evaluate({ ...options, overrides })).summary.n, 40);
  }
});

Deno.test("a model with no price ends a capped run before any other is paid for", async () => {
  await using at = exam({ questions: greetings, settings: priced(1000) });
  const models = ["openai:unpriced", "openai:keen"];
  assert.match(await refusal(() => at.evaluate({ models, judge: "match" })), /needs the price/);
  assert.equal(at.requests(), 0);
});

Deno.test("the cap holds for a trial of an approach", async () => {
  const { project } = await newProject(priced(1));
  const model = Object.assign(scriptedModel(() => "Hello."), { name: "openai:keen" });
  assert.match(await refusal(() => tryApproach(project, model, { style: "native" })), /its cap/);
  assert.equal(model.asked.length, 0);
});

Deno.test("a sheet's columns are read, or named in the saved report", async () => {
  await using at = exam();
  const sheet = "Question,Correct answer,Needs search?,Owner\nGreet Ann.,Hello,no,Bo\n";
  const benchmark = `local:${tempFile(sheet, "sheet.csv")}`;
  const { summary } = await at.evaluate({ benchmark, judge: "match" });
  assert.deepEqual([summary.answer_accuracy, summary.search_decision_accuracy], [1, 1]);
  assert.match(at.text("scores/report.md"), /Columns that are not read: Owner\./);
  const decided = (cell) =>
    at.evaluate({ benchmark: `local:${tempFile(`question,decision\nHi.,${cell}`, "sheet.csv")}` });
  assert.equal((await decided("calendar")).rows["openai:keen"][0].expected, "calendar");
  assert.match(await refusal(() => decided("look it up")), /line 2: there is no tool "look it up"/);
});

Deno.test("an answer is found inside text that has no spaces", () => {
  assert.ok(statesAnswer("首都はいまも東京です。", "東京"));
  assert.ok(statesAnswer("เมืองหลวงคือกรุงเทพครับ", "กรุงเทพ"));
  assert.ok(!statesAnswer("首都は京都です。", "東京"));
});
