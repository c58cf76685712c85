import assert from "node:assert/strict";
import { jsonLines } from "../../lib/base/files.ts";
import { loadData } from "../../lib/data/load.ts";
import { mistakeIn } from "../../lib/generate/mistakes.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { importPairs } from "../../lib/traces/import.ts";
import { calls, refusal, says, user } from "../helpers.ts";
import { openAIError, pierQuestions, pierTeacher, school } from "./services.ts";

Deno.test("a mistake has a kind, and another wording is none", async () => {
  const search = (query) => calls("web_search", { query });
  const sum = (expression) => calls("calculator", { expression });
  const cases = [
    [says("Hi."), says("Hello."), undefined],
    [search("hello"), says("Hello."), "needless_call"],
    [says("Rain."), search("Paris weather"), "missed_call"],
    [sum("1+1"), search("Paris weather"), "wrong_tool"],
    [calls("web_search", { q: "Paris" }), search("Paris weather"), "malformed_call"],
    [{ malformed: "not JSON" }, search("Paris weather"), "malformed_call"],
    [search("weather in paris today"), search("Paris weather"), undefined],
    [search("Paris weather 2031"), search("Paris weather"), undefined],
    [search("Paris weather 2019"), search("Paris weather"), "wrong_arguments"],
    [search("weather in Lyon"), search("Paris weather"), "wrong_arguments"],
    [sum("200 * 15 / 100"), sum("0.15*200"), undefined],
    [sum("15 - 200"), sum("200 - 15"), "wrong_arguments"],
  ];
  for (const [{ tool_calls = [], malformed }, wanted, kind] of cases) {
    const reply = { text: "", calls: tool_calls, malformed };
    const setting = { context: [user("In 2031?")], tools: builtInSpecs() };
    const found = await mistakeIn(reply, wanted, setting);
    assert.equal(found?.kind, kind, JSON.stringify(tool_calls));
  }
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
