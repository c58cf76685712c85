import { Command } from "commander";
import assert from "node:assert/strict";
import { join } from "node:path";
import { addConvert } from "../../lib/cli/convert.ts";
import { convertTraces } from "../../lib/traces/convert.ts";
import { importTraces } from "../../lib/traces/import.ts";
import * as h from "../helpers.ts";

const rowsIn = (path) => Deno.readTextFileSync(path).trim().split("\n").map((l) => JSON.parse(l));
const newPath = () => join(h.tempDir(), "out.jsonl");

/** Runs the command, and returns what it printed as JSON. */
async function convert(...args) {
  const tt = new Command().exitOverride();
  addConvert(tt);
  const { log } = console;
  let printed;
  console.log = (text) => printed = text;
  try {
    await tt.parseAsync(["convert", "--json", ...args], { from: "user" });
  } finally {
    console.log = log;
  }
  return JSON.parse(printed);
}

h.testWithSharedData("tool-trainer's critiques are no answers, and are put back", async () => {
  const source = h.sharedPath("tool_trainer/outputs/traces.jsonl");
  const { traces } = await importTraces(source);
  assert.doesNotMatch(JSON.stringify(traces.map((trace) => trace.messages)), /Critique/);
  assert.deepEqual(traces[2].metadata, { critiques: ["No result names the current chair."] });

  const [between, output] = [newPath(), newPath()];
  const { notes } = await convert(source, "--output", output, "--to", "tool-trainer");
  assert.deepEqual([rowsIn(output), notes], [rowsIn(source), []]);
  await convert(source, "--output", between, "--to", "openai");
  await convert(between, "--output", output, "--to", "tool-trainer");
  assert.deepEqual(rowsIn(output), rowsIn(source));
});

Deno.test("openai gets linked calls, with object arguments unless it is for the API", async () => {
  const source = h.tempFile([{ id: "a", messages: h.SEARCH_TURNS, labels: { search_used: true } }]);
  const output = newPath();
  await convert(source, "--output", output, "--to", "openai");
  const [{ messages: [, { tool_calls: [call] }, result], ...row }] = rowsIn(output);
  assert.deepEqual([call.function.arguments, result.tool_call_id], [{ query: "q" }, call.id]);
  assert.deepEqual(Object.keys(row), ["id", "tools", "metadata"]);

  await convert(source, "--output", output, "--to", "openai", "--for-api");
  const [sent] = rowsIn(output);
  assert.deepEqual(Object.keys(sent), ["messages", "tools"]);
  assert.equal(sent.messages[1].tool_calls[0].function.arguments, '{"query":"q"}');
});

Deno.test("what tool-trainer can't hold is reported", async () => {
  const source = h.tempFile([
    { messages: [{ role: "system", content: "S" }, ...h.SEARCH_TURNS] },
    { messages: h.SEARCH_TURNS.with(1, h.calls("calculator", { expression: "1" })) },
    { messages: [...h.SEARCH_TURNS, h.user("U"), h.says("A")] },
    { messages: h.SEARCH_TURNS.slice(0, 2) },
    { text: "plain" },
  ]);
  const summary = await convert(source, "--output", newPath(), "--to", "tool-trainer");
  assert.deepEqual([summary.rows, summary.written], [5, 1]);
  assert.match(
    JSON.stringify([summary.rejected, summary.notes]),
    /line 2.*calculator.*line 3.*several user.*line 4.*ends in a call.*line 5.*plain text.*system turn.*search_reason/,
  );
});

Deno.test("neither the input nor an earlier output is lost", async () => {
  const source = h.tempFile([{ text: "plain" }]);
  const link = newPath();
  Deno.symlinkSync(source, link);
  const refused = (output) => h.refusal(() => convertTraces(source, { output, to: "openai" }));
  assert.match(await refused(source), /is read by this step/);
  assert.match(await refused(link), /is read by this step/);
  assert.match(await refused(h.tempDir()), /is a folder/);
  const earlier = newPath();
  const chat = h.tempFile([{ messages: [h.user("U"), h.says("A")] }]);
  await convertTraces(chat, { output: earlier, to: "openai" });
  const before = Deno.readTextFileSync(earlier);
  assert.match(await refused(earlier), /As openai.*plain text/s);
  assert.equal(Deno.readTextFileSync(earlier), before);
});

Deno.test("an argument that TRL's loader would round is written whole, and named", async () => {
  const messages = [h.user("U"), h.calls("f", { short: 0.25, long: 1 / 3 })];
  const source = h.tempFile([{ messages, tools: [{ function: { name: "f" } }] }]);
  const output = newPath();
  const { notes } = await convert(source, "--output", output, "--to", "openai");
  assert.deepEqual(notes.flatMap((note) => note.places), [`line 1 (${1 / 3})`]);
  assert.equal(rowsIn(output)[0].messages[1].tool_calls[0].function.arguments.long, 1 / 3);
});
