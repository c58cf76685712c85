import assert from "node:assert/strict";
import { jsonLines } from "../../lib/base/files.ts";
import { loadData } from "../../lib/data/load.ts";
import { importPairs } from "../../lib/traces/import.ts";
import { calls, refusal, result, says, user } from "../helpers.ts";
import { openAIError, pierQuestions, pierTeacher, school } from "./services.ts";

Deno.test("a mistake has a kind, and another wording is none", async () => {
  const search = (query) => calls("web_search", { query });
  const sum = (expression) => calls("calculator", { expression });
  const summed = [sum("6*7"), result("42"), says("It is 42.")];
  const found = (results) => result(JSON.stringify({ results }));
  const nothing = [search("pier 9"), found([]), says("I could not find that.")];
  // Each has the student's turns, the trace's, and the mistake.
  const cases = [
    [[says("Hi.")], [says("Hello.")], undefined],
    [[search("hello")], [says("Hello.")], "needless_call"],
    [[says("It is 42.")], summed, "missed_call"],
    [[sum("1+1"), says("2.")], [search("Paris weather")], "wrong_tool"],
    [[calls("calculator", { e: "6*7" }), says("No.")], summed, "malformed_call"],
    [[search("weather in paris today"), nothing[2]], [search("Paris weather")], undefined],
    // No result says so, and the trace has no answer to set against it.
    [[search("weather in paris today"), says("Rain.")], [search("Paris weather")], "no_pair"],
    [[search("Paris weather 2019"), says("Rain.")], [search("Paris weather")], "wrong_arguments"],
    [[sum("7*6"), says("42.")], summed, undefined],
    [[sum("6+7"), says("It is 42.")], summed, "wrong_arguments"],
    [[sum("6*7"), says("It is 24.")], summed, "wrong_answer"],
    [[sum("6*7"), says("I could not find that.")], summed, "wrong_answer"],
    [[sum("7*6"), says("It is 24.")], summed, "no_pair"],
    // The live search would find the pier, and must not make giving up the right reply to that.
    [[search("pier 9"), says("It is 16 metres long.")], nothing, "wrong_answer"],
  ];
  const pupil = ({ messages }) => {
    const [turns] = cases[messages[0].content.match(/\d+/)[0]];
    const { content, tool_calls } = turns[messages.length > 1 ? 1 : 0];
    return tool_calls ? { calls: tool_calls.map((call) => call.function) } : content;
  };
  await using place = school({ teacher: pupil, settings });
  const traces = cases.map(([, turns], at) => ({
    id: at,
    messages: [user(`Case ${at}`), ...turns],
  }));
  Deno.writeTextFileSync(place.path("given.jsonl"), jsonLines(traces));
  const { summary } = await place.generate({ ...pairsIn(place), input: place.path("given.jsonl") });
  const kinds = new Map([
    ...place.rows("pairs.jsonl").map(({ id, metadata }) => [id, metadata.mistake]),
    ...summary.rejected.map(({ id, filter }) => [id, filter]),
  ]);
  assert.deepEqual(cases.map((_, at) => kinds.get(`${at}`)), cases.map(([, , kind]) => kind));
  assert.equal((await importPairs(place.path("pairs.jsonl"))).pairs.length, summary.pairs);
  const sampled = { mode: "attempts", output: place.path("attempts.jsonl") };
  assert.match(await refusal(() => place.generate(sampled)), /openai:pupil is hosted/);
});

const settings = { generation: { student: "openai:pupil", retries: 0 } };
const pairsIn = (place) => ({ mode: "preference", output: place.path("pairs.jsonl") });
/** The student never calls. */
const teacher = (body) => body.model === "pupil" ? "I know." : pierTeacher(body);
const pupils = ({ teacher }) => teacher.requests.filter((body) => body.model === "pupil");

Deno.test("from questions, the teacher's call is chosen over the student's answer", async () => {
  await using place = school({ teacher, settings, questions: pierQuestions(6) });
  const run = await place.generate(pairsIn(place));
  const { pairs, right, mistakes, student } = run.summary;
  assert.deepEqual([pairs, right, mistakes.missed_call, student], [4, 2, 4, "openai:pupil"]);
  assert.match(`${run.view()}`, /4 pairs.*got 2 of 6 rows right[^]*missed_call\W+4/);
  const [first] = (await importPairs(place.path("pairs.jsonl"))).pairs;
  assert.deepEqual([first.prompt, first.rejected], [
    [user("How long is pier 0?")],
    says("I know."),
  ]);
  assert.equal(first.chosen.tool_calls[0].function.name, "web_search");

  const [text, asked] = [place.text("pairs.jsonl"), place.requests()];
  await place.generate(pairsIn(place));
  assert.deepEqual([place.text("pairs.jsonl"), place.requests()], [text, asked]);
});

Deno.test("from traces, no teacher is asked, nothing held out is used, and a run goes on", async () => {
  let broke = true;
  const failing = (body, number) => broke && number > 5 ? openAIError(401, "No.") : teacher(body);
  const generation = {
    ...settings.generation,
    skip_filters: ["evaluation_overlap"],
    concurrency: 1,
  };
  await using place = school({ teacher: failing, settings: { generation } });
  const traces = Array.from({ length: 30 }, (_, at) => ({
    id: `t${at}`,
    messages: [user(`How long is pier ${at}?`), calls("web_search", { query: `pier ${at}` })],
  }));
  Deno.mkdirSync(place.path("data"));
  Deno.writeTextFileSync(place.path("data/traces.jsonl"), jsonLines(traces));
  Deno.writeTextFileSync(place.path("copy.jsonl"), jsonLines(traces));
  const [scored, ...free] = (await place.step(loadData)()).train;
  Deno.writeTextFileSync(
    place.path("data/eval.jsonl"),
    jsonLines([{ question: scored.messages[0].content }]),
  );
  const expected = free.map(({ id }) => id).sort();
  const idsIn = (name) => place.rows(name).map(({ id }) => id).sort();

  const own = { mode: "preference", input: undefined, output: undefined };
  assert.match(await refusal(() => place.generate(own)), /has \d pairs so far/);
  broke = false;
  const more = await place.generate({ ...own, resume: true, limit: 3 });
  assert.ok(more.summary.added >= 2 && more.summary.added <= 3);
  await place.generate({ ...own, resume: true });
  assert.deepEqual(idsIn("data/pairs.jsonl"), expected);

  const { summary } = await place.generate({ ...pairsIn(place), input: place.path("copy.jsonl") });
  assert.deepEqual([idsIn("pairs.jsonl"), summary.rejected.length], [expected, 30 - free.length]);
  assert.deepEqual([pupils(place).length, place.requests()], [free.length + 1, free.length + 1]);
  const overrides = { generation: { student: "openai:other" } };
  assert.match(
    await refusal(() => place.generate({ ...own, resume: true, overrides })),
    /the student changed/,
  );
  const onTraces = {
    ...own,
    input: place.path("copy.jsonl"),
    output: place.path("data/traces.jsonl"),
  };
  assert.match(await refusal(() => place.generate(onTraces)), /is read by this step/);
});
