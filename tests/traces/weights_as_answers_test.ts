import assert from "node:assert/strict";
import { jsonLines } from "../../lib/base/files.ts";
import { decisionRows } from "../../lib/data/decisions.ts";
import { fileRows } from "../../lib/eval/benchmarks/load.ts";
import { workedExamples } from "../../lib/eval/shots.ts";
import { proseBeforeCalls } from "../../lib/trainer/decision_points.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { school } from "../generate/services.ts";
import {
  announced,
  calls,
  newProject,
  refusal,
  result,
  says,
  tempFile,
  tinyModel,
  user,
} from "../helpers.ts";

const wrong = (turn) => ({ ...turn, weight: 0 });
const search = calls("web_search", { query: "pier" });
const found = result('{"results": []}');
const row = (id, ...messages) => ({ id, messages, metadata: {} });
const ROWS = [
  row("right", user("Who wrote Emma?"), says("Austen.")),
  row("wrong-call", user("Hello there"), wrong({ ...search, content: "Hm." }), found, says("Hi.")),
  row("wrong-answer", user("How long is the pier?"), search, found, wrong(says("A mile."))),
  row("wrong-last", user("What is ice?"), says("Water."), user("Steam?"), wrong(search)),
];
const whole = { traces: tempFile(ROWS), test_share: 0, validation_share: 0 };

Deno.test("a reply of weight 0 is no reference, no right decision and no example", async () => {
  const { project } = await newProject({ data: whole });
  const rows = await fileRows(project, whole.traces);
  assert.deepEqual(rows.map(({ id, expected, reference }) => [id, expected, reference]), [
    ["right", "answer directly", "Austen."],
    ["wrong-answer", "web_search", undefined],
    ["wrong-last", "answer directly", "Water."],
  ]);
  assert.deepEqual(decisionRows(ROWS).map(({ id }) => id), rows.map(({ id }) => id));
  assert.equal(proseBeforeCalls(ROWS), 0);
  assert.deepEqual((await workedExamples(project, 1)).map(({ id }) => id), ["right"]);
  assert.match(await refusal(() => workedExamples(project, 2)), /from 0 to 1/);
});

Deno.test("a reply of weight 0 is never made a pair's chosen one", async () => {
  const settings = { generation: { student: "openai:pupil" } };
  await using place = school({ teacher: () => "I know.", settings });
  const [input, output] = [tempFile(ROWS), place.path("pairs.jsonl")];
  await place.generate({ mode: "preference", input, output });
  assert.deepEqual(place.rows("pairs.jsonl").map(({ id }) => id), ["wrong-answer"]);
});

Deno.test("training takes more corrections than max_traces, and counts them", async () => {
  const training = { base_model: await tinyModel(), max_traces: 2 };
  const { project } = await newProject({ data: whole, training });
  const corrections = ["A", "B", "C"].map((id) => row(id, user(`${id}?`), says("Yes.")));
  Deno.writeTextFileSync(project.path("data/corrections.jsonl"), jsonLines(corrections));
  let plan;
  const said = await announced(async () => ({ plan } = await prepare(project)));
  const planned = plan.steps.flatMap(({ traces }) => traces);
  assert.ok(corrections.every(({ id }) => planned.includes(id)));
  assert.match(said, /Corrections from chat to train on: 3\./);
});
