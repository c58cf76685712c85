import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { importTraces } from "../../lib/traces/import.ts";
import { readTraces } from "../../lib/traces/read.ts";
import { callsOf } from "../../lib/traces/trace.ts";
import { refusal, says, sharedPath, tempFile, testWithSharedData, user } from "../helpers.ts";

const json = JSON.stringify;
const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const WEATHER = { name: "weather", description: "Looks outside.", parameters };
const TOOLS = [{ type: "function", function: WEATHER }];
const ask = (city) => ({ name: "weather", arguments: { city } });
const sent = (id, city) => ({ id, function: { name: "weather", arguments: json({ city }) } });
const turns = (...pairs) => pairs.map(([from, value]) => ({ from, value }));

const read = (rows, name) => importTraces(tempFile(rows, name));
const callsIn = (trace) => trace.messages.flatMap(callsOf).map((call) => call.function);
const argumentsIn = ({ traces }) => traces.flatMap(callsIn).map((call) => call.arguments);
const shown = (imported) => imported.view().text;
const outline = ({ messages }) =>
  messages.map((m) => [m.role, m.content, ...callsOf(m).map((call) => call.function)]);

const SYSTEM = "Be brief.";
const TWO_CALLS = [
  ["system", SYSTEM],
  ["user", "U"],
  ["assistant", "", ask("Oslo"), ask("St John's")],
  ["tool", "cold"],
  ["tool", "wet"],
  ["assistant", "A"],
];

const SPELLINGS = {
  "openai, with parts and results out of order": {
    tools: TOOLS,
    messages: [
      { role: "developer", content: SYSTEM },
      user([{ type: "text", text: "U" }]),
      { role: "assistant", content: null, tool_calls: [sent("a", "Oslo"), sent("b", "St John's")] },
      { role: "tool", tool_call_id: "b", content: [{ type: "text", text: "wet" }] },
      { role: "tool", tool_call_id: "a", content: "cold" },
      says("A"),
    ],
  },
  "openai, the Responses API's items": {
    tools: [{ type: "function", ...WEATHER }],
    input: [
      { role: "system", content: SYSTEM },
      user([{ type: "input_text", text: "U" }]),
      { type: "reasoning", summary: [] },
      { type: "function_call", call_id: "a", ...sent("a", "Oslo").function },
      { type: "function_call", call_id: "b", ...sent("b", "St John's").function },
      { type: "function_call_output", call_id: "a", output: "cold" },
      { type: "function_call_output", call_id: "b", output: "wet" },
      says([{ type: "output_text", text: "A" }]),
    ],
  },
  "anthropic": {
    system: [{ type: "text", text: SYSTEM }],
    tools: [{ name: "weather", description: WEATHER.description, input_schema: parameters }],
    messages: [
      user("U"),
      says([
        { type: "thinking", thinking: "Hmm.", signature: "s" },
        { type: "tool_use", id: "a", name: "weather", input: { city: "Oslo" } },
        { type: "tool_use", id: "b", name: "weather", input: { city: "St John's" } },
      ]),
      user([
        { type: "tool_result", tool_use_id: "b", content: [{ type: "text", text: "wet" }] },
        { type: "tool_result", tool_use_id: "a", content: "cold" },
      ]),
      says("A"),
    ],
  },
  "sharegpt, as LLaMA-Factory writes it": {
    system: SYSTEM,
    tools: json([WEATHER]),
    conversations: turns(
      ["human", "U"],
      ["function_call", `<think>Hmm.</think>\n${json([ask("Oslo"), ask("St John's")])}`],
      ["observation", '["cold", "wet"]'],
      ["gpt", "A"],
    ),
  },
  "sharegpt, as ToolACE writes it": {
    system: `${SYSTEM}\nHere is a list of functions in JSON format that you can invoke:\n` +
      `${
        json([{ ...WEATHER, parameters: { ...parameters, type: "dict" }, required: null }])
      }. Use []`,
    conversations: turns(
      ["user", "U"],
      ["assistant", `[weather(city='Oslo'), weather(city="St John's")]`],
      ["tool", '["cold", "wet"]'],
      ["assistant", "A"],
    ),
  },
  "hermes, with Python's literals": {
    conversations: turns(
      [
        "system",
        `${SYSTEM} Tools are in <tools> </tools> tags.\n<tools>\n` +
        `${json(TOOLS).replaceAll('"', "'")}\n</tools>\nWrite:\n<tool_call>\n{...}\n</tool_call>`,
      ],
      ["human", "U"],
      [
        "gpt",
        "<tool_call>\n{'arguments': {'city': 'Oslo',}, 'name': 'weather'}\n</tool_call>\n" +
        `<tool_call>\n{'arguments': {'city': 'St John\\'s'}, 'name': 'weather'}\n</tool_call>\n`,
      ],
      ["tool", "<tool_response>\ncold\n</tool_response>\n<tool_response>\nwet\n</tool_response>"],
      ["gpt", "A"],
    ),
  },
  "hermes, as Qwen's template writes it": {
    messages: [
      {
        role: "system",
        content: `${SYSTEM}\n\n# Tools\n\nSee <tools></tools>:\n<tools>\n${
          json(TOOLS[0])
        }\n</tools>`,
      },
      user("U"),
      says(
        [ask("Oslo"), ask("St John's")].map((c) => `<tool_call>${json(c)}</tool_call>`).join(""),
      ),
      user("<tool_response>cold</tool_response><tool_response>wet</tool_response>"),
      says("A"),
    ],
  },
};

Deno.test("one conversation is the same trace in every format", async () => {
  for (const [name, row] of Object.entries(SPELLINGS)) {
    const { traces: [trace], formats } = await read([row]);
    assert.deepEqual(Object.keys(formats), [name.split(",")[0]], name);
    assert.deepEqual(outline(trace), TWO_CALLS, name);
    assert.deepEqual(trace.tools, TOOLS, name);
  }
});

Deno.test("OpenAI's older functions and Glaive's one text are read", async () => {
  const rows = [{
    functions: [WEATHER],
    messages: [
      { role: "system", content: SYSTEM },
      user("U"),
      { role: "assistant", function_call: sent("", "St John's").function },
      { role: "function", name: "weather", content: "wet" },
      says("A"),
    ],
  }, {
    system: "SYSTEM: Be brief with access to the following functions. Use them if required -\n" +
      json(WEATHER, null, 4),
    chat: `USER: U\n\n\nASSISTANT: <functioncall> {"name": "weather", "arguments": ` +
      `'{"city": "St John's"}'} <|endoftext|>\n\n\nFUNCTION RESPONSE: wet\n\n\nASSISTANT: A <|endoftext|>`,
  }];
  const expected = TWO_CALLS.toSpliced(2, 2, ["assistant", "", ask("St John's")]);
  const { traces } = await read(rows);
  assert.deepEqual(traces.map(outline), [expected, expected]);
  assert.deepEqual(traces.map((trace) => trace.tools), [TOOLS, TOOLS]);
});

Deno.test("xLAM's strings, Python types and odd names become JSON Schema", async () => {
  const call = { name: "Shop: find (v2)", arguments: { type: "hat", size: "7", ids: [1] } };
  const tool = {
    name: call.name,
    parameters: {
      type: { type: "str" },
      size: { type: "int", default: 1 },
      ids: { type: "List[int]" },
      near: { type: "Tuple[float, float], optional" },
      key: { type: "Callable[[str], str], optional" },
    },
  };
  const imported = await read([{ id: 0, query: "U", tools: json([tool]), answers: json([call]) }]);
  const [trace] = imported.traces;
  assert.equal(trace.id, "0");
  assert.deepEqual(callsIn(trace), [{ ...call, name: "Shop_find_v2_" }]);
  assert.deepEqual(trace.tools[0].function.parameters, {
    type: "object",
    properties: {
      type: { type: "string" },
      size: { type: ["integer", "string"], default: 1 },
      ids: { type: "array", items: { type: "integer" } },
      near: { type: "array", items: { type: "number" } },
      key: {},
    },
    required: ["type", "ids"],
  });
  assert.match(
    shown(imported),
    /renamed.*Shop: find \(v2\) to.*Callable.*allows both: line 1 \(size/s,
  );
});

Deno.test("a server's tool becomes a call and a result, and what is lost is named", async () => {
  const imported = await read([{
    tools: [{ type: "web_search_20250305", name: "web_search" }],
    messages: [
      user([{ type: "image", source: { type: "url", url: "u" } }, { type: "text", text: "U" }]),
      says([
        { type: "redacted_thinking", data: "x" },
        { type: "server_tool_use", id: "s", name: "web_search", input: { query: "q" } },
        {
          type: "web_search_tool_result",
          tool_use_id: "s",
          content: [{ type: "web_search_result", title: "T", encrypted_content: "x" }],
        },
        { type: "text", text: "It is " },
        { type: "text", text: "so.", citations: [{}] },
      ]),
    ],
  }]);
  assert.deepEqual(outline(imported.traces[0]), [
    ["user", "[image]\nU"],
    ["assistant", "", { name: "web_search", arguments: { query: "q" } }],
    ["tool", '{"type":"web_search_result","title":"T"}'],
    ["assistant", "It is so."],
  ]);
  assert.match(shown(imported), /\[image\].*Thinking.*Encrypted.*Citations.*from its calls/s);
});

Deno.test("another format's bad rows are left out by name; ours refuse the file", async () => {
  const row = (...replies) => ({ tools: TOOLS, messages: [user("U"), ...replies] });
  const calling = (call) => ({ role: "assistant", tool_calls: [call] });
  const path = tempFile([
    row(calling(sent("a", "Oslo"))),
    row(calling(sent("a", 3))),
    row(calling({ function: { name: "weather", arguments: '{"city":' } })),
    row(calling({ function: { name: "moon", arguments: "{}" } })),
    row(calling(sent("a", "Oslo")), says("no result")),
    row({ ...says("wrong on purpose"), weight: 0 }),
    row({ role: "narrator", content: "x" }),
    { question: "U" },
    row(says("A")),
  ]);
  assert.deepEqual((await readTraces(path)).map(({ id }) => id), ["line-1", "line-9"]);
  assert.match(
    shown(await importTraces(path)),
    /kept 2 of 9.*2: .*wrong arg.*3: .*bad call.*4: .*"moon".*5: .*role tool.*6: .*every reply has the weight 0.*7: .*narrator.*8: .*a question/s,
  );
  const ours = tempFile([row(says("A")), row(calling(ask(3))), { messages: "U" }]);
  assert.match(await refusal(() => readTraces(ours)), /2 faults.*line 2.*line 3/s);
  assert.equal((await importTraces(ours)).traces.length, 1);
  assert.match(await refusal(() => read([{ conversations: [] }])), /line 1: .*no turns/);
});

Deno.test("a value of the wrong kind anywhere in a row is a fault, never a crash", async () => {
  const broken = (value) =>
    [null, 7, "x", [], {}, [[null]]].concat(
      typeof value !== "object" || !value
        ? []
        : Object.keys(value).flatMap((key) =>
          broken(value[key]).map((part) => Object.assign(structuredClone(value), { [key]: part }))
        ),
    );
  const rows = Object.values(SPELLINGS).flatMap(broken);
  const { traces, rejected } = await read(rows);
  assert.equal(traces.length + rejected.length, rows.length);
  assert.ok(rejected.length > 100);
});

Deno.test("pitfall 12: an argument that JavaScript changes is announced by row", async () => {
  const values = ["1.0", "9007199254740993", '{"b":1,"2":2}', '[1.5,"1.0",{"1":0,"b":1e-7}]'];
  const row = (args) =>
    `{"metadata":{"n":2.0},"tools":[{"function":{"name":"f"}}],"messages":[${json(user("U"))},` +
    `{"role":"assistant","tool_calls":[{"name":"f","arguments":${args}}]}]}`;
  for (const spell of [(text) => text, json]) {
    const { notes } = await read(values.map((value) => row(spell(`{"x":${value}}`))).join("\n"));
    assert.deepEqual(notes.flatMap((note) => note.places), [
      "line 1 (1.0 becomes 1)",
      "line 3 (keys that are whole numbers move first)",
    ]);
  }
});

Deno.test("pitfall 8: the null keys that Arrow invents reach no call and no tool", async () => {
  const imported = await importTraces(packagePath("tests/traces/arrow.parquet"));
  assert.deepEqual(argumentsIn(imported).map((args) => json(args)), [
    '{"query":"a"}',
    '{"city":"b","when":1}',
    '{"when":9007199254740993}',
  ]);
  assert.deepEqual(imported.traces[0].tools[0].function.parameters.properties, {
    query: { description: "query" },
  });
  assert.match(shown(imported), /Null arguments/);

  const row = (properties) => ({
    tools: [{ function: { name: "f", parameters: { type: "object", properties } } }],
    messages: [user("U"), {
      role: "assistant",
      tool_calls: [{ name: "f", arguments: { x: null } }],
    }],
  });
  assert.deepEqual(argumentsIn(await read([row({ x: null }), row({})])), [{}, { x: null }]);
});

testWithSharedData("every published sample is kept whole, with every call", async () => {
  const samples = {
    "anthropic_tool_use.jsonl": [32, /"type": "\w*tool_use"/g],
    "hermes_transcripts.jsonl": [1, /\\"name\\": \\"calculator\\"/g],
    "hermes_v1_card_examples.jsonl": [4, /"value": "<tool_call>/g],
    "openai_drone.jsonl": [50, /"arguments"/g],
    "openai_legacy_function_call.jsonl": [30, /"arguments"/g],
    "openai_tools_stock.jsonl": [86, /"arguments"/g],
    "sharegpt_glaive_toolcall.json": [100, /"from": "function_call"/g],
    "xlam_like_sealtools.json": [50, /"tool":/g],
  };
  for (const [name, [rows, call]] of Object.entries(samples)) {
    const path = sharedPath(`formats/${name}`);
    const imported = await importTraces(path);
    assert.equal(imported.traces.length, rows, name);
    assert.equal(
      argumentsIn(imported).length,
      Deno.readTextFileSync(path).match(call).length,
      name,
    );
    if (!name.startsWith("xlam")) continue;
    const answers = JSON.parse(Deno.readTextFileSync(path)).flatMap((row) => row.answers);
    assert.deepEqual(argumentsIn(imported), answers.map((answer) => answer.parameters));
  }
  for (const name of ["dpo_tools_paddleformers", "dpo_trl_text_toolcalls"]) {
    const path = sharedPath(`formats/${name}.jsonl`);
    assert.match(await refusal(() => readTraces(path)), /holds preference data/);
  }
});

Deno.test("keys beside the list of rows, and a turn's unknown keys, are named", async () => {
  const train = [{ messages: [user("U"), { ...says("A"), wieght: 0, loss: true }] }];
  const { notes } = await read(json({ system: "S", train, test: train }), "rows.json");
  assert.deepEqual(notes.map(({ text }) => text), [
    'Only the list of rows is read, and not "system", "test" beside it',
    `A turn's key "wieght" is not read`,
  ]);
});
