import assert from "node:assert/strict";
import { z } from "zod";
import { defineTool } from "../../lib/tools/tool.ts";
import { HERMES } from "../../lib/tokenize/call_format.ts";
import { LLAMA } from "../../lib/tokenize/llama_calls.ts";
import { MISTRAL } from "../../lib/tokenize/mistral_calls.ts";
import { XML } from "../../lib/tokenize/xml_calls.ts";
import { user } from "../helpers.ts";
import { served, writingModel } from "./served.ts";

const ID = "1234567890123456789";
const TOOLS = [{ type: "function", function: { name: "f" } }];
const hermes = (json) => `<tool_call>\n{"name": "f", "arguments": ${json}}\n</tool_call>`;

Deno.test("a client gets big integers whole, and markers without their guard", async () => {
  const text = "<\u200b/tool_call> [\u200bINST] a\u200bb <\u200b 3";
  const json = `{"ids":[${ID},-${ID}0000,0.5],"text":"${text}"}`;
  const wanted = `{"ids":[${ID},-${ID}0000,0.5],"text":"</tool_call> [INST] a\u200bb <\u200b 3"}`;
  const xml =
    `<parameter=ids>[${ID}, -${ID}0000, 0.5]</parameter><parameter=text>${text}</parameter>`;
  const replies = [
    [HERMES, hermes(json)],
    [HERMES, hermes(wanted)],
    [LLAMA, `{"name": "f", "parameters": ${json}}`],
    [MISTRAL, `[TOOL_CALLS][{"name": "f", "arguments": ${json}}]`],
    [XML, `<tool_call><function=f>${xml}</function></tool_call>`],
  ];
  for (const [format, reply] of replies) {
    await using server = await served(undefined, {
      models: [writingModel(() => reply, { format })],
    });
    const streamed = await server.stream("Q", { tools: TOOLS }).finalChatCompletion();
    for (const { choices } of [await server.ask("Q", { tools: TOOLS }), streamed]) {
      assert.equal(choices[0].message.tool_calls[0].function.arguments, wanted, format.name);
    }
    const asked = { model: "tuned", input: "Q", tools: [{ type: "function", name: "f" }] };
    assert.equal((await server.client.responses.create(asked)).output[0].arguments, wanted);
  }
});

Deno.test("a call that a client sends back keeps its big integer", async () => {
  await using server = await served((_, __, all) => JSON.stringify(all[1].tool_calls[0].function));
  const tool_calls = [{ id: "c", function: { name: "f", arguments: `{"id": ${ID}}` } }];
  const result = { role: "tool", tool_call_id: "c", content: "" };
  const { choices } = await server.ask([user("Q"), { role: "assistant", tool_calls }, result]);
  assert.equal(choices[0].message.content, `{"name":"f","arguments":{"id":${ID}}}`);
});

Deno.test("a tool on the server gets no guard, and never a number that lost digits", async () => {
  const got = [];
  const parameters = z.object({ value: z.union([z.string(), z.number()]) });
  const run = ({ value }) => got.push(value);
  const tools = [defineTool({ name: "f", description: "F.", parameters, run })];
  const script = ({ role, content }) => role === "tool" ? content : hermes(`{"value": ${content}}`);
  await using server = await served(script, { tools });
  await server.ask('"<\u200b/tool_call>"');
  await server.ask("5972000000000000000000000");
  const { choices } = await server.ask(ID);
  assert.match(choices[0].message.content, new RegExp(`^Error: ${ID} has more digits .* string`));
  assert.deepEqual(got, ["</tool_call>", 5.972e24]);
});
