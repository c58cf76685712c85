import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { writeJsonLines, writeText } from "../../lib/base/files.ts";
import { addChecksum } from "../../lib/config/outputs.ts";
import { estimateGeneration } from "../../lib/mod.ts";
import { Cache, keyOf } from "../../lib/requests/cache.ts";
import { retryAfterMs } from "../../lib/requests/retry.ts";
import { announced, refusal, until } from "../helpers.ts";
import { killedTwice } from "./kills.ts";
import {
  openAIError,
  pierQuestions,
  pierResults,
  pierTeacher,
  school,
  stageOf,
  TAVILY_KEY,
  tavilyError,
} from "./services.ts";

const NO_SERVERS = { OPENAI_API_KEY: "", TAVILY_API_KEY: "" };
const ids = (at) => at.rows().map(({ id }) => id).join(" ");

Deno.test("a search's key is tool-trainer's", () => {
  const params = { search_depth: "basic", max_results: 5, include_raw_content: false };
  assert.equal(
    keyOf({ kind: "search", query: "café 🌶", params }),
    "abb054fe94e083b2f7f250956244b4926a2c97694f99e4a5d46a071824a17fad",
  );
});

Deno.test("replay gives the same bytes with no request, key or corpus", async () => {
  let replies = 0;
  const teacher = async (body) => {
    await sleep(replies++ * 7 % 20);
    const { stage, question } = stageOf(body);
    if (/guest 4/.test(question)) return openAIError(400, "Refused.");
    return /guest/.test(question) && stage === "answerer" ? `Hi ${replies}` : pierTeacher(body);
  };
  await using at = school({ teacher, questions: pierQuestions(12) });
  await writeText(at.path("data/corpus/a.md"), "How long is the pier? It is 9 metres long.");
  for (const provider of ["tavily", "local"]) {
    const overrides = { tool: { provider } };
    assert.equal((await at.generate({ overrides })).summary.traces, 11);
    const sent = at.requests();
    if (provider === "local") Deno.removeSync(at.path("data"), { recursive: true });
    await at.replay({ overrides, output: at.path("again.jsonl"), variables: NO_SERVERS });
    assert.deepEqual([at.text("again.jsonl"), at.requests()], [at.text(), sent]);
  }
});

Deno.test("a miss names the row, and leaves the old output whole", async () => {
  await using at = school();
  await at.generate();
  const before = at.text();
  await writeJsonLines(at.path("questions.jsonl"), pierQuestions(4));
  assert.match(await refusal(at.replay), /line 4 \(id q3\).* holds no reply.*is as it was/s);
  assert.equal(at.text(), before);
  assert.match(await refusal(() => at.replay({ output: at.path("new.jsonl") })), /holds no reply/);
  assert.ok(!existsSync(at.path("new.jsonl")));
  assert.match(await refusal(() => at.replay({ cache: at.path("none") })), /no cache at/);
  assert.match(await refusal(() => at.replay({ cache: at.path("config.yaml") })), /can't be used/);
  assert.match(await refusal(() => at.generate({ output: at.path("questions.jsonl") })), /is read/);
});

Deno.test("an edited corpus is searched afresh", async () => {
  await using at = school({
    settings: { tool: { provider: "local" } },
    questions: pierQuestions(1),
  });
  for (const length of [9, 12]) {
    await writeText(at.path("data/corpus/a.md"), `The long pier. It is ${length} metres long.`);
    assert.equal((await at.step(estimateGeneration)()).summary.cached, 0);
    await at.generate();
    assert.equal(at.rows()[0].messages.at(-1).content, `It is ${length} metres long.`);
  }
  assert.match(at.text("traces.jsonl.run/previous.jsonl"), /It is 9/);
});

Deno.test("resume skips what is there, counts new rows, and mends a torn line", async () => {
  await using at = school({ questions: pierQuestions(6) });
  await at.generate({ limit: 2, cache: false });
  assert.ok(!existsSync(at.path("outputs")));
  Deno.writeFileSync(at.path("traces.jsonl"), new Uint8Array([123, 34, 0xc3]), { append: true });
  const sent = at.teacher.requests.length;
  await at.generate({ limit: 2, resume: true, cache: false });
  assert.equal(ids(at), "q0 q1 q2 q3");
  assert.ok(at.teacher.requests.slice(sent).every((body) => /[23]/.test(stageOf(body).question)));

  const changed = { resume: true, overrides: { teacher: { model: "other" } } };
  assert.match(
    await refusal(() => at.generate(changed)),
    /teacher\.model \(was openai:gpt-6-luna/,
  );
  await writeJsonLines(at.path("questions.jsonl"), [{ id: "q1", question: "Another" }]);
  assert.match(
    await refusal(() => at.generate({ resume: true })),
    /question q1 \(line 1\) changed/,
  );
  assert.equal(ids(at), "q0 q1 q2 q3");
});

Deno.test("resume takes out what is now held out, and redoes a row whose label was edited", async () => {
  const questions = pierQuestions(4);
  await using at = school({ questions, settings: { generation: { labels: "file" } } });
  await at.generate();
  await writeJsonLines(at.path("data/eval.jsonl"), [questions[0], questions[3]]);
  const edited = [{ ...questions[1], requires_search: true }, ...questions.slice(2)];
  await writeJsonLines(at.path("questions.jsonl"), edited);
  const { rejected, previous } = (await at.generate({ resume: true, limit: 1 })).summary;
  assert.deepEqual(rejected.map(({ id, filter }) => `${id} ${filter}`), [
    "q0 evaluation_overlap",
    "q3 evaluation_overlap",
  ]);
  assert.deepEqual([ids(at), at.rows()[0].labels.search_used], ["q1 q2", true]);
  assert.match(Deno.readTextFileSync(previous), /"q0"/);
});

Deno.test("resume refuses other tools, another corpus and another prompt for the tools", async () => {
  const settings = { tool: { provider: "local" } };
  await using at = school({ settings, questions: [{ question: "Greet me." }] });
  for (const folder of ["data/corpus", "other"]) await writeText(at.path(`${folder}/a.md`), "Hi.");
  await at.generate();
  const refused = (tool = {}) => refusal(() => at.generate({ resume: true, overrides: { tool } }));
  assert.match(await refused({ built_in: ["web_search"] }), /tool\.built_in \(was .*calculator/);
  assert.match(await refused({ corpus: "other" }), /tool\.corpus \(was data.corpus, is other/);
  await writeText(at.path("prompts/tool_user.txt"), "Use the tools.");
  assert.match(await refused(), /prompts\/tool_user\.txt changed/);
});

Deno.test("an unfinished run says so when a reworded question makes it start afresh", async () => {
  const questions = pierQuestions(4);
  await using at = school({ questions });
  const overrides = { generation: { max_cost: 0.012, concurrency: 1 } };
  assert.match(await refusal(() => at.generate({ overrides })), /has 2 traces so far/);
  await writeJsonLines(at.path("questions.jsonl"), questions.with(1, { id: "q1", question: "Hi" }));
  const said = await announced(at.generate);
  assert.match(said, /the question q1 \(line 2\) changed, so this run starts afresh/);
  assert.doesNotMatch(said, /Going on/);
});

Deno.test("a bad key or spent credit ends the run at once, and no file holds a key", async (t) => {
  const faults = {
    OPENAI_API_KEY: { variables: { OPENAI_API_KEY: "sk-wrong-secret" } },
    TAVILY_API_KEY: { variables: { TAVILY_API_KEY: "tvly-wrong-secret" } },
    "no credit left. Add some or": { teacher: () => openAIError(429, "", "insufficient_quota") },
    "432: the account has no credit": { search: () => tavilyError(432, TAVILY_KEY) },
    "433: the account has no credit": { search: () => tavilyError(433) },
  };
  for (const [cause, { variables, ...scripts }] of Object.entries(faults)) {
    await t.step(cause, async () => {
      await using at = school({ ...scripts, questions: pierQuestions(300) });
      await writeText(at.path("traces.jsonl"), "older\n");
      await addChecksum(at.path("traces.jsonl"), "generate");
      const message = await refusal(() => at.generate({ variables }));
      assert.ok(message.includes(cause) && !/secret/.test(message), message);
      assert.ok(at.requests() < 50, `${at.requests()} requests`);
      assert.equal(at.text(), "older\n");
      for (const file of globSync(at.path("**/*.*")).filter((f) => Deno.statSync(f).isFile)) {
        assert.doesNotMatch(Deno.readTextFileSync(file), /secret/);
      }
    });
  }
});

Deno.test("a fault that passes is retried, and one that stays costs only its row", async () => {
  let broken = true;
  const search = (query, number) =>
    number < 2
      ? tavilyError(429)
      : broken && /3/.test(query)
      ? tavilyError(500)
      : pierResults(query);
  const settings = { generation: { retries: 2 } };
  await using at = school({ search, settings, questions: pierQuestions(5) });
  assert.match((await at.generate()).view().text, /--resume, tries.*q3: Tavily answered 500/s);
  assert.equal(ids(at), "q0 q1 q2 q4");
  broken = false;
  await at.generate({ resume: true });
  await at.replay({ output: at.path("again.jsonl") });
  assert.deepEqual([ids(at), at.text("again.jsonl")], ["q0 q1 q2 q3 q4", at.text()]);
});

Deno.test("a service that is down ends the run, instead of failing every row", async () => {
  const [teacher, settings] = [() => openAIError(503, "Down."), { generation: { retries: 0 } }];
  await using at = school({ teacher, settings, questions: pierQuestions(300) });
  assert.match(await refusal(at.generate), /8 rows in a row have failed/);
  assert.ok(at.requests() < 20);
});

Deno.test("requests keep to the rate limit, and wait as long as a server asks", async () => {
  const times = [];
  const teacher = (body, number) => {
    times.push(performance.now());
    const headers = { "retry-after": "0.6" };
    return number ? pierTeacher(body) : Response.json({}, { status: 429, headers });
  };
  const settings = { teacher: { requests_per_minute: 1200 } };
  await using at = school({ teacher, settings, questions: [{ question: "Hi" }] });
  await at.generate();
  assert.ok(times[1] - times[0] >= 590);
  await writeJsonLines(at.path("questions.jsonl"), pierQuestions(6));
  const began = performance.now();
  await at.generate();
  assert.ok(performance.now() - began >= (times.length - 4) * 49);
  const date = new Date(Date.now() + 9000).toUTCString();
  assert.ok(retryAfterMs(new Headers({ "retry-after": date })) > 1000);
  assert.equal(retryAfterMs(new Headers()), undefined);
});

Deno.test("the cap holds across attempts, and a higher one goes on without paying twice", async () => {
  await using at = school({ questions: pierQuestions(30) });
  const capped = (max_cost) => at.generate({ overrides: { generation: { max_cost } } });
  for (const _ of [1, 2]) assert.match(await refusal(() => capped(0.05)), /cap of \$0\.05/);
  assert.equal(at.search.requests.length, 6);
  const { traces, spent } = (await capped(1)).summary;
  assert.deepEqual([traces, at.search.requests.length, spent.searches], [30, 30, 24]);
  const teaching = spent.modelCalls * (11 * 0.1 + 7 * 0.5) / 1e6;
  assert.ok(Math.abs(spent.dollars - 24 * 0.008 - teaching) < 1e-9);
  assert.equal(at.teacher.requests.length, 110);
  const unpriced = { overrides: { generation: { max_cost: 1 }, teacher: { model: "other" } } };
  assert.match(await refusal(() => at.generate(unpriced)), /needs the price of openai:other/);
});

Deno.test("a dry run sends and writes nothing, and its range holds the real count", async () => {
  await using at = school({ questions: pierQuestions(9) });
  const estimate = async () =>
    (await at.step(estimateGeneration)({ variables: NO_SERVERS })).summary;
  const { least, oneCall, most } = await estimate();
  assert.deepEqual([least, oneCall, most].map((s) => [s.modelCalls, s.searches]), [
    [18, 0],
    [36, 9],
    [54, 18],
  ]);
  assert.deepEqual([at.requests(), globSync(at.path("*")).length], [0, 2]);
  await at.generate({ limit: 6 });
  const { rows, cached } = await estimate();
  assert.deepEqual([rows, cached], [3, 6]);
});

Deno.test("a second run on one output is refused, and Stop keeps what is done", async () => {
  const gate = Promise.withResolvers();
  const teacher = async (body) => {
    if (/hidden/.test(stageOf(body).question)) await gate.promise;
    return pierTeacher(body);
  };
  await using at = school({ teacher });
  const stop = new AbortController();
  const first = at.generate({ signal: stop.signal });
  await until(() => existsSync(at.path("traces.jsonl")) && at.rows().length === 2);
  assert.match(await refusal(at.generate), /Another run is writing/);
  stop.abort();
  await assert.rejects(first, { name: "AbortError", message: /has 2 traces so far/ });
  gate.resolve();
});

Deno.test("a cache from a later release is refused", async () => {
  await using at = school();
  const { DatabaseSync } = await import("node:sqlite");
  const db = new DatabaseSync(at.path("later.sqlite"));
  db.exec("PRAGMA user_version = 2");
  db.close();
  assert.match(await refusal(() => new Cache(at.path("later.sqlite"))), /newer Tooltutor/);
});

Deno.test("killed twice among failing requests, a run ends whole and replays", async () => {
  const run = await killedTwice({ questions: 150, concurrency: 32 });
  assert.deepEqual([run.traces, run.different, run.replayIsIdentical], [150, 150, true]);
  assert.ok(run.failedRequests > 50 && run.paidAgain <= 2 * 32, JSON.stringify(run));
  assert.equal(run.replayRequests, 0);
});
