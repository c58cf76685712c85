import assert from "node:assert/strict";
import { pairs } from "d3-array";
import { packagePath } from "../lib/base/files.ts";
import { PRESETS } from "../lib/config/presets.ts";
import { partOf } from "../lib/data/mix.ts";
import { loadData, openTools } from "../lib/mod.ts";
import { callsOf, lastDecision, skillOf } from "../lib/traces/trace.ts";
import { sourcesIn } from "../lib/traces/view.ts";
import { STARTER_TRAINING_TRACES } from "../lib/trainer/doctor.ts";
import { articleTraces } from "../scripts/starter/articles.ts";
import { dateTraces } from "../scripts/starter/dates.ts";
import { paragraphsOf } from "../scripts/starter/pages.ts";
import { filesIn } from "../scripts/starter/placeholders.ts";
import { questionTraces } from "../scripts/starter/questions.ts";
import { readingTraces } from "../scripts/starter/reading.ts";
import { requestTraces } from "../scripts/starter/requests.ts";
import { sumTraces } from "../scripts/starter/sums.ts";
import { NOT_FOUND } from "../scripts/starter/turns.ts";
import { withFreshResults } from "../scripts/starter/written.ts";
import { publicQuestions } from "./bench/public_sets.ts";
import { newProject, sharedPath, starterLines, testWithSharedData } from "./helpers.ts";

const { project } = await newProject({}, { skills: null });
const data = await loadData(project);
const all = [...data.train, ...data.validation, ...data.test];
const distinct = (traces, of) => new Set(traces.flatMap(of));
const sourcesOf = ({ messages }) => messages.flatMap((m) => sourcesIn(m.content) ?? []);

const ARTICLES = ["articles", "paraphrases"];
const bySkill = Map.groupBy(all, skillOf);

Deno.test("every skill is in every split, with as many training traces as a preset asks for", () => {
  assert.deepEqual(data.leftOut, []);
  for (const split of [data.validation, data.test]) {
    assert.deepEqual(distinct(split, skillOf), new Set(bySkill.keys()));
  }
  for (const { training: { mix } } of [PRESETS.quick, PRESETS.cpu]) {
    const parts = Map.groupBy(data.train, (trace) => partOf(trace, mix));
    assert.deepEqual(new Set(Object.keys(mix)), new Set(parts.keys()));
    for (const [part, wanted] of Object.entries(mix)) {
      assert.ok(parts.get(part).length >= wanted, part);
    }
  }
});

Deno.test("the doctor's estimates count every training trace", () => {
  assert.equal(STARTER_TRAINING_TRACES, data.train.length);
});

Deno.test("no question repeats, and no held-out template or page reaches training", () => {
  const asked = all.filter(({ metadata }) => metadata.kind !== "withheld");
  assert.equal(distinct(asked, (t) => t.messages[0].content.toLowerCase()).size, asked.length);
  const heldOut = [...data.validation, ...data.test];
  for (const part of [(t) => t.metadata.topic, (t) => sourcesOf(t).map(({ url }) => url)]) {
    assert.ok(distinct(data.train, part).isDisjointFrom(distinct(heldOut, part)));
  }
});

Deno.test("the stored traces are what their sources and the tools give", async () => {
  const stored = starterLines(...bySkill.keys()).trim().split("\n").map((line) => JSON.parse(line));
  // Embedding every query would take a minute, so only some pages' searches are run again.
  const reading = await readingTraces(filesIn("reading").filter((_, at) => at % 15 === 0));
  const articles = await articleTraces("articles", filesIn("articles").slice(0, 2));
  const written = stored.filter(({ metadata }) =>
    metadata.skill === "deciding" && /^[a-b]/.test(metadata.topic)
  );
  const fresh = [
    ...await sumTraces(),
    ...await dateTraces(),
    ...reading.rows,
    ...articles.rows,
    ...requestTraces(),
    ...questionTraces(),
    ...await withFreshResults(structuredClone(written)),
  ];
  const byId = new Map(stored.map((row) => [row.id, row]));
  const kept = fresh.filter(({ id }) => byId.has(id)); // the build drops twins
  assert.ok(kept.length > 0.98 * fresh.length, "Run `deno task data`.");
  for (const row of kept) {
    const marked = { ...row, metadata: { ...row.metadata, starter: true } };
    assert.deepEqual(byId.get(row.id), marked, `${row.id}: run deno task data`);
  }
  for (const [url, page] of [...reading.pages, ...articles.pages]) {
    assert.equal(Deno.readTextFileSync(packagePath(`data/corpus/${url}`)), page);
  }
});

Deno.test("a failed call is shown and never learned", () => {
  const failedCalls = all.flatMap(({ messages }) =>
    messages.filter((_, at) => messages[at + 1]?.content.startsWith("Error:"))
  );
  assert.ok(failedCalls.length > 0 && failedCalls.every(({ weight }) => weight === 0));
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

Deno.test("in the whole corpus, nearly every test row's search still finds its passage", async () => {
  const [search] = await openTools(project);
  const found = [];
  for (const { messages, metadata } of data.test) {
    // A paraphrase such as "what ID do I need" is written for its own page, and fits several.
    if (metadata.kind === "not_found" || metadata.skill === "paraphrases") continue;
    for (const [turn, message] of messages.entries()) {
      const [call] = callsOf(message);
      const [best] = call && sourcesIn(messages[turn + 1]?.content ?? "") || [];
      if (!best) continue;
      const results = sourcesIn(await search.run(call.function.arguments));
      // An article's `metadata.answer` is to its last question, and this search was for the first.
      const answer = metadata.skill === "articles" ? messages[turn + 2].content : metadata.answer;
      found.push(results.some(({ snippet }) => snippet.includes(answer ?? best.snippet)));
    }
  }
  const share = found.filter(Boolean).length / found.length;
  assert.ok(share > 0.95, `${share}`);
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

Deno.test("the tool traces call when their kind says so, and no held-out tool is trained on", () => {
  const traces = new Set([...bySkill.get("tools"), ...bySkill.get("requests")]);
  for (const { id, messages: [, reply], metadata: { kind } } of traces) {
    assert.equal(Math.min(callsOf(reply).length, 2), { call: 1, parallel: 2 }[kind] ?? 0, id);
    assert.equal(reply.content === "", callsOf(reply).length > 0, id);
  }
  const toolsIn = (split) =>
    distinct(split.filter((t) => traces.has(t)), (t) => t.tools.map((tool) => tool.function.name));
  const [trained, heldOut] = [data.train, [...data.validation, ...data.test]].map(toolsIn);
  assert.deepEqual(trained.intersection(heldOut), new Set());
  assert.ok(trained.size > 500 && heldOut.size > 100);
});

Deno.test("a reading trace's answer is a short span of its results", () => {
  for (const trace of bySkill.get("reading")) {
    const answer = trace.messages.at(-1).content;
    assert.ok(answer.split(" ").length <= 12, trace.id);
    assert.ok(sourcesOf(trace).some(({ snippet }) => snippet.includes(answer)), trace.id);
  }
});

Deno.test("on an article, it answers what the results hold, and else searches or says so", () => {
  const sources = ARTICLES.flatMap(filesIn);
  const replies = ARTICLES.flatMap((skill) => bySkill.get(skill)).flatMap((trace) => {
    const { text } = sources.find(({ name }) => trace.metadata.topic.endsWith(`/${name}`));
    const answers = paragraphsOf(text).flatMap(({ questions }) => questions);
    const results = sourcesOf(trace).map(({ snippet }) => snippet).join();
    const maySearch = answers.some(([question]) => question === trace.messages[4].content);
    return pairs(trace.messages.slice(4)).filter(([{ role }]) => role === "user")
      .map(([asked, { content }]) => {
        const [, answer] = answers.find(([question]) => asked.content.endsWith(question));
        const lacking = maySearch ? "" : NOT_FOUND;
        assert.equal(content, results.includes(answer) ? answer : lacking, trace.id);
        return content === answer ? "answer" : content;
      });
  });
  assert.deepEqual(new Set(replies), new Set(["answer", "", NOT_FOUND]));
});

Deno.test("a quiz fact's reply holds the answer that it is graded by", () => {
  const facts = bySkill.get("quiz").filter(({ metadata }) => metadata.kind === "known");
  assert.ok(facts.length > 0);
  for (const { id, messages: [, { content }], metadata } of facts) {
    assert.ok(content.includes(metadata.answer), id);
  }
});

Deno.test("every kind of request and quiz question is now and then typed in a hurry", () => {
  const traces = [...bySkill.get("requests"), ...bySkill.get("quiz")];
  for (const [kind, own] of Map.groupBy(traces, ({ metadata }) => metadata.kind)) {
    const share = own.filter(({ messages }) => /\w$/.test(messages[0].content)).length / own.length;
    assert.ok(share > 0.05 && share < 0.3, `${kind}: ${share}`);
  }
});

Deno.test('a count of days ends in "ago" only where its question asks how long ago', () => {
  const asked = bySkill.get("dates").filter(({ messages }) =>
    /\d days ago/.test(messages.at(-1).content)
  );
  assert.ok(asked.length > 0);
  for (const { id, messages } of asked) assert.match(messages[0].content, /ago|back/, id);
});
