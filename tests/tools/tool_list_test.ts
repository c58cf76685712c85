import assert from "node:assert/strict";
import { loadData, openChat, openTools } from "../../lib/mod.ts";
import { promptWithin } from "../../lib/models/local/prompt_limit.ts";
import { parseReply } from "../../lib/tokenize/call_format.ts";
import { openTokenizer } from "../../lib/tokenize/files.ts";
import { readOwnTools } from "../../lib/tools/own_tools.ts";
import { readToolList } from "../../lib/tools/tool_list.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { exam } from "../eval/exam.ts";
import { newProject, refusal, tempFile, user } from "../helpers.ts";
import { scriptedModel } from "../scripted_model.ts";
import { served } from "../serve/served.ts";

const parameters = {
  type: "object",
  properties: { city: { type: "string" }, nights: { type: "integer" } },
  required: ["city"],
};
const book = { name: "book", description: "Book a room." };
const SPEC = { type: "function", function: { ...book, parameters } };
const MCP = { tools: [{ ...book, title: "Book", inputSchema: parameters }] };
const listFile = (list) => tempFile(JSON.stringify(list), "tools.json");
const written = (args) =>
  `<tool_call>${JSON.stringify({ name: "book", arguments: args })}</tool_call>`;
const projectWith = async (tool, more) =>
  (await newProject({ tool: { list: listFile(MCP), ...tool }, ...more }, { skills: null })).project;

Deno.test("MCP's and OpenAI's lists give the same tool", async () => {
  const inputSchema = { $schema: "http://json-schema.org/draft-07/schema#", ...parameters };
  const lists = [
    MCP,
    { jsonrpc: "2.0", id: 1, result: { tools: [{ ...book, inputSchema }] } },
    [SPEC],
    { tools: [{ type: "function", ...book, parameters, strict: true }] },
  ];
  for (const list of lists) {
    assert.deepEqual((await readToolList(listFile(list))).map(({ spec }) => spec), [SPEC]);
  }
});

Deno.test("a list that can't be used whole is refused", async () => {
  const cases = [
    [{ name: "book" }, /lists no tools/],
    [{ ...MCP, nextCursor: "2" }, /one page of a longer list/],
    [[SPEC, SPEC], /2 tools are called book/],
    [[SPEC, { type: "web_search" }], /tool 2: .*"web_search" has no schema/],
    [[{ name: "book a room" }], /tool 1: .*use 1 to 64 letters/],
    [[{ name: "a", parameters: { $ref: "#/gone" } }], /tool 1: .*not usable JSON Schema/],
  ];
  for (const [list, fault] of cases) {
    assert.match(await refusal(() => readToolList(listFile(list))), fault);
  }
  assert.match(await refusal(() => readToolList(tempFile("{", "t.json"))), /not usable JSON/);
  const list = listFile([{ name: "calendar" }]);
  const project = await projectWith({ list, built_in: ["calendar"] });
  assert.match(
    await refusal(() => openTools(project)),
    /json and tool.built_in both have calendar/,
  );
});

Deno.test("a list and a sheet are a project's whole data, with no built-in tool", async () => {
  const rows = ["Oslo", "Lima", "Pune"].map((city) => `A room in ${city},book,${city}`);
  const traces = tempFile(["prompt,tool,city", ...rows].join("\n"), "train.csv");
  const data = { traces, validation_share: 0, test_share: 0 };
  const { train } = await loadData(await projectWith({}, { data }));
  assert.deepEqual(train.slice(0, 3).map(({ tools }) => tools), Array(3).fill([SPEC]));
});

Deno.test("200 tools are refused with the cure, and the cure works", async () => {
  const many = Array.from({ length: 199 }, (_, n) => ({ ...book, name: `book_${n}`, parameters }));
  const list = listFile([SPEC, ...many]);
  const rows = ["Oslo", "Lima", "Pune"].map((city) => `A room in ${city},book,${city}`);
  const traces = tempFile(["prompt,tool,city", ...rows].join("\n"), "train.csv");
  const more = { data: { traces, validation_share: 0, test_share: 0 } };
  const project = await projectWith({ list }, more);
  const message = await refusal(() => prepare(project));
  assert.match(message, /^The 200 tools take .*max_seq_length.*tool\.only/);

  const specs = (await openTools(project)).map(({ spec }) => spec);
  const tokenizer = await openTokenizer(project);
  const limit = { tokens: project.config.training.max_seq_length, isSetting: true };
  const prompt = (text, tools) => promptWithin(tokenizer, [user(text)], tools, limit);
  assert.equal(await refusal(() => prompt("Oslo", specs)), message);
  assert.match(await refusal(() => prompt("Oslo ".repeat(9000), [SPEC])), /^The conversation/);
  assert.ok(prompt("Oslo", specs.slice(0, Number(message.match(/About (\d+)/)[1]))));

  const fewer = await prepare(await projectWith({ list, only: ["book"] }, more));
  assert.deepEqual(fewer.traces.find(({ tools }) => tools.length).tools, [SPEC]);
  const mistyped = await projectWith({ only: ["boook"] });
  assert.match(await refusal(() => openTools(mistyped)), /tool.only names boook.*from: book\./);
});

Deno.test("chat ends at the call, and the next message starts afresh", async () => {
  const replies = [{ city: "Oslo" }, { city: 1 }].map(written)
    .map((text) => ({ ...parseReply(text), text }));
  const model = scriptedModel(replies);
  const chat = await openChat(await projectWith(), { model });
  const { calls, problem, messages } = await chat.say("Oslo");
  assert.deepEqual(calls.map((call) => call.function.arguments), [{ city: "Oslo" }]);
  assert.deepEqual([problem, messages.length], [undefined, 1]);
  assert.match(chat.view().text, /book.*Oslo/);
  assert.match((await chat.say("Lima")).problem, /not valid.*city: expected string/);
  assert.deepEqual(model.asked[1].messages, [user("Lima")]);
});

Deno.test("the server hands the call to its client", async () => {
  await using server = await served(() => written({ city: "Oslo" }), {
    project: await projectWith(),
  });
  const [{ finish_reason, message }] = (await server.ask("Oslo")).choices;
  assert.deepEqual([finish_reason, message.tool_calls[0].function.name], ["tool_calls", "book"]);
});

Deno.test("evaluation ends at the call, and scores all of it", async () => {
  let asked = 0;
  const model =
    () => (asked++, { calls: [{ name: "book", arguments: { city: "Oslo", nights: 2 } }] });
  await using at = exam({ model, settings: { tool: { list: listFile(MCP) } } });
  const sheet = "prompt,tool,city,nights\nTwo in Oslo,book,Oslo,2\nThree,book,Oslo,3\nHi,,,";
  const benchmark = `local:${tempFile(sheet, "test.csv")}`;
  const { rows } = await at.evaluate({ benchmark, judge: undefined });
  const verdicts = rows["openai:keen"].map(({ verdict }) => verdict);
  assert.deepEqual([verdicts, asked], [["done", "wrong_arguments", "wrong_decision"], 3]);
});

Deno.test("a module's JSON Schema checks its arguments and fills in their defaults", async () => {
  const schema = {
    type: "object",
    properties: { n: { type: "integer", default: 2, not: { const: 0 } } },
  };
  const module = `export default { name: "half", description: "Halve.", run: ({ n }) => n / 2,
    parameters: ${JSON.stringify(schema)} };`;
  const [tool] = await readOwnTools(tempFile(module, "tools.ts"));
  assert.equal(await tool.run({}), "1");
  await assert.rejects(tool.run({ n: 0 }), /n: the schema rules out 0/);
});
