import assert from "node:assert/strict";
import { importTraces } from "../../lib/traces/import.ts";
import { callsOf } from "../../lib/traces/trace.ts";
import { tempFile } from "../helpers.ts";

const ID = "1234567890123456789";
const json = JSON.stringify;
const TOOLS = `"tools": [{"function": {"name": "f", "parameters": {"type": "object",
  "properties": {"id": {"type": "integer"}, "n": {"type": "number", "maximum": ${ID}}}}}}]`;

async function read(turns) {
  const imported = await importTraces(tempFile(`{${TOOLS}, ${turns}}`, "rows.jsonl"));
  assert.deepEqual(imported.rejected, []);
  return imported.traces[0];
}

const shareGpt = (...turns) =>
  `"conversations": [{"from": "human", "value": "Q"}, ${turns.join(", ")}]`;
const says = (value) => json({ from: "gpt", value });
const tagged = (args) => `<tool_call>\n{"name": "f", "arguments": ${args}}\n</tool_call>`;

Deno.test("big integers in arguments and results are read whole", async () => {
  const args = `{"id":${ID}}`;
  const own = (written, result) =>
    `"messages": [{"role": "user", "content": "Q"},
    {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": ${written}}}]},
    {"role": "tool", "content": ${result}}, {"role": "assistant", "content": "A"}]`;
  for (const result of [`{"ids":[${ID}]}`, ID]) {
    const foreign = shareGpt(says(tagged(args)), `{"from": "tool", "value": ${result}}`, says("A"));
    for (const turns of [own(args, result), own(json(args), result), foreign]) {
      const { messages, tools } = await read(turns);
      assert.equal(json(callsOf(messages[1])[0].function.arguments), args);
      assert.equal(messages[2].content, result, turns);
      assert.equal(tools[0].function.parameters.properties.n.maximum, Number(ID));
    }
  }
});

Deno.test("a tag inside an argument does not end the call", async () => {
  const text = 'Put <tool_call>{"a": 1}</tool_call> before \\<tool_response>.';
  const { messages } = await read(shareGpt(says(`So.${tagged(json({ text })).repeat(2)}`)));
  assert.equal(messages[1].content, "So.");
  assert.deepEqual(callsOf(messages[1]).map((call) => call.function.arguments.text), [text, text]);
});
