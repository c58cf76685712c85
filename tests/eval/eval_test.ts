import assert from "node:assert/strict";
import { homedir } from "node:os";
import { relative } from "node:path";
import { parseExact } from "../../lib/base/big_integer.ts";
import { ASK, DECLINE } from "../../lib/data/decisions.ts";
import { statesAnswer } from "../../lib/eval/answers.ts";
import { argumentMistakes } from "../../lib/eval/arguments.ts";
import { fileRows, loadBenchmark } from "../../lib/eval/benchmarks/load.ts";
import { columnsOf, scoreDecisions } from "../../lib/eval/confusion.ts";
import { MALFORMED, outcomeOf } from "../../lib/eval/decision.ts";
import { metricsOf } from "../../lib/eval/metrics.ts";
import { meanOfRates, rate } from "../../lib/eval/statistics.ts";
import { parseReply } from "../../lib/tokenize/call_format.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { ANSWER } from "../../lib/traces/trace.ts";
import { announced, newProject, refusal, tempFile } from "../helpers.ts";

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
  const scores = scoreDecisions(rows, [ANSWER, "web_search", "calculator", MALFORMED]);
  assert.deepEqual([scores.balanced_accuracy, scores.accuracy.value], [0.65, 0.75]);
  assert.deepEqual(Object.values(scores.confusion).map(Object.values), [
    [6, 0, 2, 2],
    [1, 1, 0, 0],
    [5, 0, 0, 0],
  ]);
  assert.equal(metricsOf(rows).valid_calls.value, 3 / 5);
  assert.equal(scoreDecisions(times(2, undefined, ANSWER), []).balanced_accuracy, null);
});

Deno.test("a reply is an answer, a tool or malformed", () => {
  const decision = (...args) => outcomeOf(reply(...args), { tools }).decision;
  assert.equal(decision("Paris."), ANSWER);
  assert.equal(decision(SEARCH), "web_search");
  assert.equal(decision(SEARCH.replace("query", "q")), MALFORMED);
  assert.equal(decision(SEARCH.replace("web_", "")), MALFORMED);
  assert.equal(decision('<tool_call>{"name": "calendar"', "stop"), "calendar");
  assert.equal(decision('<tool_call>{"name": "clock"', "stop"), MALFORMED);
  assert.equal(decision(SEARCH.slice(0, 50), "length"), "web_search", "Our limit cut that call.");
});

Deno.test("asking and declining are decisions where the rows label them", () => {
  const decision = (text, row, labelsProse = true) =>
    outcomeOf(reply(text), { tools, ...row }, { labelsProse }).decision;
  const replies = ["For how many people?", "Please tell me the date.", "I can't do that.", "Done."];
  assert.deepEqual(replies.map((text) => decision(text, { expected: ASK })), [
    ASK,
    ASK,
    DECLINE,
    ANSWER,
  ]);
  assert.equal(decision("Let me know the city.", { expected: ASK }), ASK);
  assert.equal(decision("I booked Paris! Would you like a taxi too?", { expected: ASK }), ANSWER);
  assert.equal(decision("I can't. Anything else?", { expected: DECLINE }), DECLINE);
  assert.equal(decision("I can't do that.", { expected: ASK }, false), ANSWER);
  const known = { expected: ANSWER, reference: "Paris." };
  assert.deepEqual(
    ["I can't say.", "Which France?", "Paris. Been there?"].map((text) => decision(text, known)),
    [DECLINE, ASK, ANSWER],
  );
  assert.equal(decision("How are you?", { expected: ANSWER }), ANSWER);
});

Deno.test("with many tools, all calls are one class", () => {
  const many = Array.from({ length: 13 }, (_, at) => ({ function: { name: `tool${at}` } }));
  const columns = columnsOf({ kind: "answers", rows: [{ tools: many }] });
  const rows = [
    ...many.map(({ function: { name } }) => ({ expected: name, decision: name })),
    ...times(3, ANSWER, "tool1"),
  ];
  const { balanced_accuracy, recall } = scoreDecisions(rows, columns);
  assert.deepEqual([balanced_accuracy, Object.keys(recall)], [0.5, [ANSWER, "the right tool"]]);
});

const { project: plain } = await newProject();
const readQuestions = (file) => fileRows(plain, file);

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

const listed = (name, ...names) => ({
  name,
  description: name,
  parameters: {
    type: "object",
    properties: Object.fromEntries(names.map((name) => [name, { type: "string" }])),
  },
});
const list = [listed("book", "city"), listed("find", "category", "kind", "decision", "query")];
const { project: shop } = await newProject({
  tool: { list: tempFile(JSON.stringify(list), "tools.json") },
});
const sheetRows = (...lines) => fileRows(shop, tempFile(lines.join("\n"), "sheet.csv"));
const labelsOf = (rows) =>
  rows.map((
    { expected, category, steps },
  ) => [expected, category, steps?.[0].call.function.arguments]);

Deno.test("a sheet's N/A and dash are empty, as in training", async () => {
  const rows = await sheetRows(
    "id,prompt,tool,arguments,answer,system,category,requires_search",
    "-,Thanks!,,N/A,N/A,-,-,N/A",
    "-,Hi,N/A,none,-,N/A,N/A,-",
  );
  assert.deepEqual(
    rows.map(({ context, gold, category, expected }) => [context.length, gold, category, expected]),
    Array(2).fill([1, undefined, ANSWER, ANSWER]),
  );
});

Deno.test("a sheet's row that training refuses is no reference", async () => {
  assert.match(
    await refusal(() =>
      sheetRows("prompt,tool,city,query", "a,,Rome,", "b,book,Oslo,q", "c,ask,Rome,")
    ),
    /line 2: .*but no tool.*line 3: book has no argument "query".*line 4: .*but no tool/s,
  );
  assert.match(
    await refusal(() => sheetRows("prompt,tool,arguments", "a,book,{'citty': 'Oslo'}")),
    /line 2: book has no argument "citty"/,
  );
});

Deno.test("a column that is an argument by chance is named, with the cure", async () => {
  const file = tempFile("question,tool,date\nHi,none,2026-01-03\nSum,calculator,2026", "a.csv");
  assert.match(
    await refusal(() => fileRows(plain, file)),
    /line 2: .*no tool; name the tool, or empty "date" in this row, or rename the column/,
  );
  assert.match(
    await refusal(() => sheetRows("prompt,tool,query", "a,book,q")),
    /book has no argument "query".*rename the column/,
  );
});

async function withNotices(read) {
  let labels;
  const said = await announced(async () => labels = labelsOf(await read()));
  return [labels, said];
}

Deno.test("a sheet in which no row gives arguments is scored on the tool alone", async () => {
  const json = (args) => [{ question: "Who?", tool: "web_search", arguments: args }];
  const csv = (column, cell) => tempFile(`prompt,tool,${column}\nWho?,web_search,${cell}`, "a.csv");
  const files = ["", "N/A"].flatMap((cell) => [csv("arguments", cell), csv("query", cell)]);
  for (const file of [...files, tempFile(json(null)), tempFile(json(""))]) {
    const [labels, said] = await withNotices(() => fileRows(plain, file));
    assert.deepEqual(labels, [["web_search", "web_search", undefined]]);
    assert.match(said, /only the choice of tool is scored/);
  }
  const mixed = await sheetRows("prompt,tool,arguments", "a,book,", "b,book,{}");
  assert.deepEqual(labelsOf(mixed), Array(2).fill(["book", "book", {}]));
});

Deno.test("a column of tools that is empty throughout expects no call, and says so", async () => {
  const read = (...lines) => withNotices(() => sheetRows(...lines));
  const [labels, said] = await read("question,answer,tool", "Hi,Hello,");
  assert.deepEqual(labels, [[ANSWER, ANSWER, undefined]]);
  assert.match(said, /"tool" is empty throughout, so no call is expected; remove it/);
  assert.equal((await read("question,tool", "Hi,", "a,book"))[1], "");
  assert.equal((await read("question,tool,requires_search", "Who?,,true"))[1], "");
});

Deno.test("a sheet's column is a tool's argument or ours, never both", async () => {
  assert.deepEqual(labelsOf(await sheetRows("prompt,tool,category,decision", "a,find,hats,ask")), [
    ["find", "find", { category: "hats", decision: "ask" }],
  ]);
  assert.equal((await sheetRows("prompt,category", "a,easy"))[0].category, "easy");
  const metadata = { written_as: "call", kind: "call", tool: "book" };
  assert.deepEqual(labelsOf(await fileRows(shop, tempFile([{ question: "a", metadata }]))), [
    ["book", "call", undefined],
  ]);
});

Deno.test("a sheet in JSON has no value dropped for its type", async () => {
  const read = (...rows) =>
    fileRows(shop, tempFile(rows.map((row) => ({ question: "q", ...row }))));
  assert.match(
    await refusal(() =>
      read({ tool: ["book"] }, { function: { name: "book" } }, { arguments: { city: "Oslo" } })
    ),
    /line 1: its tool is not text.*line 2: its function is not.*line 3: .*but no tool/s,
  );
  assert.deepEqual(
    labelsOf(await read({ tool: "book", arguments: {}, category: 2 }, { expected_tool: "find" })),
    [["book", "2", {}], ["find", "find", {}]],
  );
});

Deno.test("a benchmark's path may begin with ~", async () => {
  const path = relative(homedir(), tempFile("problem,answer,metadata\nWho?,Bo,{}", "s.csv"));
  for (const name of ["local", "simpleqa"]) {
    assert.equal((await loadBenchmark(plain, `${name}:~/${path}`)).rows[0].gold, "Bo");
  }
});

Deno.test("a number is the same by all its digits, however it is written", () => {
  const call = (id) => ({ function: { name: "f", arguments: parseExact(`{"ids": [${id}]}`) } });
  const same = (a, b) => !argumentMistakes(call(a), call(b), { context: [], tools: [] }).length;
  const id = "1234567890123456789";
  assert.ok(same(id, id) && same("5.972e24", "5972000000000000000000000"));
  assert.ok(!same("1234567890123456800", id) && !same("1234567890123456788", id));
  assert.ok(!same(`"${id}"`, id));
  assert.ok(statesAnswer("0.5", ".5") && statesAnswer("It is -.5", "-0.5"));
  assert.ok(!statesAnswer("5", ".5") && statesAnswer("See p.5", "5"));
});

Deno.test("a preset samples the held-out rows in their own mix, and never a user's file", async () => {
  const { project } = await newProject({ evaluation: { held_out_rows: 43 } });
  const classes = Map.groupBy((await loadBenchmark(project, "test")).rows, (row) => row.expected);
  // A tenth of the split's 193, 191, 28 and 19.
  const names = [ANSWER, "web_search", "calculator", "calendar"];
  assert.deepEqual(names.map((name) => classes.get(name).length), [19, 19, 3, 2]);
  const file = tempFile(Array.from({ length: 50 }, (_, id) => ({ id, question: "q" })));
  assert.equal((await loadBenchmark(project, `local:${file}`)).rows.length, 50);
  assert.match(await refusal(() => loadBenchmark(project, "mmlu")), /local:FILE/);
});
