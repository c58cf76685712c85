import assert from "node:assert/strict";
import { parseConfig } from "../../lib/config/parse.ts";
import { Project } from "../../lib/config/project.ts";
import { readOwnTools } from "../../lib/tools/own_tools.ts";
import { openTools, unattendedToolSet } from "../../lib/tools/project.ts";
import { nameOf } from "../../lib/tools/tool.ts";
import { refusal, tempDir, tempFile } from "../helpers.ts";

const moduleOf = (code) =>
  tempFile(`import { jsonSchema, tool } from "ai"; import { z } from "zod"; ${code}`, "tools.ts");
const module = moduleOf(`
  const city = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
  export const weatherTool = tool({
    description: "Tell the weather.",
    inputSchema: z.object({ city: z.string().trim(), unit: z.enum(["C", "F"]).default("C") }),
    execute: async (input, { toolCallId }) => ({ ...input, id: typeof toolCallId }),
  });
  export const book = tool({ description: "Book a room.", inputSchema: jsonSchema(city) });
  export const tools = {
    weather: weatherTool,
    pay: tool({ inputSchema: z.object({}), needsApproval: true, execute: () => "Paid." }),
    scan: tool({
      inputSchema: jsonSchema(city),
      async *execute({ city }) { yield { status: "Scanning" }; yield { status: city + " is dry" }; },
      toModelOutput: ({ output }) => ({ type: "text", value: output.status }),
    }),
  };
  export default tools;
  export const ours = { name: "ours", description: "Ours.", parameters: {}, run: () => 1 };
  export const db = { execute() {} };`);
const projectWith = (tool) =>
  new Project(parseConfig(JSON.stringify({ tool: { module, ...tool } })).config, tempDir());
const running = (tools) => tools.filter((tool) => !tool.hasNoFunction).map(nameOf);

Deno.test("the AI SDK's tools are read by name and from a record, and run", async () => {
  const tools = await openTools(projectWith({}));
  assert.deepEqual(tools.map(nameOf), ["ours", "weather", "pay", "scan", "book"]);
  assert.deepEqual(running(tools), ["ours", "weather", "scan"]);
  const [, weather, , scan, book] = tools;
  assert.deepEqual(weather.spec.function.parameters.properties.unit.enum, ["C", "F"]);
  assert.deepEqual(book.spec.function.parameters.required, ["city"]);
  assert.equal(await weather.run({ city: " Oslo" }), '{"city":"Oslo","unit":"C","id":"string"}');
  await assert.rejects(weather.run({ city: 1 }), /expected string/);
  assert.equal(await scan.run({ city: "Lima" }), "Lima is dry");
});

Deno.test("a run over many rows calls them only if they are listed as safe", async () => {
  const runningWith = async (tool) => running((await unattendedToolSet(projectWith(tool))).ready);
  assert.deepEqual(await runningWith({}), ["ours"]);
  assert.deepEqual(await runningWith({ safe_to_run: ["weather", "pay"] }), ["weather"]);
  assert.deepEqual(await runningWith({ safe_to_run: [] }), []);
  assert.match(await refusal(() => runningWith({ safe_to_run: ["wether"] })), /wether.*weather/);
});

Deno.test("one that can't be used is refused by name", async () => {
  const cases = [
    ["export default tool({ inputSchema: z.object({}) })", /needs a name/],
    ["export const a = tool({ inputSchema: { properties: {} } })", /tool a: .*jsonSchema\(\)/],
    ["export const a = tool({ inputSchema: z.object({ on: z.date() }) })", /tool a: Date/],
    ["export const a = tool({ inputSchema: z.string() })", /tool a: .*not an object/],
    ["export const tools = { 'a b': tool({ inputSchema: z.object({}) }) }", /tool a b: .*64/],
  ];
  for (const [code, fault] of cases) {
    assert.match(await refusal(() => readOwnTools(moduleOf(code))), fault);
  }
});
