import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { QuestionIndex } from "../../lib/data/duplicates.ts";
import { loadPairs } from "../../lib/data/pairs.ts";
import { splitFiles } from "../../lib/data/split.ts";
import { loadData, parseConfig } from "../../lib/mod.ts";
import { caughtByKind } from "../bench/rewordings.ts";
import {
  announced,
  calls,
  newProject,
  result,
  says,
  starterLines,
  tempFile,
  user,
} from "../helpers.ts";

const settings = parseConfig("").config.data;
const starter = starterLines("deciding").trim().split("\n")
  .map((line) => JSON.parse(line));
const alone = splitFiles([starter], settings);
const ids = (traces) => traces.map(({ id }) => id);
const chat = (id, questions, metadata = {}) => (
  { id, messages: [questions].flat().flatMap((one) => [user(one), says("So.")]), metadata }
);
const copyOf = ({ id, messages: [first, ...rest] }, reword, metadata = {}) => (
  { id: `copy:${id}`, messages: [user(reword(first.content)), ...rest], metadata }
);
const [tested, validated] = [alone.test, alone.validation]
  .map((traces) => traces.find(({ messages }) => messages.length === 4));

function areTwins(first, second) {
  const index = new QuestionIndex();
  index.add(first, "first");
  return index.find(second) === "first";
}

/** No source and its copy are in two splits. */
function assertApart(splits) {
  const splitOf = new Map();
  for (const name of ["train", "validation", "test"]) {
    for (const { id } of splits[name]) {
      const source = id.replace("copy:", "");
      assert.equal(splitOf.get(source) ?? name, name, id);
      splitOf.set(source, name);
    }
  }
}

Deno.test("other numbers, places, times or directions make another question", () => {
  for (
    const [a, b, twins] of [
      ["What is 12 times 7?", "Quick one: what's twelve x 7", true],
      ["What's the weather in Oslo?", "I want to know the Oslo weather. Keep it short.", true],
      ["退款需要几天？", "请问，退款需要几天", true],
      ["¿Cuál es la capital de Perú?", "Por favor, ¿cuál es la capital de Peru?", true],
      ["Hello!", "Please, hello", true],
      ["What is 12 times 7?", "What is 12 times 8?", false],
      ["What is 12 times 7?", "What is 12 divided by 7?", false],
      ["What is 2 ** 3?", "What is 2 * 3?", false],
      ["What's the weather in Oslo?", "What's the weather in Bergen?", false],
      ["whats the weather in oslo", "whats the weather in bergen", false],
      ["Oslo, what's the weather like?", "Bergen, what's the weather like?", false],
      ["In Oslo, what's the weather like?", "What's the weather like?", false],
      ["Will it rain today?", "Will it rain tomorrow?", false],
      ["How many cups in a gallon?", "How many gallons in a cup?", false],
      ["Turn on the lights", "Don't turn on the lights", false],
      ["Turn on the lights", "Turn off the lights", false],
      ["从北京到上海的火车", "从上海到北京的火车", false],
      ["No idea", "No thanks", false],
    ]
  ) assert.deepEqual([areTwins(a, b), areTwins(b, a)], [twins, twins], `${a} | ${b}`);
});

Deno.test("rewordings are caught as often as the manual says", () => {
  const manual = Deno.readTextFileSync(packagePath("docs/training.md"));
  const table = manual.match(/^\| Rewording, .*?\n\n/ms)[0];
  const stated = [...table.matchAll(/\| (\d+) +\| (\d+) +\|/g)].map(([, a, b]) => [+a, +b]);
  assert.deepEqual(Object.values(caughtByKind()), stated);
});

Deno.test("twins in another file stay out of training, move no row, and are named", async () => {
  const copies = starter.filter((_, at) => at % 4 === 0)
    .map((trace) => copyOf(trace, (question) => `Please, ${question}`));
  const { project } = await newProject({ data: { more_traces: [tempFile(copies)] } });
  let data;
  const said = await announced(async () => data = await loadData(project));
  assertApart(data);
  for (const name of ["train", "validation", "test"]) {
    assert.deepEqual(ids(data[name]).filter((id) => !id.startsWith("copy:")), ids(alone[name]));
  }
  assert.match(said, /Left out of the train split, .*: \d+ \(copy:(\S+) as \1,/);
});

Deno.test("in one file, a twin with no topic joins its source's split, and no row is lost", () => {
  const sources = starter.filter(({ messages }, at) => at % 4 === 0 && messages.length <= 4);
  const copies = sources.map((trace) => copyOf(trace, (question) => `${question} Thanks!`))
    .filter(({ messages }) => messages[0].content.split(" ").length > 6);
  for (const own of [sources, sources.map((trace) => ({ ...trace, metadata: {} }))]) {
    const splits = splitFiles([[...own, ...copies]], settings);
    assertApart(splits);
    assert.deepEqual(splits.leftOut, []);
    assert.ok(splits.test.length > 100);
  }
});

Deno.test("a twin under a training topic, or in a later turn, is left out", () => {
  const metadata = { topic: alone.train[0].metadata.topic };
  const twins = [
    copyOf(validated, (question) => `Tell me: ${question}`, metadata),
    chat("later", ["Good day to you.", "I wonder, who founded the Red Cross?"], metadata),
  ];
  for (const files of [[[...starter, ...twins]], [starter, twins]]) {
    const { leftOut, test } = splitFiles(files, settings);
    assert.deepEqual([leftOut.map(({ trace }) => trace.id).sort(), ids(test)], [
      ids(twins),
      ids(alone.test),
    ]);
  }
});

Deno.test("a paraphrase is known by its copied call, results and reply", () => {
  const trace = copyOf(tested, () => "Other words.");
  const { leftOut } = splitFiles([starter, [trace]], settings);
  assert.deepEqual(leftOut, [{ trace, split: "train", twin: tested.id }]);
  // An ending identifies nothing if many questions share it, or it lacks a question's names.
  const ending = [calls("help", { page: 1 }), result("Some help. ".repeat(20)), says("There.")];
  const many = Array.from({ length: 40 }, (_, at) => `help with ${"x".repeat(at + 2)}`);
  for (const questions of [many, ["Help in Oslo", "Help in Rome", "Help in Lima"]]) {
    const traces = questions.map((id) => (
      { id, messages: [user(id), ...ending], metadata: { topic: id } }
    ));
    assert.deepEqual(splitFiles([traces], settings).leftOut, []);
  }
});

Deno.test("a topic has one split in all files", () => {
  const more = [tested, validated, alone.train[0]]
    .map(({ metadata: { topic } }, at) => chat(`new ${at}`, `Number ${at}?`, { topic }));
  const { test, validation, train } = splitFiles([starter, more], settings);
  assert.deepEqual([test, validation, train].map((traces) => traces.at(-1)), more);
});

Deno.test("a correction is trained on, and its twin is no longer a test", () => {
  const correction = copyOf(tested, (question) => `Hey, ${question}`, { always_train: true });
  const { train, test, leftOut } = splitFiles([starter, [correction]], settings);
  assert.ok(train.includes(correction) && !test.includes(tested));
  assert.deepEqual(leftOut, [{ trace: tested, split: "test", twin: correction.id }]);
});

Deno.test("stock phrases and follow-ups take nothing from training", () => {
  const traces = Array.from({ length: 300 }, (_, at) => {
    const last = ["And tomorrow?", "Thank you for the information.", "Can you order a pizza?"];
    return chat(`${at}`, ["Hi", `Weather in zone ${at}?`, last[at % 3]], { topic: at });
  });
  const { leftOut, test } = splitFiles([traces], settings);
  assert.ok(leftOut.every(({ trace, split }) => split !== "train" && trace.id % 3 === 2));
  assert.ok(test.length >= 20);
});

Deno.test("a pair that rewords a held-out question, or has its topic, is left out", async () => {
  const pair = (id, question, metadata) => (
    { id, prompt: [user(question)], chosen: [says("A.")], rejected: [says("B.")], metadata }
  );
  const pairs = tempFile([
    pair("twin", `Could you tell me: ${tested.messages[0].content}`),
    pair("topic", "Number 1?", { topic: validated.metadata.topic }),
    pair("free", "Number 2?"),
  ]);
  const { data, warnings } = await loadPairs((await newProject({ data: { pairs } })).project);
  assert.deepEqual(ids(data.train), ["free"]);
  assert.match(warnings.join(), /left out: twin, topic/);
});
