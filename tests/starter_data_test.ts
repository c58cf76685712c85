import assert from "node:assert/strict";
import { packagePath } from "../lib/base/files.ts";
import { loadData, openTools } from "../lib/mod.ts";
import { SEARCH_SPEC } from "../lib/tools/project.ts";
import { readTraces } from "../lib/traces/read.ts";
import { callsOf, lastDecision } from "../lib/traces/trace.ts";
import { sourcesIn } from "../lib/traces/view.ts";
import { withFreshResults } from "../scripts/record_results.ts";
import { publicQuestions } from "./bench/public_sets.ts";
import { newProject, sharedPath, testWithSharedData } from "./helpers.ts";

const { project } = await newProject();
const data = await loadData(project);
const all = [...data.train, ...data.validation, ...data.test];
const distinct = (traces, of) => new Set(traces.flatMap(of));
const sourcesOf = ({ messages }) => messages.flatMap((m) => sourcesIn(m.content) ?? []);

Deno.test("the starter data is large enough, and its test topics cover every class and kind", () => {
  assert.ok(data.train.length >= 1200 && data.test.length >= 200);
  assert.equal(distinct(data.test, (trace) => lastDecision(trace).decision).size, 4);
  assert.equal(distinct(data.test, (trace) => trace.metadata.kind).size, 10);
});

Deno.test("no question repeats, and no held-out page reaches a training trace", () => {
  assert.equal(distinct(all, (trace) => trace.messages[0].content.toLowerCase()).size, all.length);
  const pages = (traces) => distinct(traces, (trace) => sourcesOf(trace).map(({ url }) => url));
  assert.ok(pages(data.train).isDisjointFrom(pages([...data.validation, ...data.test])));
});

Deno.test("every recorded result is what the tool returns", async () => {
  const stored = Deno.readTextFileSync(packagePath("data/traces.jsonl"));
  assert.ok(stored === await withFreshResults(), "Run `deno task data`.");
  assert.ok(!stored.includes('"content":"Error'));
});

Deno.test("a near pair differs in its decision, and what is searched is marked invented", () => {
  const paired = all.filter((trace) => trace.metadata.pair);
  for (const [name, pair] of Map.groupBy(paired, (trace) => trace.metadata.pair)) {
    assert.equal(distinct(pair, (trace) => lastDecision(trace).decision).size, 2, name);
  }
  for (const trace of all.filter((trace) => sourcesOf(trace).length)) {
    assert.ok(trace.metadata.invented, trace.id);
    assert.ok(sourcesOf(trace).every(({ url }) => url.startsWith("invented/")), trace.id);
  }
});

Deno.test("in the whole corpus, nearly every recorded search still finds its passage", async () => {
  const [search] = await openTools(project);
  const found = [];
  for (const { messages } of all) {
    for (const [turn, message] of messages.entries()) {
      const [call] = callsOf(message);
      const [best] = call && sourcesIn(messages[turn + 1].content) || [];
      if (!best) continue;
      const results = sourcesIn(await search.run(call.function.arguments));
      found.push(results.some(({ snippet }) => snippet === best.snippet));
    }
  }
  assert.ok(found.filter(Boolean).length / found.length > 0.95);
});

testWithSharedData("no starter question stands in a public set that we report on", () => {
  const words = (text) =>
    text.toLowerCase().replace(/['’]/g, "").match(/[\p{L}\p{N}]+/gu)?.join(" ");
  const sets = ["train", "test"].flatMap((part) =>
    Object.values(publicQuestions(sharedPath(""), part))
  );
  const theirs = new Set(sets.flat().map(({ question }) => words(question)));
  const asked = all.flatMap(({ messages }) => messages.filter(({ role }) => role === "user"));
  assert.deepEqual(asked.filter(({ content }) => theirs.has(words(content))), []);
});

Deno.test("the tool traces call when their kind says so, and no tool is in two topics", async () => {
  const traces = await readTraces(project.path("data/tools.jsonl"));
  const topicOfTool = new Map();
  for (const { id, messages: [, reply], tools, metadata: { kind, topic } } of traces) {
    assert.equal(Math.min(callsOf(reply).length, 2), { call: 1, parallel: 2 }[kind] ?? 0, id);
    assert.equal(reply.content === "", callsOf(reply).length > 0, id);
    for (const { function: { name } } of tools) {
      assert.equal(topicOfTool.get(name) ?? topic, topic, name);
      topicOfTool.set(name, topic);
    }
  }
  assert.ok(traces.length > 1000 && topicOfTool.size > 350);
  assert.equal(distinct(traces, (trace) => trace.messages[0].content).size, traces.length);
});

Deno.test("a reading trace's answer is a short span of an invented result", async () => {
  const traces = await readTraces(project.path("data/reading.jsonl"));
  assert.equal(traces.length, 240);
  for (const trace of traces) {
    const answer = trace.messages.at(-1).content;
    assert.deepEqual(trace.tools, [SEARCH_SPEC]);
    assert.ok(answer.split(" ").length <= 6 && trace.metadata.invented, trace.id);
    assert.ok(sourcesOf(trace).some(({ snippet }) => snippet.includes(answer)), trace.id);
    assert.ok(sourcesOf(trace).every(({ url }) => url.startsWith("invented/")), trace.id);
  }
});
