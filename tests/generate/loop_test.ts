import assert from "node:assert/strict";
import { writeText } from "../../lib/base/files.ts";
import { readTraces, showTrace, writeQuestions } from "../../lib/mod.ts";
import { readForm } from "../../lib/models/form.ts";
import { refusal } from "../helpers.ts";
import { pierTeacher, school, stageOf } from "./services.ts";

const asking = (...texts) => texts.map((question, at) => ({ id: `q${at}`, question }));
const stages = (server) => server.requests.map((body) => stageOf(body).stage);

Deno.test("the stages give a direct answer, one search, or a second after a critique", async () => {
  await using at = school({ settings: { generation: { concurrency: 1 } } });
  await at.generate();
  const traces = await readTraces(at.path("traces.jsonl"));
  assert.deepEqual(traces.map(({ labels }) => Object.values(labels)), [
    [true, "specificity", 1],
    [false, "parametric_ok", 0],
    [true, "specificity", 2],
  ]);
  assert.equal(
    stages(at.teacher).join(" "),
    "router query_writer critique answerer router answerer " +
      "router query_writer critique query_writer answerer",
  );
  assert.match(
    showTrace(traces[2]).text,
    /nothing found\)\ncritic +No length is given\ncall .*survey.*assistant It is 9 metres long\.$/s,
  );
  assert.equal(at.teacher.requests[0].temperature, 0.2);
  assert.deepEqual(at.search.requests[0], {
    query: "How long is pier 0?",
    include_raw_content: false,
    max_results: 2,
    search_depth: "basic",
  });
  for (const max_search_steps of [0, 1]) {
    await at.generate({ overrides: { generation: { max_search_steps } } });
    assert.equal(at.rows()[2].labels.num_search_steps, 1);
  }
});

Deno.test("an edited prompt is used, and a faulty one is refused by line", async () => {
  const teacher = (body) =>
    /^Mine/.test(stageOf(body).prompt) ? '{"decision": "no_search", "reason": "mine"}' : "Yes.";
  await using at = school({ teacher, questions: asking("Is {question} $& {{ a brace?") });
  await writeText(at.path("prompts/Router.txt"), '\uFEFFMine {{"a"}}\r\n{question}\r\n');
  await at.generate();
  assert.equal(stageOf(at.teacher.requests[0]).prompt, 'Mine {"a"}\nIs {question} $& {{ a brace?');
  await writeText(at.path("prompts/Router.txt"), "Route\n{qestion}");
  assert.match(await refusal(at.generate), /Router\.txt.*line 2: \{qestion\}.*lacks \{question\}/s);
});

Deno.test("JSON is read through fences and case, and never guessed", () => {
  const form = { decision: ["search", "no_search"], reason: "text" };
  const fenced = '<think>{</think>Sure:\n```json\n{"Decision": "No Search", "reason": " r "}\n```';
  assert.deepEqual(readForm(fenced, form), { decision: "no_search", reason: "r" });
  for (const text of ["search", '{"decision": "maybe", "reason": "r"}', '{"decision": "search"}']) {
    assert.equal(readForm(text, form), undefined);
  }
});

Deno.test("a bad reply removes its row with the reason, and the others go on", async () => {
  const teacher = (body) => {
    const { stage, question, prompt } = stageOf(body);
    if (stage === "router" && /garbled/.test(question)) return "I would search.";
    if (stage === "router" && /slow/.test(question) && !/nothing else/.test(prompt)) return "Hm.";
    if (stage !== "answerer") return pierTeacher(body);
    if (/empty/.test(question)) return " ";
    if (/endless/.test(question)) return { text: "It is", cutOff: true };
    return /invented/.test(question) ? "It is 500 metres long." : pierTeacher(body);
  };
  const questions = asking("garbled", "slow", "empty", "endless", "invented pier", "SLOW?", "held");
  await using at = school({ teacher, questions });
  await writeText(at.path("data/eval.jsonl"), '{"id": "e", "question": "Held!"}');
  const run = await at.generate();
  assert.deepEqual(at.rows().map(({ id }) => id), ["q1"]);
  assert.deepEqual(
    at.rows("traces.jsonl.run/rejected.jsonl").map((r) => `${r.place} ${r.filter}`),
    [
      "line 1 unusable_reply",
      "line 3 empty_answer",
      "line 4 unusable_reply",
      "line 5 unsupported_answer",
      "line 6 near_duplicate",
      "line 7 evaluation_overlap",
    ],
  );
  assert.match(run.view().text, /6 rows were removed.*q4: no result has 500.*e in data\/eval/s);
  assert.ok(at.teacher.requests.every((body) => !/SLOW|held/.test(stageOf(body).question)));
});

Deno.test("labels follow the student, or the file, when the config says so", async () => {
  const teacher = (body) => {
    const { stage, prompt } = stageOf(body);
    if (body.model === "pupil") return /pier [13]/.test(prompt) ? "Eight, or 8." : "18 or so.";
    if (stage !== "agreement") return pierTeacher(body);
    const verdict = /Greet/.test(prompt)
      ? "no_fact"
      : /Eight/.test(prompt)
      ? "knows"
      : "does_not_know";
    return JSON.stringify({ verdict });
  };
  const questions = [
    { question: "Length of pier 1?", answer: "8", requires_search: true },
    { question: "Length of jetty 2?", answer: "8", requires_search: "false" },
    { question: "Length of pier 3?" },
    { question: "Length of jetty 4?" },
    { question: "Greet me." },
    { question: "Length of jetty 5?", answer: ["eighteen", "18"] },
    { question: "Length of jetty 6?", metadata: { answer: "18" } },
  ];
  await using at = school({ teacher, questions });
  const searched = () => at.rows().map(({ labels }) => Number(labels.search_used)).join("");
  await at.generate({ overrides: { generation: { labels: "student", student: "openai:pupil" } } });
  assert.equal(searched(), "0101000");
  assert.deepEqual(at.rows().slice(5).map((row) => row.metadata.answer), [
    ["eighteen", "18"],
    "18",
  ]);
  assert.equal(at.rows()[1].metadata.student_reply, "18 or so.");
  await at.generate({ overrides: { generation: { labels: "file" } } });
  assert.equal(searched(), "1010000");
});

const MODULE = `import { defineTool } from "tooltutor";
import { z } from "zod";
let tickets = 0;
export const stock = defineTool({
  name: "stock", description: "Count an item.", parameters: z.object({ item: z.string() }),
  run: ({ item }) => ({ item, count: 4 }),
});
export default [stock, {
  name: "ticket", description: "Take a ticket.", parameters: { type: "object", properties: {} },
  run: () => ++tickets,
}];`;

function toolTeacher({ messages, tools }) {
  const { role, content } = messages.at(-1);
  if (!tools) {
    const [, count, kind] = content.match(/Write (\d+) .* Each must be (.*)/);
    const word = /leaves out|none of|on the subject/.exec(kind)?.[0] ??
      kind.match(/needs (\w+)/)[1];
    const write = (_, at) => `${word} ${kind.length} ${at}`;
    return JSON.stringify({ questions: Array.from({ length: Number(count) }, write) });
  }
  if (role === "tool") return `That gave ${content}.`;
  if (/^wrong/.test(content)) return { calls: [{ name: "stock", arguments: { item: 5 } }] };
  if (/^ticket/.test(content)) return { calls: Array(2).fill({ name: "ticket", arguments: {} }) };
  const calls = [{ name: "stock", arguments: { item: "nails" } }];
  return /^(stock|leaves out)/.test(content) ? { calls } : "No tool is needed.";
}

Deno.test("the teacher calls a module's tools itself, and replay does not run them", async () => {
  const settings = { tool: { module: "tools.ts" }, generation: { concurrency: 1 } };
  await using at = school({ teacher: toolTeacher, settings, questions: asking("ticket", "wrong") });
  await writeText(at.path("tools.ts"), MODULE);
  const { rejected } = (await at.generate()).summary;
  assert.match(`${rejected[0].filter} ${rejected[0].reason}`, /invalid_call wrong arguments/);
  const [{ messages, tools }] = await readTraces(at.path("traces.jsonl"));
  assert.deepEqual(messages.map(({ content }) => content), [
    "ticket",
    "",
    "1",
    "2",
    "That gave 2.",
  ]);
  assert.deepEqual(tools.map((tool) => tool.function.name), ["stock", "ticket"]);
  await at.replay({ output: at.path("again.jsonl") });
  assert.equal(at.text("again.jsonl"), at.text());
  assert.equal(at.search.requests.length, 0);

  await writeText(at.path("tools.ts"), "export default [{ name: 'a b', run() {} }]");
  assert.match(await refusal(at.generate), /tools\.ts.*the tool a b: description.*parameters/s);
});

Deno.test("it writes four kinds of question, and a wrong decision on one is removed", async () => {
  await using at = school({ teacher: toolTeacher, settings: { tool: { module: "tools.ts" } } });
  await writeText(at.path("tools.ts"), MODULE);
  const output = at.path("written.jsonl");
  const written = await at.step(writeQuestions)({ count: 12, output });
  assert.ok(new Set(written.slice(0, 3).map(({ metadata }) => metadata.written_as)).size > 1);
  const kinds = Object.groupBy(written, ({ metadata }) => metadata.written_as);
  // A tool with no required argument can't have one missing.
  assert.deepEqual(Object.entries(kinds).map(([kind, rows]) => `${kind} ${rows.length}`).sort(), [
    "call 6",
    "missing_argument 1",
    "near_miss 3",
    "nothing_fitting 2",
  ]);
  const { traces, rejected } = (await at.generate({ input: output })).summary;
  assert.deepEqual([traces, rejected.map(({ filter }) => filter)], [11, ["wrong_decision"]]);
});

Deno.test("a sheet's headings may have capitals, and a call need not name its tool", async () => {
  await using at = school({ teacher: toolTeacher, settings: { tool: { module: "tools.ts" } } });
  await writeText(at.path("tools.ts"), MODULE);
  const input = at.path("sheet.csv");
  await writeText(
    input,
    "Question,Topic,Skill,Written as,Tool\nstock of nails,nails,count,Call,Stock\n" +
      "stock of pins,pins,count,call,\nhello,none,chat,call,stock",
  );
  const { traces, rejected } = (await at.generate({ input })).summary;
  assert.deepEqual([traces, rejected.map(({ question }) => question)], [2, ["hello"]]);
  assert.deepEqual([at.rows()[0].metadata.topic, at.rows()[0].metadata.skill], ["nails", "count"]);
});
