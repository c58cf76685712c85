import assert from "node:assert/strict";
import { openTokenizer } from "../../lib/tokenize/files.ts";
import { openHosted } from "../../lib/models/hosted/hosted.ts";
import { newProject, withEnv } from "../helpers.ts";
import { runClients } from "./run_clients.ts";
import { wanting } from "../models/wanting.ts";
import { call, served, WEATHER } from "./served.ts";

const { project } = await newProject();
const tokenizer = await openTokenizer(project);
const serving = (wanted, options) =>
  served(undefined, { project, models: [wanting(tokenizer, wanted)], ...options });

const TRIP = { days: 2, city: "Oslo" };
const WANTED = {
  "Enjoy it!": 1000,
  '{"days": 2}': 100,
  '{"days": 2, "city": "Oslo"} Enjoy!': 10,
  '{"days": 2, "city": "Oslo"}': 1,
};
const format = (more) => {
  const properties = { city: { type: "string" }, days: { type: "integer", ...more } };
  const schema = { type: "object", properties, required: ["city", "days"] };
  return { response_format: { type: "json_schema", json_schema: { name: "trip", schema } } };
};

Deno.test("the AI SDK, the Agents SDK and LangChain each get structured output", async () => {
  await using server = await serving(WANTED);
  const { code, stdout, stderr } = await runClients("structured.ts", server);
  assert.equal(code, 0, stderr);
  assert.deepEqual(JSON.parse(stdout), Array(4).fill(TRIP));
});

Deno.test("the model is shown the schema, and may call a tool before it answers", async () => {
  const sum = `${call("calculator", { expression: "1+1" })} Wait.`;
  await using server = await serving((prompt) => {
    assert.match(prompt, /fits this schema: .*"days"/);
    return prompt.includes("1+1") ? WANTED : { [sum]: 1 };
  });
  const { choices: [{ message }], tooltutor } = await server.ask("Plan", format());
  assert.deepEqual([JSON.parse(message.content), tooltutor.messages.length], [TRIP, 3]);
});

Deno.test("an answer that breaks its schema, or a schema that can't be met, is refused", async () => {
  await using server = await serving(WANTED);
  const any = await server.ask("Q", { response_format: { type: "json_object" } });
  assert.equal(any.choices[0].message.content, '{"days": 2}');
  const cut = await server.ask("Q", { ...format(), max_tokens: 3 });
  assert.equal(cut.choices[0].finish_reason, "length");
  await assert.rejects(server.ask("Q", format({ minimum: 3 })), /400 .*days: must be >= 3/);
  await assert.rejects(server.ask("Q", format({ type: "whole" })), /400 .*not usable JSON Schema/);
  const list = { type: "json_schema", json_schema: { schema: { type: "array" } } };
  await assert.rejects(server.ask("Q", { response_format: list }), /400 .*must be an object's/);
});

Deno.test("a hosted model is refused structured output, before it is asked", async () => {
  await using service = await served(() => "Hello");
  const env = { OPENAI_BASE_URL: `${service.url}/v1`, OPENAI_API_KEY: "none" };
  const models = [await withEnv(env, () => openHosted("openai:tuned"))];
  await using server = await served(undefined, { models });
  await assert.rejects(server.ask("Q", format()), /400 .*needs a local model/);
  assert.equal(service.model.asked.length, 0);
});

Deno.test("a client's tool is called as chat.constrain says", async () => {
  const wanted = { [call("weather", { town: "Oslo" })]: 9, [call("weather", { city: "Oslo" })]: 1 };
  for (const [constrain, key] of [["schema", "city"], ["none", "town"]]) {
    const { project } = await newProject({ chat: { constrain } });
    await using server = await serving(wanted, { project });
    const { choices: [{ message }] } = await server.ask("Q", { tools: [WEATHER] });
    assert.equal(message.tool_calls[0].function.arguments, `{"${key}":"Oslo"}`);
  }
});
