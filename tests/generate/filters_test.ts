import assert from "node:assert/strict";
import { statesAnswer } from "../../lib/eval/answers.ts";
import { QuestionIndex } from "../../lib/data/duplicates.ts";
import { filterTraces, readTraces } from "../../lib/mod.ts";
import { nearestRecordedQuery } from "../../lib/tools/cached_search.ts";
import { whyUnsupported } from "../../lib/tools/support.ts";
import { calls, newProject, refusal, result, says, tempFile, user } from "../helpers.ts";

function areTwins(first, second) {
  const index = new QuestionIndex();
  index.add(first, "first");
  return index.find(second) === "first";
}

Deno.test("a rewording is a near-duplicate, and another question is not", () => {
  const long = "Which ferry leaves the harbour first on winter mornings";
  for (
    const [a, b, twins] of [
      ["What is the capital of Peru?", "what's peru's capital", true],
      ["Who won the cups?", "Please tell me: who won the cup", true],
      [long, `${long} usually?`, true],
      [`${long} usually?`, long, true],
      [long, `${long} in Oban`, false],
      [long, long.replace("leaves", "never leaves"), false],
      [long, long.replace("winter", "summer"), false],
      ["Trains from Leeds to York", "Trains from York to Leeds", false],
      ["What is 5 - 3?", "What is 3 - 5?", false],
      ["What is 5 - 3?", "What is 5 + 3?", false],
      ["Who is the mayor?", "Who was the mayor?", false],
      ["What is vitamin A?", "What is a vitamin?", false],
      ["Hello!", "Thanks", false],
    ]
  ) assert.equal(areTwins(a, b), twins, `${a} | ${b}`);
});

Deno.test("an answer needs its numbers, its names and some word from the results", () => {
  const results = "Maren Oduya was elected chair in October. Fares are 1,200 crowns from 07:15.";
  const why = (answer, found = results) => whyUnsupported("Who chairs Ellery?", found, answer);
  for (
    const answer of ["Maren Oduya chairs it [2].", "1200 crowns, from 7:15.", "I couldn't find it."]
  ) {
    assert.equal(why(answer), undefined, answer);
  }
  assert.match(why("It is Maren Smith."), /no result has Smith/);
  assert.match(why("I can't find it, but fares are 120 crowns."), /no result has 120/);
  assert.match(why("It is bananas."), /any word/);
  assert.match(why("Yes.", ""), /found nothing/);
});

Deno.test("a student knows an answer only if it states it", () => {
  assert.ok(statesAnswer("It is the Café Müller, with 1,200 seats.", "cafe muller"));
  assert.ok(statesAnswer("About 1,200.", "1200"));
  assert.ok(!statesAnswer("It has 16, or 6.5.", "6"));
});

Deno.test("only a close rewording finds a recorded query", () => {
  const recorded = nearestRecordedQuery([
    "Skarn ferry winter timetable",
    "harbour dues 2025 list price",
  ]);
  assert.equal(recorded("timetable of the winter ferry to Skarn"), "Skarn ferry winter timetable");
  for (
    const other of [
      "Skarn ferry fares",
      "Skarn ferry summer timetable",
      "harbour dues 2026 list price",
      "?",
    ]
  ) {
    assert.equal(recorded(other), other);
  }
});

Deno.test("traces from anywhere go through the same filters", async () => {
  const held = tempFile("Question\nWho is held out?", "held.csv");
  const { project } = await newProject({ generation: { held_out: held } });
  const found = result(JSON.stringify({ results: [{ title: "T", url: "u", snippet: "At 7." }] }));
  const searched = (question, answer) => ({
    messages: [user(question), calls("web_search", { query: "q" }), found, says(answer)],
  });
  const input = tempFile([
    searched("When is the ferry?", "At 7."),
    searched("when's the ferry", "At 7."),
    searched("When is the bus?", "At 9."),
    searched("Who is held out", "At 7."),
    searched("When is the tram?", ""),
    searched("When is the train?", "<tool_response>At 7.</tool_response>"),
  ]);
  const output = `${input}.kept`;
  const { removed, imported } = await filterTraces(project, { input, output });
  assert.deepEqual(removed.map(({ place, filter }) => `${place} ${filter}`), [
    "line 2 near_duplicate",
    "line 3 unsupported_answer",
    "line 4 evaluation_overlap",
    "line 6 empty_answer",
  ]);
  assert.deepEqual([imported.rejected[0].place, (await readTraces(output)).length], ["line 5", 1]);
});

async function keptBeside(heldOut, traces, tool = {}) {
  const { project } = await newProject({ tool, generation: { held_out: tempFile(heldOut) } });
  const input = tempFile([...traces, { id: "free", messages: [user("Greet me."), says("Hi.")] }]);
  return (await filterTraces(project, { input })).traces.map(({ id }) => id);
}

Deno.test("a held-out trace may call the project's tools, and a faulty one is refused", async () => {
  const spec = { name: "order", description: "Find it.", parameters: { type: "object" } };
  const tool = { list: tempFile(JSON.stringify([spec]), "tools.json") };
  const calling = (id, name) => ({ id, messages: [user(`Where is ${id}?`), calls(name, {})] });
  const [order, date] = [calling("order 7", "order"), calling("June", "calendar")];
  assert.deepEqual(await keptBeside([order, date], [order], tool), ["free"]);
  assert.match(await refusal(() => keptBeside([date, order], [])), /line 2.*no tool/s);
});

Deno.test("every turn of a conversation is compared with every held-out one", async () => {
  const chat = (id, ...asked) => ({ id, messages: asked.flatMap((q) => [user(q), says("So.")]) });
  const [emma, peru] = ["Who wrote the novel Emma?", "What is the capital of Peru?"];
  const both = chat("both", emma, peru);
  assert.deepEqual(await keptBeside([both], [both, chat("first", emma)]), ["free"]);
  assert.deepEqual(await keptBeside([{ question: peru }], [both]), ["free"]);
  const greeted = [chat("held", "Hi", peru), chat("other", "Hi", emma)];
  assert.deepEqual(await keptBeside([greeted[0]], greeted), ["other", "free"]);
  const [held, other] = [chat("held", emma, "And when?"), chat("other", peru, "And when?")];
  assert.deepEqual(await keptBeside([held], [held, other]), ["other", "free"]);
});
