import assert from "node:assert/strict";
import { join } from "node:path";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { convertTraces } from "../../lib/traces/convert.ts";
import { importTraces } from "../../lib/traces/import.ts";
import { holdsTraces } from "../../lib/traces/read.ts";
import { callsOf } from "../../lib/traces/trace.ts";
import {
  refusal,
  says,
  sharedPath,
  tempDir,
  tempFile,
  testWithSharedData,
  user,
} from "../helpers.ts";

/** Marks whole numbers over 2^53 with their digits, which `JSON.parse` would round. */
const parseExact = (text) =>
  JSON.parse(
    text,
    (_, value, { source }) =>
      Number.isInteger(value) && !Number.isSafeInteger(value) ? { digits: source } : value,
  );

testWithSharedData("each app's log converts to its expected result", async () => {
  const folder = sharedPath("../cases/imports");
  const cases = parseExact(Deno.readTextFileSync(join(folder, "expected.json")));
  for (const [name, { rows, calls, unlearned, absent = [], raw = [] }] of Object.entries(cases)) {
    const output = join(tempDir(), "out.jsonl");
    await convertTraces(join(folder, name), { output, to: "openai", tools: builtInSpecs() });
    const lines = Deno.readTextFileSync(output).trim().split("\n");
    const replies = lines.flatMap((line) => parseExact(line).messages)
      .filter(({ role }) => role === "assistant");
    const texts = (turns) => turns.map(({ content }) => content);
    const made = replies.flatMap(callsOf).map(({ function: call }) => [call.name, call.arguments]);
    assert.deepEqual([lines.length, made], [rows, calls], name);
    if (unlearned) assert.deepEqual(texts(replies.filter((m) => m.weight === 0)), unlearned, name);
    for (const text of absent) assert.ok(!texts(replies).join().includes(text), `${name}: ${text}`);
    const written = lines.map((line) => line.slice(0, line.lastIndexOf('"metadata":'))).join();
    for (const text of raw) assert.ok(written.includes(text), `${name}: ${text}`);
  }
});

const json = JSON.stringify;
const parameters = { type: "object", properties: { city: { type: "string" } } };
const SKY = { name: "sky", description: "Looks outside.", parameters };
const tools = [{ type: "function", function: SKY }];
const [OSLO, BERN] = [{ city: "Oslo" }, { city: "Bern" }];
const system = { role: "system", content: "S" };
const text = (text) => ({ type: "text", text });
const sent = (id, args) => ({ id, function: { name: "sky", arguments: json(args) } });
const tagged = (args) => `<tool_call>${json({ name: "sky", arguments: args })}</tool_call>`;
const read = (rows) => importTraces(tempFile(rows));
const outline = ({ messages }) =>
  messages.map((m) => [m.content, ...callsOf(m).map((call) => call.function.arguments)]);

const HISTORY = [
  system,
  user("U"),
  { role: "assistant", tool_calls: [sent("a", OSLO), sent("b", BERN)] },
  { role: "tool", tool_call_id: "a", content: "cold" },
  { role: "tool", tool_call_id: "b", content: '{"mm":3}' },
];
const invocations = [
  { state: "result", step: 0, toolCallId: "a", toolName: "sky", args: OSLO, result: "cold" },
  { state: "result", step: 0, toolCallId: "b", toolName: "sky", args: BERN, result: { mm: 3 } },
];
const lc = (name, kwargs) => ({ lc: 1, type: "constructor", id: ["messages", name], kwargs });
const otlp = (key, value) => ({ key: `gen_ai.${key}`, value: { stringValue: json(value) } });
const said = (content) => [{ type: "text", content }];

const LOGS = {
  "ai-sdk, UI parts": {
    tools: { sky: { description: SKY.description, inputSchema: { jsonSchema: parameters } } },
    messages: [system, { role: "user", parts: [text("U")] }, {
      role: "assistant",
      parts: [
        { type: "step-start" },
        { type: "reasoning", text: "Hmm." },
        {
          type: "tool-sky",
          toolCallId: "a",
          state: "output-error",
          input: OSLO,
          errorText: "cold",
        },
        {
          type: "dynamic-tool",
          toolName: "sky",
          toolCallId: "b",
          state: "output-available",
          input: BERN,
          output: { mm: 3 },
        },
        { type: "step-start" },
        { type: "source-url", url: "u" },
        { type: "data-progress", data: 1 },
        text("A"),
      ],
    }],
  },
  "ai-sdk, version 4 with everything twice": {
    tools,
    messages: [system, user("U"), {
      ...says("A"),
      toolInvocations: invocations,
      parts: [
        ...invocations.map((toolInvocation) => ({ type: "tool-invocation", toolInvocation })),
        text("A"),
      ],
    }],
  },
  "ai-sdk, model messages": {
    tools,
    system: "S",
    messages: [
      user("U"),
      says([
        { type: "tool-call", toolCallId: "a", toolName: "sky", input: OSLO },
        { type: "tool-call", toolCallId: "b", toolName: "sky", input: BERN },
      ]),
      {
        role: "tool",
        content: [
          { type: "tool-result", toolCallId: "b", output: { type: "json", value: { mm: 3 } } },
          {
            type: "tool-result",
            toolCallId: "a",
            output: { type: "content", value: [text("cold")] },
          },
        ],
      },
      says("A"),
    ],
  },
  "langchain, serialised both ways with each call three times": {
    tools,
    messages: [
      lc("SystemMessage", { content: "S" }),
      { type: "human", data: { content: "U" } },
      lc("AIMessageChunk", {
        content: [{ type: "tool_use", id: "a", name: "sky", input: {} }],
        tool_calls: [{ id: "a", name: "sky", args: OSLO }, { id: "b", name: "sky", args: BERN }],
        additional_kwargs: { tool_calls: HISTORY[2].tool_calls },
        invalid_tool_calls: [],
      }),
      lc("ToolMessage", HISTORY[3]),
      { type: "tool", data: { tool_call_id: "b", content: '{"mm":3}' } },
      { type: "ai", content: "A" },
    ],
  },
  "gemini, a batch's line from Python": {
    request: {
      config: {
        system_instruction: "S",
        tools: [{
          function_declarations: [{ ...SKY, parameters: null, parameters_json_schema: parameters }],
        }, { google_search: {} }],
      },
      contents: [
        { parts: [{ text: "U", function_call: null }] },
        {
          role: "model",
          parts: [
            { text: "Hmm.", thought: true },
            ...[OSLO, BERN].map((args) => ({ text: null, function_call: { name: "sky", args } })),
          ],
        },
        {
          role: "function",
          parts: ["cold", { mm: 3 }].map((response) => ({
            function_response: { name: "sky", response },
          })),
        },
      ],
    },
    response: {
      candidates: [{ content: { role: "model", parts: [{ text: "A" }] }, finishReason: "STOP" }],
    },
  },
  "log, of Bedrock's invocations": {
    input: {
      inputBodyJson: {
        system: [{ text: "S" }, { cachePoint: { type: "default" } }],
        toolConfig: {
          tools: [{
            toolSpec: {
              name: "sky",
              description: SKY.description,
              inputSchema: { json: parameters },
            },
          }],
        },
        messages: [
          user([{ text: "U" }]),
          says([
            { reasoningContent: { reasoningText: { text: "Hmm." } } },
            { toolUse: { toolUseId: "a", name: "sky", input: OSLO } },
            { toolUse: { toolUseId: "b", name: "sky", input: BERN } },
          ]),
          user([
            { toolResult: { toolUseId: "b", content: [{ json: { mm: 3 } }] } },
            { toolResult: { toolUseId: "a", content: [{ text: "cold" }], status: "error" } },
          ]),
        ],
      },
    },
    output: {
      outputBodyJson: { output: { message: says([{ text: "A" }]) }, stopReason: "end_turn" },
    },
  },
  "log, of a chat completion": {
    request: { tools, messages: HISTORY },
    response: { choices: [{ message: says("A"), finish_reason: "stop" }] },
  },
  "langfuse, as JSON text with tools as turns": {
    type: "GENERATION",
    input: json([...HISTORY, { role: "tool", content: tools[0] }]),
    output: "A",
  },
  "opentelemetry, from a collector": {
    resourceSpans: [{
      scopeSpans: [{
        spans: [{
          attributes: [
            otlp("system_instructions", said("S")),
            otlp("tool.definitions", [{ type: "function", ...SKY }]),
            otlp("input.messages", [
              { role: "user", parts: said("U") },
              {
                role: "assistant",
                parts: [OSLO, BERN].map((args, id) => ({
                  type: "tool_call",
                  id,
                  name: "sky",
                  arguments: args,
                })),
              },
              {
                role: "tool",
                parts: ["cold", { mm: 3 }].map((response, id) => ({
                  type: "tool_call_response",
                  id,
                  response,
                })),
              },
            ]),
            otlp("output.messages", [{
              role: "assistant",
              parts: said("A"),
              finish_reason: "stop",
            }]),
          ],
        }],
      }],
    }],
  },
  "hermes, still in Llama's marks": {
    tools,
    messages: [
      system,
      user("U"),
      says(`Hmm.\n</think>\n${tagged(OSLO)}${tagged(BERN)}<|eom_id|>`),
      ...HISTORY.slice(3),
      says("<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>"),
    ],
  },
};

Deno.test("one conversation is the same trace in every app's log", async () => {
  const expected = [["S"], ["U"], ["", OSLO, BERN], ["cold"], ['{"mm":3}'], ["A"]];
  for (const [name, row] of Object.entries(LOGS)) {
    const { traces: [trace], formats } = await read([row]);
    assert.deepEqual(Object.keys(formats), [name.split(",")[0]], name);
    assert.deepEqual([outline(trace), trace.tools], [expected, tools], name);
  }
});

Deno.test("calls of separate steps stay separate turns", async () => {
  const toolInvocations = invocations.map((call, step) => ({ ...call, step }));
  const { traces } = await read([{
    tools,
    messages: [user("U"), { ...says("A"), toolInvocations }],
  }]);
  assert.deepEqual(outline(traces[0]), [["U"], ["", OSLO], ["cold"], ["", BERN], ['{"mm":3}'], [
    "A",
  ]]);
});

Deno.test("a bare prompt beside a response is a trace, and beside an answer a question", async () => {
  const output = [{ type: "function_call", call_id: "a", ...sent("a", OSLO).function }];
  const { traces } = await read([
    { tools, input: "U", output },
    { type: "GENERATION", input: "U", output: '{"message":"A"}' },
    { inputs: { messages: [user("U")] }, outputs: { messages: [user("U"), says("A")] } },
    {
      tools,
      input: [user("U"), ...output, {
        type: "function_call_result",
        callId: "a",
        output: text("cold"),
      }],
      output: [says("A")],
    },
  ]);
  assert.deepEqual(traces.map(outline), [[["U"], ["", OSLO]], [["U"], ['{"message":"A"}']], [
    ["U"],
    ["A"],
  ], [["U"], ["", OSLO], ["cold"], ["A"]]]);
  for (const row of [{ input: "U", output: "A" }, { prompt: "U", completion: "A" }]) {
    assert.equal(await holdsTraces(tempFile([row])), false);
  }
});

Deno.test("TRL's prompt, and a reply masked whole in any way, are not learned", async () => {
  const around = (reply) => [user("U"), reply, user("No."), says("B")];
  const { traces } = await read([
    { prompt: around(says("A")).slice(0, 3), completion: [says("B")] },
    ...[
      { ...says("A"), masked: true },
      { ...says("A"), train_detail: [{ begin_offset: 0, end_offset: 0, train: false }] },
      says([{ ...text("A"), train: false }]),
      { type: "ai", data: { content: "A", additional_kwargs: { weight: 0 } } },
    ].map((reply) => ({ messages: around(reply) })),
  ]);
  const weights = traces.map(({ messages }) => [messages[1].weight, messages[3].weight]);
  assert.deepEqual(weights, Array(5).fill([0, undefined]));
});

Deno.test("a row with a part that is not understood is left out, with the part and the cure", async () => {
  const replying = (reply) => ({ tools, messages: [user("U"), reply] });
  const calling = (call) => replying({ role: "assistant", tool_calls: [call] });
  const answered = (response) => ({ request: { messages: [user("U")] }, response });
  const cases = [
    [
      replying(says([text("A"), { type: "widget", text: "B" }])),
      /messages\[1\]: .*"widget".*; write/,
    ],
    [replying(says([{ text: "A" }, { executableCode: {} }])), /executableCode.*; write/],
    [replying({ ...says("A"), tool_uses: [{}] }), /"tool_uses" is not read; put/],
    [replying({ type: "ai", content: "A", invalid_tool_calls: [{}] }), /"invalid_tool_calls"/],
    [calling({ name: "sky", payload: OSLO }), /"payload".*no "arguments"; mend/],
    [calling({ function: { name: "sky" }, arguments: OSLO }), /bad call/],
    [
      replying({
        role: "assistant",
        parts: [{ type: "tool-sky", state: "input-streaming", input: {} }],
      }),
      /"input-streaming"; finish/,
    ],
    [replying(says("<think>Hmm")), /<think> is never closed; close/],
    [replying(says("A<|im_end|>\n<|im_start|>user\nV<|im_end|>")), /other turns; make/],
    [replying(says('[TOOL_CALLS]sky{"city":"Oslo"}')), /TOOL_CALLS.*; put/],
    [
      replying({ ...says(tagged(BERN)), tool_calls: [sent("a", OSLO)] }),
      /text and beside it; keep/,
    ],
    [replying(says([{ ...text("A"), train: false }, text("B")])), /part of a reply.*; give/],
    [{ tools, messages: [{ ...HISTORY[2], ...user("U") }, says("A")] }, /only the assistant/],
    [
      answered({ choices: [{ message: says("A"), finish_reason: "length" }] }),
      /cut off \(length\)/,
    ],
    [answered({ choices: [{ message: says("A") }, { message: says("B") }] }), /2 replies.*; keep/],
    [{ ...replying(says("It is")), choices: [{ message: says(" 4.") }] }, /has another; join/],
    [answered({ verdict: "A" }), /neither text nor/],
    [{ input: "U", output: [says("A")], previous_response_id: "r" }, /earlier turns.*; put/],
  ];
  for (const [row, cause] of cases) {
    const message = await refusal(() => read([row]));
    assert.match(message, /line 1: /);
    assert.match(message, cause);
  }
});

Deno.test("a response that only repeats the last turn is learned once", async () => {
  const row = { messages: [user("U"), says("A")], choices: [{ message: says("A") }] };
  const [{ messages }] = (await read([row])).traces;
  assert.deepEqual(messages.map(({ content }) => content), ["U", "A"]);
});

Deno.test("a stored trace keeps its text, even among other rows, and so does a quoted tag", async () => {
  const replies = ["<think>Hmm.</think>A<|im_end|>", tagged(OSLO), `Write \`${tagged(OSLO)}\`.`];
  const rows = replies.map((reply, id) => ({
    ...[{ id }, { metadata: {} }][id],
    messages: [user("U"), says(reply)],
  }));
  const { traces, notes } = await read([...rows, { tools, messages: [...HISTORY, says("A")] }]);
  assert.deepEqual(traces.map(({ messages }) => messages.at(-1).content), [...replies, "A"]);
  assert.deepEqual(notes.map(({ places }) => places), [["line 1", "line 2"]]);
});

Deno.test("a value of the wrong kind anywhere in a log is a fault, never a crash", async () => {
  const broken = (value) =>
    [null, 7, "x", [], {}, [[null]]].concat(
      Object.keys(typeof value === "object" && value || {}).flatMap((key) =>
        broken(value[key]).map((part) => Object.assign(structuredClone(value), { [key]: part }))
      ),
    );
  const rows = Object.values(LOGS).flatMap(broken);
  const { traces, rejected } = await read(rows);
  assert.equal(traces.length + rejected.length, rows.length);
  assert.ok(rejected.every(({ reasons }) => reasons.length));
});

const logged = (message, request = {}) => ({
  request: { messages: [user("U")], ...request },
  response: { choices: [{ message }] },
});

Deno.test("a log's keys never reach a converted file", async () => {
  const rows = [
    logged(says("A"), { headers: { Authorization: "Bearer SECRET" }, model: "m", max_tokens: 9 }),
    logged(says("A"), { url: "/v1/chat?key=SECRET", params: [{ "x-api-key": "SECRET" }] }),
    { messages: [user("U"), says("A")], metadata: { sent: json({ api_key: "SECRET" }) } },
  ];
  const output = join(tempDir(), "out.jsonl");
  const { summary } = await convertTraces(tempFile(rows), { output, to: "openai" });
  assert.doesNotMatch(Deno.readTextFileSync(output) + json(summary), /SECRET/);
  assert.match(Deno.readTextFileSync(output), /"model":"m","max_tokens":9/);
  assert.equal(summary.notes.find(({ text }) => /password/.test(text)).places.length, 3);
});

Deno.test("each service's key is known by its form, in a turn and under any name", async () => {
  for (const prefix of ["sk-ant-api03-", "hf_", "tvly-dev-", "ghp_", "github_pat_", "AIza"]) {
    const key = prefix + "Ab1Cd".repeat(7);
    const rows = [{ messages: [user(`Use ${key}`), says("A")], metadata: { note: `was ${key}` } }];
    const { traces: [{ messages, metadata }] } = await importTraces(tempFile(rows));
    assert.deepEqual([messages[0].content, metadata.note], ["Use [removed]", "[removed]"], prefix);
  }
});

Deno.test("a key in a turn is replaced wherever it recurs, and talk of keys stays", async () => {
  const [key, own] = [`sk-proj-${"Ab1".repeat(9)}`, "0f3a".repeat(5)];
  const talk = "Set api_key=settings.OPENAI_API_KEY, as sk-learn-tutorial-part-2-basics says.";
  const turns = (key, own) => [user(`Use\n${key}. Or ${own}?`), says(`{"api_key": "${own}"}`)];
  const rows = [{ messages: turns(key, own) }, { messages: [user(talk), says("A")] }];
  const { traces, notes } = await importTraces(tempFile(rows));
  assert.deepEqual(traces[0].messages, turns("[removed]", "[removed]"));
  assert.equal(traces[1].messages[0].content, talk);
  assert.deepEqual(notes.map(({ places }) => places), [["line 1"]]);
});

Deno.test("a key in a row's tool list is replaced", async () => {
  const tool = (key) => ({
    type: "function",
    function: { name: "ping", description: `Uses ${key}.`, parameters: { type: "object" } },
  });
  const rows = [{ messages: [user("U"), says("A")], tools: [tool(`hf_${"Ab1".repeat(9)}`)] }];
  const { traces: [{ tools }] } = await importTraces(tempFile(rows));
  assert.equal(tools[0].function.description, "Uses [removed].");
});

Deno.test("rows with no call get the project's tools, unless the file has only its own", async () => {
  const call = { role: "assistant", tool_calls: [sent("a", OSLO)] };
  const counts = async (rows, defaults = tools) =>
    (await importTraces(tempFile(rows), { tools: defaults })).traces.map((t) => t.tools.length);
  const thanks = logged(says("A"));
  assert.deepEqual(await counts([logged(call), thanks, logged(says("A"), { tools: [] })]), [
    1,
    1,
    0,
  ]);
  assert.deepEqual(await counts([thanks]), [1]);
  assert.deepEqual(await counts([logged(call, { tools }), thanks], builtInSpecs()), [1, 0]);

  const own = [call, says("A"), says("B")].map((reply) => ({ messages: [user("U"), reply] }));
  own[2].system = "S";
  assert.deepEqual(await counts(own), [1, 1, 1]);
  const { formats } = await importTraces(tempFile(own), { tools });
  assert.deepEqual(formats, { tooltutor: 2, anthropic: 1 });
});
