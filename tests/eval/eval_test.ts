import assert from "node:assert/strict";
import { loadBenchmark, readQuestions } from "../../lib/eval/benchmark.ts";
import { decide, MALFORMED, outcomeOf } from "../../lib/eval/decide.ts";
import { scoreDecisions, validCallRate } from "../../lib/eval/score.ts";
import { meanOfRates, rate } from "../../lib/eval/statistics.ts";
import { parseReply } from "../../lib/tokenize/call_format.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { ANSWER } from "../../lib/traces/trace.ts";
import { newProject, refusal, tempFile, user } from "../helpers.ts";

const tools = builtInSpecs();
const SEARCH = '<tool_call>{"name": "web_search", "arguments": {"query": "q"}}</tool_call>';
const reply = (text, finish = "end") => ({ ...parseReply(text), text, finish });
const rounded = (values) => values.map((value) => +value.toFixed(4));
const times = (n, expected, decision) => Array(n).fill({ expected, decision });

Deno.test("intervals match Newcombe's published examples", () => {
  assert.deepEqual(rounded(rate(81, 263).interval), [0.2553, 0.3662]);
  assert.deepEqual(rounded(rate(0, 20).interval), [0, 0.1611]);
  // His interval for 56/70 - 48/80 is 0.0524 to 0.3339, and a + (1 - b) is twice our mean.
  const { interval } = meanOfRates([rate(56, 70), rate(32, 80)]);
  assert.deepEqual(rounded(interval.map((bound) => 2 * bound - 1)), [0.0524, 0.3339]);
});

Deno.test("balanced accuracy weighs classes alike, and a malformed call is never right", () => {
  const rows = [
    ...times(6, "no search", ANSWER),
    ...times(2, "no search", "calculator"),
    ...times(2, "no search", MALFORMED),
    ...times(1, "web_search", "web_search"),
    ...times(1, "web_search", ANSWER),
    ...times(5, undefined, ANSWER),
  ];
  const scores = scoreDecisions(rows, ["web_search", "calculator"]);
  assert.deepEqual([scores.balanced_accuracy, scores.accuracy.value], [0.65, 0.75]);
  assert.deepEqual(Object.values(scores.confusion).map(Object.values), [
    [6, 0, 2, 2],
    [1, 1, 0, 0],
    [5, 0, 0, 0],
  ]);
  assert.equal(validCallRate(rows).value, 3 / 5);
  assert.equal(scoreDecisions(times(2, undefined, ANSWER), []).balanced_accuracy, null);
});

Deno.test("a reply is an answer, a tool or malformed", () => {
  const decision = (...args) => outcomeOf(reply(...args), tools).decision;
  assert.equal(decision("Paris."), ANSWER);
  assert.equal(decision(SEARCH), "web_search");
  assert.equal(decision(SEARCH.replace("query", "q")), MALFORMED);
  assert.equal(decision(SEARCH.replace("web_", "")), MALFORMED);
  assert.equal(decision('<tool_call>{"name": "calendar"', "stop"), "calendar");
  assert.equal(decision('<tool_call>{"name": "clock"', "stop"), MALFORMED);
  assert.match(outcomeOf(reply(SEARCH.slice(0, 50), "length"), tools).fault, /cut off/);
});

/** Each row's question is "CHANCE|GREEDY REPLY". */
function decideScripted(questions, options = {}) {
  const write = ({ prompt, opening }, stopWhen) => {
    const text = { call: SEARCH, answer: "An answer." }[opening] ?? prompt[1];
    const end = [...text].findIndex((_, at) => stopWhen?.(text.slice(0, at + 1)));
    return end < 0 ? reply(text) : reply(text.slice(0, end + 1), "stop");
  };
  const model = {
    name: "scripted",
    prompt: ([{ content }]) => content.split("|"),
    callProbabilities: (prompts) => prompts.map(([chance]) => +chance),
    generate: (requests, { stopWhen }) => requests.map((request) => write(request, stopWhen)),
  };
  const rows = questions.map((question, id) => ({ id, context: [user(question)], tools }));
  return decide(model, rows, { threshold: 0.5, batchSize: 2, ...options });
}

Deno.test("the threshold overrules greedy decoding both ways, in full or stopped early", async () => {
  const questions = [`0.9|${SEARCH}`, `0.3|${SEARCH}`, "0.6|Paris.", "0.1|Paris."];
  for (const decisionsOnly of [false, true]) {
    const rows = await decideScripted(questions, { decisionsOnly });
    assert.deepEqual(rows.map((row) => row.decision), ["web_search", ANSWER, "web_search", ANSWER]);
    assert.deepEqual(rows.map((r) => r.greedy.decision), [
      "web_search",
      "web_search",
      ANSWER,
      ANSWER,
    ]);
    assert.equal(rows[3].reply, decisionsOnly ? "P" : "Paris.");
  }
});

Deno.test("a model that writes prose before its calls gets no threshold", async () => {
  const rows = await decideScripted(Array(3).fill(`0.01|I'll look. ${SEARCH}`), {
    decisionsOnly: true,
  });
  for (const row of rows) {
    assert.deepEqual([row.decision, row.call_probability], ["web_search", undefined]);
  }
});

Deno.test("questions are labelled either way, or not at all", async () => {
  const labels = [
    { should_search: true },
    { metadata: { requires_search: "false" } },
    { Should_Search: "TRUE" },
    { requires_search: 0 },
    { should_search: null, metadata: null },
    {},
  ];
  const rows = await readQuestions(
    tempFile(labels.map((label, id) => ({ id, question: "q", ...label }))),
  );
  assert.deepEqual(
    rows.map((row) => row.expected),
    ["web_search", "no search", "web_search", "no search", undefined, undefined],
  );
});

Deno.test("faulty questions are all reported, by line", async () => {
  const file = tempFile([
    { id: "a", question: " " },
    { id: "b", question: "q", should_search: "perhaps" },
    { id: "c", question: "q", should_search: true, metadata: { requires_search: false } },
    { id: "c", question: "q" },
  ]);
  assert.match(
    await refusal(() => readQuestions(file)),
    /line 1: question: it is empty.*line 2: should_search.*line 3: .*differ.*line 4: the id/s,
  );
});

Deno.test("a preset samples the held-out rows by class, and never a user's file", async () => {
  const { project } = await newProject({ evaluation: { held_out_rows: 8 } });
  const classes = Map.groupBy((await loadBenchmark(project, "test")).rows, (row) => row.expected);
  assert.deepEqual([...classes.values()].map((rows) => rows.length), [2, 2, 2, 2]);
  const file = tempFile(Array.from({ length: 20 }, (_, id) => ({ id, question: "q" })));
  assert.equal((await loadBenchmark(project, `local:${file}`)).rows.length, 20);
  assert.match(await refusal(() => loadBenchmark(project, "mmlu")), /local:FILE/);
});
