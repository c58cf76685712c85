import assert from "node:assert/strict";
import { jsonLines } from "../../lib/base/files.ts";
import { maskNames } from "../../lib/data/mask.ts";
import { loadData } from "../../lib/mod.ts";
import { SEARCH_SPEC } from "../../lib/tools/project.ts";
import { traceFaults } from "../../lib/traces/check.ts";
import { calls, newProject, result, says, starterLines, tempFile, user } from "../helpers.ts";

const load = async (data) => await loadData((await newProject({ data })).project);
const ids = (traces) => traces.map(({ id }) => id);
const file = (rows) => tempFile(jsonLines(rows));
const chat = (id, question) => ({ id, messages: [user(question), says("Yes.")] });
const TOOLS = tempFile(starterLines("tools").replace(/^.*"kind":"withheld".*\n/gm, ""));
const READING = tempFile(
  starterLines("reading").replaceAll(/"metadata":/g, `"tools":${JSON.stringify([SEARCH_SPEC])},$&`),
);
const alone = await load({ traces: TOOLS });

Deno.test("another file joins every split and moves no trace", async () => {
  const both = await load({ traces: TOOLS, more_traces: [READING] });
  for (const split of ["train", "validation", "test"]) {
    assert.deepEqual(ids(both[split]).filter((id) => id.startsWith("tools")), ids(alone[split]));
    assert.ok(both[split].length > alone[split].length);
  }
});

Deno.test("a later file does not train on a held-out question", async () => {
  const [{ messages }] = alone.test;
  const both = await load({ traces: TOOLS, more_traces: [file([chat("a", messages[0].content)])] });
  assert.deepEqual([both.train, both.test], [alone.train, alone.test]);
});

Deno.test("an id in two files, or a file named twice, is refused", async () => {
  const [first, second] = [file([chat("a", "One?")]), file([chat("a", "Two?")])];
  await assert.rejects(
    load({ traces: first, more_traces: [second] }),
    /rows.jsonl and .*rows.jsonl both have a trace with the id "a"/,
  );
  await assert.rejects(load({ traces: first, more_traces: [first] }), /read twice/);
});

Deno.test("masking changes its share of the training split, and every call stays valid", async () => {
  const masked = await load({ traces: TOOLS, mask_names: 0.5 });
  assert.deepEqual([masked.validation, masked.test], [alone.validation, alone.test]);
  const changed = masked.train.filter((trace, at) =>
    JSON.stringify(trace) !== JSON.stringify(alone.train[at])
  );
  assert.ok(Math.abs(changed.length / alone.train.length - 0.5) < 0.06);
  assert.deepEqual(masked.train.flatMap(traceFaults), []);
  assert.deepEqual(maskNames(alone.train.toReversed(), 0.5, 1).toReversed(), masked.train);
  assert.notDeepEqual(maskNames(alone.train, 0.5, 2), masked.train);
  const order = ({ tools }) => tools.map((tool) => tool.function.description).join();
  assert.ok(masked.train.some((trace, at) => order(trace) !== order(alone.train[at])));
});

function maskedWeather({ description = "Weather.", reply = "Wet in that city.", extra = {} }) {
  const text = { type: "string", description: "A place" };
  const properties = { city: text, zip_code: text, day: { type: "string" } };
  const parameters = { type: "object", properties, required: ["city"], ...extra };
  const [{ tools, messages }] = maskNames(
    [{
      id: "t",
      metadata: {},
      tools: [{ type: "function", function: { name: "get_sky", description, parameters } }],
      messages: [
        user("Rain?"),
        calls("get_sky", { city: "Oslo", zip_code: "0150", day: "Monday" }),
        { ...result("wet"), name: "get_sky" },
        says(reply),
      ],
    }],
    1,
    1,
  );
  const [tool, call] = [tools[0].function, messages[1].tool_calls[0].function];
  const keys = Object.keys(tool.parameters.properties);
  assert.deepEqual([call.name, messages[2].name], [tool.name, tool.name]);
  assert.deepEqual([Object.keys(call.arguments), tool.parameters.required], [keys, [keys[0]]]);
  assert.deepEqual(Object.values(call.arguments), ["Oslo", "0150", "Monday"]);
  return [tool.name, ...keys].filter((name) =>
    ["get_sky", ...Object.keys(properties)].includes(name)
  );
}

Deno.test("a name stays if it has no description, or if text or the schema refers to it", () => {
  assert.deepEqual(maskedWeather({}), ["day"]);
  assert.deepEqual(maskedWeather({ description: "" }), ["get_sky", "day"]);
  assert.deepEqual(maskedWeather({ reply: "I used get_sky." }), ["get_sky", "day"]);
  assert.deepEqual(maskedWeather({ reply: "By zip_code and `city`." }), [
    "city",
    "zip_code",
    "day",
  ]);
  const extra = { anyOf: [{ required: ["zip_code"] }] };
  assert.deepEqual(maskedWeather({ extra }), ["city", "zip_code", "day"]);
});

Deno.test("a twin asks a call's question again, with as many tools and none that it called", async () => {
  const twinned = await load({ traces: TOOLS, withhold_tools: 0.5 });
  assert.deepEqual([twinned.validation, twinned.test], [alone.validation, alone.test]);
  assert.deepEqual(twinned.train.slice(0, alone.train.length), alone.train);
  const twins = twinned.train.slice(alone.train.length);
  const calling = alone.train.filter(({ messages }) => messages[1].tool_calls);
  assert.ok(Math.abs(twins.length / calling.length - 0.5) < 0.06);
  assert.deepEqual(twins.flatMap(traceFaults), []);
  for (const { id, messages: [question, reply], tools } of twins) {
    const source = calling.find((trace) => `${trace.id}/withheld` === id);
    const called = source.messages[1].tool_calls.map((call) => call.function.name);
    assert.deepEqual([question, reply.tool_calls], [source.messages[0], undefined]);
    assert.ok(tools.length && tools.length <= source.tools.length);
    assert.ok(tools.every((tool) => !called.includes(tool.function.name)), id);
  }
});

Deno.test("a topic with no other tool gets no twin", async () => {
  const traces = READING;
  assert.deepEqual(await load({ traces, withhold_tools: 1 }), await load({ traces }));
});
