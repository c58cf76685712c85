import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { loadData, openProject } from "../../lib/mod.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { newProject, says, tinyModel, user } from "../helpers.ts";
import { served } from "./served.ts";

const FILE = "data/corrections.jsonl";
const calling = (name, args) => ({
  role: "assistant",
  content: null,
  tool_calls: [{ id: "c", function: { name, arguments: JSON.stringify(args) } }],
});
const save = (server, ...messages) =>
  server.post("/tooltutor/corrections", { model: "tuned", messages });

Deno.test("a few corrections are all trained on, however small the job", async () => {
  const training = { base_model: await tinyModel(), max_traces: 4, validation_traces: 2 };
  const { config, project } = await newProject({ training });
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
  assert.deepEqual([again.file, again.in_training], [FILE, false]);

  const listed = await openProject({ config, overrides: { data: { more_traces: [FILE] } } });
  const { data, traces, examples, tokenizer } = await prepare(listed);
  assert.equal(traces.length, 4);
  const learned = saved.flatMap(({ id }) => examples.filter((example) => example.trace === id))
    .map(({ ids, weights }) => tokenizer.decode(ids.slice(-weights.length, -1)));
  const written =
    '<tool_call>\n{"name": "calculator", "arguments": {"expression": "17 * 23"}}\n</tool_call>';
  assert.deepEqual(learned, ["Right.", written, written, "391."]);
  // No other row moves, and the question that is now trained on is no longer a test.
  assert.deepEqual(data.test, before.test.filter(({ id }) => id !== heldOut.id));
  assert.deepEqual(data.validation, before.validation);

  await using later = await served(() => "A", { project: listed });
  assert.equal((await save(later, user("Hi"), says("Hello."))).in_training, true);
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
    [[user("Q"), says("a".repeat(999_800))], /over 1000000 characters/],
  ];
  for (const [messages, expected] of cases) {
    const { status, error } = await save(server, ...messages);
    assert.equal(status, 400);
    assert.match(error.message, expected);
  }
  assert.ok(!existsSync(project.path(FILE)));
});
