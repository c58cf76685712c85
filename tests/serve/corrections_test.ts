import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { jsonLines, packagePath } from "../../lib/base/files.ts";
import { inputsDigest } from "../../lib/jobs/identity.ts";
import { loadData, openProject } from "../../lib/mod.ts";
import { isCorrection, isLearned } from "../../lib/traces/trace.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { newProject, refusal, says, tinyModel, tt, user } from "../helpers.ts";
import { served } from "./served.ts";

const FILE = "data/corrections.jsonl";
const calling = (name, args) => ({
  role: "assistant",
  content: null,
  tool_calls: [{ id: "c", function: { name, arguments: JSON.stringify(args) } }],
});
const save = (server, ...messages) =>
  server.post("/tooltutor/corrections", { model: "tuned", messages });
const listed = async ({ url }) =>
  (await (await fetch(`${url}/tooltutor/corrections`)).json()).corrections;
const remove = async ({ url }, id) =>
  (await fetch(`${url}/tooltutor/corrections/${id}`, { method: "DELETE" })).json();
const taught = (traces) =>
  traces.flatMap(({ messages }) => messages.filter(isLearned))
    .map(({ content, tool_calls }) => content || tool_calls[0].function.name);
const corrected = async (project) => taught((await loadData(project)).train.filter(isCorrection));

/** A project with these few traces, and with this text as its corrections. */
async function smallProject(text, { rows = [], ...data } = {}) {
  const made = await newProject({
    data: { traces: "few.jsonl", test_share: 0, validation_share: 0, ...data },
  });
  const traces = [{ messages: [user("Hi"), says("Hello.")] }, ...rows];
  Deno.writeTextFileSync(made.project.path("few.jsonl"), jsonLines(traces));
  if (text) Deno.writeTextFileSync(made.project.path(FILE), text);
  return made;
}

Deno.test("a few corrections are all trained on, however small the job", async () => {
  const training = { base_model: await tinyModel(), max_traces: 4, validation_traces: 2 };
  const { project } = await newProject({ training });
  const before = await loadData(project);
  await using server = await served(() => "A", { project });
  const heldOut = before.test.find(({ messages }) => messages.length === 2);
  const sum = calling("calculator", { expression: "17 * 23" });
  const saved = await Promise.all([
    save(server, heldOut.messages[0], says("Wrong.")),
    save(server, user("17 times 23?"), sum),
    save(
      server,
      user("17 by 23?"),
      sum,
      { role: "tool", tool_call_id: "c", content: "391" },
      says("391."),
    ),
  ]);
  const again = await save(server, heldOut.messages[0], says("Right."));
  assert.deepEqual([again.id, again.replaced, again.traces], [saved[0].id, true, 3]);
  assert.deepEqual([again.file, again.in_training], [FILE, true]);

  const { data, traces, examples, tokenizer } = await prepare(project);
  assert.equal(traces.length, 4);
  const learned = saved.flatMap(({ id }) => examples.filter((example) => example.trace === id))
    .map(({ ids, weights }) => tokenizer.decode(ids.slice(-weights.length, -1)));
  const written =
    '<tool_call>\n{"name": "calculator", "arguments": {"expression": "17 * 23"}}\n</tool_call>';
  assert.deepEqual(learned, ["Right.", written, "391."]);
  // No other row moves, and the question that is now trained on is no longer a test.
  assert.deepEqual(data.test, before.test.filter(({ id }) => id !== heldOut.id));
  assert.deepEqual(data.validation, before.validation);
});

Deno.test("a correction that training would refuse is not saved", async () => {
  const { project } = await newProject();
  await using server = await served(() => "A", { project });
  const deep = JSON.parse("[".repeat(30) + "]".repeat(30));
  const cases = [
    [[user("Q"), says(" ")], /turn is empty/],
    [[user("Q"), user("Q")], /last message must be the assistant's/],
    [[user("Q"), calling("weather", {})], /no tool "weather"/],
    [[user("Q"), calling("calculator", { expression: 5 })], /wrong arguments/],
    [[user("Q"), calling("calculator", { expression: "1", deep })], /nests deeper/],
    [[user("Q"), calling("calculator", { expression: " " })], /"expression" is empty/],
    [[user("Q"), says("a".repeat(999_800))], /over the limit of 1000000 characters/],
    [[user("Q"), says("word ".repeat(5000))], /over training.max_seq_length/],
  ];
  for (const [messages, expected] of cases) {
    const { status, error } = await save(server, ...messages);
    assert.equal(status, 400);
    assert.match(error.message, expected);
  }
  assert.ok(!existsSync(project.path(FILE)));
});

Deno.test("corrections that the released version stored teach only their corrected turn", async () => {
  const text = Deno.readTextFileSync(packagePath("tests/serve/released_corrections.jsonl"));
  const right = ["Trout can, but they are fish.", "It is 391.", "calculator"];
  const { project, config } = await smallProject(text);
  assert.deepEqual(await corrected(project), right);
  const named = await openProject({ config, overrides: { data: { more_traces: [FILE] } } });
  assert.deepEqual(await corrected(named), right);

  const run = async (...args) => (await tt(["corrections", ...args, "--config", config])).stdout;
  const { corrections } = JSON.parse(await run("--json"));
  assert.deepEqual(corrections.map(({ problem }) => Boolean(problem)), [true, false, false, false]);
  assert.equal(corrections[2].reply, "It is 391.");
  assert.equal(Deno.readTextFileSync(project.path(FILE)), text);

  await using server = await served(() => "A", { project });
  await save(server, user("Name a bird."), says("A duck."), user("Can it swim?"), says("Yes."));
  assert.match(await run("remove", corrections[2].id), /Moved 1 .* leaves 2/);
  assert.deepEqual(await corrected(project), ["calculator", "Yes."]);
  for (const { id } of await listed(server)) await remove(server, id);
  assert.deepEqual(await corrected(named), []);
});

Deno.test("no line that a user wrote in the corrections file is lost", async () => {
  const { project } = await smallProject();
  await using server = await served(() => "A", { project });
  const { id } = await save(server, user("Q"), says("Mine."));
  const row = JSON.parse(Deno.readTextFileSync(project.path(FILE)));
  const edited = { ...row, messages: [user("Reworded"), says("Edited.")] };
  const own = JSON.stringify({ messages: [user(`About "${id}"`), says("By hand.")] });
  const ending = (text) => JSON.stringify(edited, null, 2) + `\r\n\r\n${own}\r\n` + text;

  Deno.writeTextFileSync(project.path(FILE), ending(""));
  const again = await save(server, user("Q"), says("Again."));
  assert.deepEqual(await corrected(project), ["Edited.", "By hand.", "Again."]);
  await remove(server, again.id);
  assert.equal(Deno.readTextFileSync(project.path(FILE)), ending(""));
  assert.equal((await remove(server, again.id)).error.code, "correction_not_found");

  const mended = JSON.stringify({ ...row, messages: [user("Q"), says("Mended.")] });
  const broken = `${own}\n\n{"id": "${id}", "messages": [`;
  Deno.writeTextFileSync(project.path(FILE), `${mended}\n${broken}`);
  await save(server, user("Q"), says("Third."));
  assert.ok(Deno.readTextFileSync(project.path(FILE)).startsWith(`${broken}\n{`));
  const removed = Deno.readTextFileSync(project.path("data/corrections.removed.jsonl"));
  assert.ok(removed.includes("Again.") && removed.endsWith(`${mended}\n`));
  assert.match(await refusal(() => loadData(project)), /corrections.jsonl.*line 3: not usable/s);
  await remove(server, (await listed(server)).find(({ problem }) => problem).id);
  assert.deepEqual(await corrected(project), ["By hand.", "Third."]);
});

Deno.test("a correction overrules a trace, is never masked, and outdates the last job", async () => {
  const rows = [
    { messages: [user("Who are you"), says("A cat."), user("Bye"), says("Goodbye.")] },
    { messages: [user("Who are you?"), says("No tools here.")], tools: [] },
  ];
  const { project } = await smallProject("", { rows, mask_names: 1, withhold_tools: 1 });
  const before = await inputsDigest(project);
  await using server = await served(() => "A", { project });
  await save(server, user("Who are you?"), says("A model."));
  await save(server, user("Hi"), calling("calendar", {}));
  assert.deepEqual(
    taught((await loadData(project)).train).sort(),
    ["A model.", "Goodbye.", "No tools here.", "calendar"],
  );
  assert.notEqual(await inputsDigest(project), before);
  for (const { id } of await listed(server)) await remove(server, id);
  assert.equal(await inputsDigest(project), before);
});
