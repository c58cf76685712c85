import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import Papa from "papaparse";
import { packagePath } from "../../lib/base/files.ts";
import { isMade, madeTraces } from "../../lib/data/made/augment.ts";
import { callRows } from "../../lib/data/made/spans.ts";
import { madeView } from "../../lib/data/made/view.ts";
import { kindOfProse } from "../../lib/eval/decision.ts";
import { loadData, openProject, parseConfig } from "../../lib/mod.ts";
import { traceFaults } from "../../lib/traces/check.ts";
import { epochsOf } from "../../lib/trainer/plan.ts";
import { calls, says, tempDir, tinyModel, tt, user } from "../helpers.ts";

const text = { type: "string" };
const tool = (name, description, properties, required = []) => ({
  type: "function",
  function: { name, description, parameters: { type: "object", properties, required } },
});
const rowsFor = (spec, rows) =>
  rows.map(([request, args], id) => ({
    id: `${spec.function.name}-${id}`,
    messages: [user(request), calls(spec.function.name, args)],
    tools: [spec],
    metadata: {},
  }));
const made = (train, test = []) => madeTraces({ train, validation: [], test, leftOut: [] }, 1);
const ofKind = (traces, kind) => traces.filter(({ metadata }) => metadata.kind === kind);
const requestOf = ({ messages }) => messages[0].content;
const argumentsOf = ({ messages }) => messages[1].tool_calls[0].function.arguments;

const hotel = (file) => packagePath(`data/hotel/${file}`);
const initHotel = (cwd, examples = hotel("train.csv"), ...flags) =>
  tt(["init", "--tools", hotel("tools.json"), "--examples", examples, ...flags], { cwd });

Deno.test("a span is where the request says a value, once and as whole words", () => {
  const spansOf = (request, args) =>
    callRows(rowsFor(tool("f", "", {}), [[request, args]]))[0].spans.map(({ said }) => said);
  assert.deepEqual(spansOf("Two nights in OSLO", { city: "Oslo", nights: 2 }), ["Two", "OSLO"]);
  assert.deepEqual(spansOf("Room 12 at 2:30, 2.5 hours, myself", { n: 2, who: "my" }), []);
  assert.deepEqual(spansOf("From Oslo to Oslo", { from: "Oslo" }), []);
  assert.deepEqual(spansOf("Play New York Minute", { a: "New York", b: "York Minute" }), []);
  assert.deepEqual(spansOf("Dim the living room", { room: "living_room" }), ["living room"]);
  assert.deepEqual(spansOf("Solve (a+b)*c", { sum: "(a+b)*c", exact: true }), ["(a+b)*c"]);
  assert.deepEqual(spansOf("Book it on 14 June please", { day: "2027-06-14" }), ["14 June"]);
  const day = "2027-06-14";
  assert.deepEqual(spansOf("One night on 14 June", { day, n: 1 }), ["One", "14 June"]);
  assert.deepEqual(spansOf("3 nights from 2 July", { day, n: 3 }), ["3", "2 July"]);
  assert.deepEqual(spansOf("Good morning, a room for 2 nights", { day, n: 2 }), ["2"]);
  assert.deepEqual(spansOf("Book it two weeks from today", { day }), []);
  assert.deepEqual(spansOf("Book it 3 days from now", { day }), ["3 days from now"]);
  assert.deepEqual(spansOf("A room for 2 days", { day, n: 2 }), ["2"]);
  assert.deepEqual(spansOf("A room from 5 to 9 May", { day }), []);
  assert.deepEqual(spansOf("Good evening. A car at 7pm", { at: "19:00" }), ["7pm"]);
  assert.deepEqual(spansOf("A room on Friday", { day, at: "15:00" }), ["Friday"]);
});

Deno.test("an argument is named as never said only if no request says it", () => {
  const pay = tool("pay", "", { code: text, to: text }, ["code", "to"]);
  const [row] = rowsFor(pay, [["Pay Ann", { code: "G1", to: "Ann" }]]);
  const ask = { ...row, messages: [user("Pay"), says("Whom?")], metadata: { decision: "ask" } };
  assert.match(madeView([row, ask], 1).text, /None asks for pay\.code, as .*your own ask rows/);
});

Deno.test("the hotel's sheet gains valid examples of every kind, the same each time", async () => {
  const cwd = tempDir();
  assert.match((await initHotel(cwd)).stdout, /book_taxi\.\nExamples: 64\.\nNext: `tt train`/);
  const project = await openProject({ config: join(cwd, "config.yaml") });
  const { train, validation, test } = await loadData(project);
  assert.deepEqual((await loadData(project)).train, train);
  assert.deepEqual(train.flatMap(traceFaults), []);
  assert.ok(![...validation, ...test].some(isMade));

  const own = new Set(train.filter((trace) => !isMade(trace)).map(({ id }) => id));
  const ownValues = callRows(train.filter(({ id }) => own.has(id)))
    .flatMap(({ call }) => Object.values(call.arguments));
  for (const kind of ["swapped", "missing_argument", "cannot", "result"]) {
    assert.ok(ofKind(train, kind).length >= 20, kind);
  }
  for (const trace of ofKind(train, "swapped")) {
    assert.ok(own.has(trace.metadata.made_from));
    for (const value of Object.values(argumentsOf(trace))) {
      assert.ok(ownValues.includes(value), `${value} is from a held-out row`);
      if (typeof value !== "string") continue;
      assert.ok(requestOf(trace).toLowerCase().includes(value.toLowerCase()), requestOf(trace));
    }
  }
  for (const { messages } of ofKind(train, "missing_argument")) {
    assert.equal(kindOfProse(messages[1].content), "ask the user");
  }
  const asked = new Set(ofKind(train, "missing_argument").flatMap((t) => t.metadata.missing));
  assert.equal([...asked].sort().join(), "city,destination,dish,nights,reference,room_number");
});

Deno.test("a cut request lacks just what the reply asks for", async () => {
  const properties = {
    toCity: text,
    nights: { type: "integer", description: "Number of nights." },
  };
  const book = tool("book", "Book a hotel.", properties, ["toCity", "nights"]);
  const train = rowsFor(book, [
    ["A room in Oslo for 2 nights, please", { toCity: "Oslo", nights: 2 }],
    ["Three nights in Lima", { nights: 3, toCity: "Lima" }],
    ['Book "Cork" for 4 nights', { toCity: "Cork", nights: 4 }],
  ]);
  const asks = ofKind(await made(train), "missing_argument");
  assert.ok(asks.length >= 4);
  for (const { messages: [{ content: request }, { content: reply }] } of asks) {
    assert.equal(/Oslo|Lima|Cork/.test(request), !reply.includes("the to city"), request);
    assert.equal(/\d|three/i.test(request), !reply.includes("the number of nights"), request);
    assert.doesNotMatch(request, /\b(in|for)(,| for|$)|""| {2}/);
  }
});

Deno.test("no swap repeats a value, breaks a message or remakes a held-out row", async () => {
  const fly = tool("fly", "Book a flight.", { from: text, to: text, note: text });
  const trip = (from, to) => [`Fly from ${from} to ${to}`, { from, to }];
  const train = rowsFor(fly, [
    trip("Oslo", "Rome"),
    trip("Rome", "Lima"),
    trip("Cork", "Oslo"),
    ["Send Ada to Kyiv", { to: "Kyiv", note: "Ada is going to Kyiv." }],
  ]);
  const swaps = ofKind(await made(train, rowsFor(fly, [trip("Cork", "Rome")])), "swapped");
  assert.ok(swaps.length >= 3);
  for (const { from, to, note } of swaps.map(argumentsOf)) {
    assert.ok(from !== to && !note && `${from} ${to}` !== "Cork Rome");
  }
});

Deno.test("a request that a tool would serve is not taught as one to decline", async () => {
  const bank = tool("bank", "See a bank account's balance, or move money.", { ask: text });
  const weather = tool("weather", "Get a weather forecast.", { ask: text });
  const declined = async (spec, requests) => {
    const rows = Array.from({ length: 900 }, (_, at) => [`${requests[at % 3]} ${at}`, {}]);
    return ofKind(await made(rowsFor(spec, rows)), "cannot").map(requestOf).join("\n");
  };
  const [byBank, byWeather] = [
    await declined(bank, ["How much is in my account?", "Put $20 in savings", "Pay my card"]),
    await declined(weather, ["Will it rain today?", "Is it cold in Oslo?", "Forecast, please"]),
  ];
  const money = /account balance|into savings/;
  assert.match(byWeather, money);
  assert.doesNotMatch(byBank, money);
  assert.doesNotMatch(byWeather, /\b(rain|weather|forecast)\b/i);
});

Deno.test("the user's own rows count, and what can't be made is named", async () => {
  const pay = tool("pay", "Pay a bill.", { code: text }, ["code"]);
  const train = rowsFor(pay, [["Pay the gas", { code: "G1" }], ["Pay the rent", { code: "R7" }]]);
  const traces = await made(train);
  assert.match(madeView([...train, ...traces], 1).text, /None asks for pay\.code.*Add rows/);
  const declines = Array.from({ length: 30 }, (_, id) => (
    { ...train[0], id: `no-${id}`, messages: [user(`Sing song ${id}`), says("I can't.")] }
  ));
  assert.ok(ofKind(traces, "cannot").length > 20);
  assert.equal(ofKind(await made([...train, ...declines]), "cannot").length, 0);
});

Deno.test("a sheet's job is sized by its rows, unless the config says", () => {
  const trainingOf = (yaml) => parseConfig(`preset: cpu\n${yaml}`).config.training;
  const sheet = "data: {traces: Rows.XLSX}\n";
  assert.deepEqual([20, 300, 1000, 3000].map((n) => epochsOf(trainingOf(sheet), n)), [10, 3, 1, 1]);
  assert.equal(epochsOf(trainingOf(`${sheet}training: {epochs: 2}`), 20), 2);
  assert.equal(epochsOf(trainingOf(""), 20), 1);
  const { data, training } = parseConfig(sheet).config;
  assert.deepEqual([data.augment, training.max_traces, training.optimizer], [true, null, "muon"]);
  assert.equal(trainingOf(`${sheet}training: {method: dpo}`).optimizer, "adamw");
  assert.equal(parseConfig("").config.data.augment, false);
});

Deno.test("tt init with tools names each fault, and replaces nothing", async () => {
  const cwd = tempDir();
  assert.match((await initHotel(cwd, "tran.csv")).stderr, /There is no tran\.csv/);
  assert.match((await tt(["init", "--examples", "a.csv"], { cwd })).stderr, /needs --tools/);
  assert.ok(!existsSync(join(cwd, "config.yaml")));

  Deno.writeTextFileSync(join(cwd, "bad.csv"), "prompt,tool\nA cab,book_cab\n");
  const bad = await initHotel(cwd, "bad.csv");
  assert.equal(bad.code, 1);
  assert.match(bad.stderr, /bad\.csv.*line 2: there is no tool "book_cab".*tt validate/s);
  assert.match((await initHotel(cwd)).stderr, /config\.yaml exists.*--force/);
  assert.match(Deno.readTextFileSync(join(cwd, "config.yaml")), /bad\.csv/);

  const empty = await tt(["init", "--tools", hotel("tools.json"), "--path", "app"], { cwd });
  assert.match(empty.stdout, /write examples in app\/examples\.csv.*--config app\/config\.yaml/);
});

Deno.test("a list and a sheet go through init, train and eval with no code", async () => {
  const cwd = tempDir();
  const rows = Papa.parse(Deno.readTextFileSync(hotel("train.csv")).trim()).data;
  Deno.writeTextFileSync(join(cwd, "few.csv"), Papa.unparse(rows.slice(0, 9)));
  await initHotel(cwd, "few.csv");
  const small = `training: {base_model: ${await tinyModel()}, epochs: 1}\n` +
    "evaluation: {max_new_tokens: 4}\n";
  Deno.writeTextFileSync(join(cwd, "config.yaml"), small, { append: true });
  const trained = await tt(["train"], { cwd });
  assert.equal(trained.code, 0, trained.stderr);
  assert.match(
    trained.stderr,
    /Made \d+ examples to go with your \d\..*no tool serves.*made\.jsonl/s,
  );
  assert.match((await tt(["inspect", "outputs/made.jsonl"], { cwd })).stdout, /made-1 /);
  const benchmark = ["--benchmark", `local:${hotel("check.csv")}`, "--limit", "3"];
  const scored = await tt(["eval", ...benchmark, "--model", "tuned", "--json"], { cwd });
  assert.equal(JSON.parse(scored.stdout).n, 3);
  assert.doesNotMatch(scored.stderr, /changed since/);
});

Deno.test("a date in words is swapped only between rows that agree on what day it is", async () => {
  const book = tool("book", "Book a table.", { day: text });
  const rows = rowsFor(book, [
    ["A table tomorrow", { day: "2027-03-02" }],
    ["Book me in today", { day: "2027-03-01" }],
    ["Dinner today, please", { day: "2027-08-09" }],
  ]);
  rows.forEach(({ messages }, at) =>
    messages.unshift({ role: "system", content: `It is 2027-${at < 2 ? "03-01" : "08-09"}.` })
  );
  const swaps = callRows(ofKind(await made(rows), "swapped"));
  assert.deepEqual(swaps.map(({ request, call }) => `${request} ${call.arguments.day}`).sort(), [
    "A table today 2027-03-01",
    "Book me in tomorrow 2027-03-02",
  ]);
});
