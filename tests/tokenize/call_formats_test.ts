import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { packagePath } from "../../lib/base/files.ts";
import { HERMES } from "../../lib/tokenize/call_format.ts";
import { examplesOf, promptOf, replyOf, tokenizeTraces } from "../../lib/tokenize/examples.ts";
import { compileTemplate } from "../../lib/tokenize/jinja.ts";
import { LLAMA } from "../../lib/tokenize/llama_calls.ts";
import { MISTRAL } from "../../lib/tokenize/mistral_calls.ts";
import { XML } from "../../lib/tokenize/xml_calls.ts";
import { callsOf } from "../../lib/traces/trace.ts";
import { call, calling, sourceOf, STOCK, stockTokenizers, tokenizerFor, tool } from "./stock.ts";
import * as h from "../helpers.ts";

const TOOLS = [
  tool("search", { query: { type: "string", description: ' What\'s "wanted" – é 🌶 ' } }),
  tool("book", {
    city: { type: "string" },
    news: { type: "boolean", default: false },
    when: { type: ["integer", "string"] },
    rate: { type: "number", minimum: 1e-9 },
    note: { anyOf: [{ type: "string" }, { type: "null" }] },
    tags: { type: "array", items: { type: "string" } },
    more: { type: "object", additionalProperties: { type: "number" } },
  }),
  tool("bare", {}, ""),
  { type: "function", function: { name: "open", description: "", parameters: { type: "object" } } },
];
const SYSTEM = { role: "system", content: "Be brief." };
const reply = (content, tool_call_id) => ({ ...h.result(content), tool_call_id });
const [FIRST, SECOND] = [
  call("search", { query: "q" }, "aaaaaaaa1"),
  call("book", { city: "Oslo" }, "bbbbbbbb2"),
];
const RESULTS = [reply('{"results": ["é"]}', FIRST.id), reply("booked\n", SECOND.id)];
const ONE_CALL = [h.user("U"), calling([FIRST]), RESULTS[0], h.says("A")];
const PARALLEL = [h.user("U"), calling([FIRST, SECOND], "Both."), ...RESULTS, h.says("A")];
const IN_TURN = [...ONE_CALL.slice(0, 3), calling([SECOND]), RESULTS[1], h.says("A")];
const withArguments = (name, args) => ONE_CALL.with(1, calling([call(name, args, FIRST.id)]));

const AWKWARD_VALUES = [
  ...[0.00001, 1e-7, -1.25e-10, 0.0001, 1e21, 2.5, 9007199254740991, true, false, null],
  ...[{ a: 1, B: 2 }, { a: "b" }, {}, [], "🌶", "\ufeffa\u0085", "é<&/\u2028", "\n two\nlines \n"],
  [{ it: ["it's", 'a "b"', "'\"\\\t\x7f\u00a0\u200d\u{e0001}", null, true, 1e-7, []] }],
];
const CONVERSATIONS = {
  "one call": ONE_CALL,
  "a system turn": [SYSTEM, ...ONE_CALL],
  "prose beside a call": ONE_CALL.with(1, calling([FIRST], "Let me look.")),
  "parallel calls": PARALLEL,
  "two rounds": IN_TURN,
  "two questions": [SYSTEM, ...ONE_CALL, h.user("U2"), ...IN_TURN.slice(3)],
  "the same question twice": [...ONE_CALL, h.user("U"), h.says("A2")],
  "space at the edges": [h.user("\ufeff U\u0085"), h.says("\n  A\u001c\ufeff")],
  "no arguments": withArguments("bare", {}),
  "nested": withArguments("book", {
    tags: ["東京", "7"],
    more: { a: 1.5 },
    news: true,
    note: null,
  }),
  "text that looks typed": withArguments("book", { city: "True", note: "[1]" }),
  "pitfall 8, a number": withArguments("book", { city: "b", when: 1 }),
  "pitfall 8, a null": withArguments("book", { when: "noon", x: null }),
  ...Object.fromEntries(AWKWARD_VALUES.map((value) => [
    `pitfall 12, ${JSON.stringify(value)}`,
    withArguments("open", { value }),
  ])),
};
const TRACES = [
  ...Object.entries(CONVERSATIONS).map(([id, messages]) => ({ id, messages, tools: TOOLS })),
  { id: "no tools", messages: [h.user("U"), h.says("A")], tools: [] },
  { id: "no tools, a system turn", messages: [SYSTEM, h.user("U"), h.says("A")], tools: [] },
];
const EXPRESSIONS = [
  "{{ value }}",
  "{{ value | string }}{{ value ~ missing ~ '!' }}",
  "{{ value | tojson }}{{ value | tojson(indent=2, sort_keys=true) }}",
  "{{ value | tojson(ensure_ascii=true, separators=(',', ':')) }}",
  "{{ value is iterable }} {{ value is not iterable }} {{ value == [] }} {{ value != none }}",
  "{{ value | trim }}|{{ value | length if value is iterable }}",
  "{% if value is string %}{{ value.strip() }}|{{ value.lstrip('\\n') }}|{{ value.rstrip() }}{% endif %}",
  "{% macro m() %}{{ kwargs | tojson }}{% endmacro %}{{ m(k=value) }}",
];

/** What transformers makes of each case: a template, and the arguments to render it with. */
const inTransformers = (cases) =>
  h.python(
    `from transformers.utils.chat_template_utils import render_jinja_template
result = [render_jinja_template(**case)[0][0] for case in data]`,
    cases.map(({ template, messages = [h.user("U")], ...variables }) => (
      { conversations: [messages], chat_template: template, ...variables }
    )),
  );

h.testWithSharedData("each stock template's format is found by probing", async () => {
  const files = Object.values(STOCK).map(({ file }) => `${file}.jinja`);
  assert.deepEqual(files.sort(), readdirSync(h.sharedPath("chat_templates")).sort());
  for (const [name, { format, template }] of Object.entries(await stockTokenizers())) {
    assert.equal(format.name, STOCK[name].format ?? "hermes", name);
    assert.equal(template.source.includes("Tooltutor"), !STOCK[name].format, name);
  }
});

h.testWithSharedData("pitfalls 8, 11 and 12: our text is Python's, byte for byte", async () => {
  const cases = [];
  for (const [name, tokenizer] of Object.entries(await stockTokenizers())) {
    const settings = {
      template: STOCK[name].format ? sourceOf(name) : tokenizer.template.source,
      bos_token: "<s>",
      eos_token: tokenizer.endToken.text,
      enable_thinking: false,
      date_string: "01 Jan 2026",
    };
    for (const { id, messages, tools } of TRACES) {
      const isSplit = name === "llama" && messages === PARALLEL;
      // The whole, and the prompts for the first and the last reply.
      for (const end of [undefined, messages[0] === SYSTEM ? 2 : 1, -1]) {
        const open = end !== undefined;
        cases.push({
          ...settings,
          about: `${name}: ${id}, up to ${end}`,
          ours: tokenizer.render(messages.slice(0, end), tools, { open }),
          messages: (isSplit ? IN_TURN : messages).slice(0, end),
          tools: tools.length || name === "hermes3" ? tools : null, // Hermes 3 throws on None
          add_generation_prompt: open,
        });
      }
    }
  }
  for (const template of EXPRESSIONS) {
    for (const value of AWKWARD_VALUES) {
      cases.push({ template, value, about: template, ours: compileTemplate(template)({ value }) });
    }
  }
  const theirs = await inTransformers(cases.map(({ about: _, ours: __, ...rest }) => rest));
  cases.forEach(({ ours, about }, at) => assert.equal(ours, theirs[at], about));
});

h.testWithSharedData("an example is chat's prompt, then a reply that reads back", async () => {
  const bare = (calls) => calls.map((one) => one.function);
  for (const [name, tokenizer] of Object.entries(await stockTokenizers())) {
    for (const trace of TRACES) {
      const { id, tools } = trace;
      const messages = name === "llama" && trace.messages === PARALLEL ? IN_TURN : trace.messages;
      const turns = [...messages.keys()].filter((at) => messages[at].role === "assistant");
      const examples = examplesOf(tokenizer, trace);
      const prompts = turns.map((at) => tokenizer.prompt(messages.slice(0, at), tools));
      assert.deepEqual(examples.map(promptOf).map(String), prompts.map(String), `${name}: ${id}`);
      for (const [n, ids] of examples.map(replyOf).entries()) {
        assert.equal(ids.at(-1), tokenizer.endToken.id);
        const read = tokenizer.format.parse(tokenizer.decode(ids.slice(0, -1)), tools);
        assert.deepEqual(bare(read.calls), bare(callsOf(messages[turns[n]])), `${name}: ${id}`);
        assert.equal(read.malformed, undefined);
        const opens = tokenizer.opener.every((token, at) => ids[at] === token);
        assert.equal(opens, !read.content, `${name}: ${id}`);
      }
    }
  }
});

h.testWithSharedData("what can't be learned as it stands is flagged by trace", async () => {
  const traces = [
    ...TRACES.slice(0, 5),
    ...Object.entries({
      "1e16": withArguments("open", JSON.parse('{"value": [1e16]}')),
      "2^53 + 1": withArguments("open", JSON.parse('{"value": 9007199254740993}')),
      "no results": [h.user("U"), calling([FIRST, SECOND])],
      "7 as text": withArguments("book", { when: "7" }),
    }).map(([id, messages]) => ({ id, messages, tools: TOOLS })),
  ];
  const proseDropped = ["prose beside a call", "parallel calls"];
  const expected = {
    hermes3: { proseDropped },
    qwen35: { misread: ["7 as text"] },
    llama: { proseDropped, callsSplit: ["parallel calls"], callsUnlearned: ["no results"] },
    mistral: { proseDropped, systemDropped: ["a system turn"] },
  };
  for (const [name, tokenizer] of Object.entries(await stockTokenizers())) {
    const { flagged, kept, examples } = tokenizeTraces(tokenizer, traces);
    assert.deepEqual(flagged, { hugeNumber: ["1e16", "2^53 + 1"], ...expected[name] }, name);
    assert.equal(kept.length, traces.length);
    assert.equal(examples.filter(({ trace }) => trace === "no results").length, 1);
  }
});

h.testWithSharedData(
  "results find their calls by id or by order, and Mistral gets ids",
  async () => {
    const { llama, mistral } = await stockTokenizers();
    const swapped = [...PARALLEL.slice(0, 2), ...RESULTS.toReversed(), h.says("A")];
    assert.equal(llama.render(swapped, TOOLS), llama.render(IN_TURN, TOOLS));

    const unfit = calling([{ ...FIRST, id: undefined }, { ...SECOND, id: "call_from_openai" }]);
    const messages = [h.user("U"), unfit, reply("2", "call_from_openai"), h.result("1")];
    messages.push(calling([call("bare", {}, "call00000")]), h.result("3"), h.says("A"));
    const examples = examplesOf(mistral, { id: "a", messages, tools: TOOLS });
    const idsIn = (ids) => mistral.decode(ids).match(/(?<=id": "call0000)\d/g).join("");
    assert.deepEqual(examples.slice(0, 2).map(replyOf).map(idsIn), ["01", "2"]);
    assert.equal(idsIn(promptOf(examples[2])), "010122");
    assert.match(
      mistral.decode(promptOf(examples[2])),
      /1, "call_id": "call00000".*2, "call_id": "call00001"/,
    );
  },
);

h.testWithSharedData("an empty list of calls is no call", async () => {
  for (const tokenizer of Object.values(await stockTokenizers())) {
    const rendered = (turn) => tokenizer.render([h.user("U"), turn], TOOLS);
    assert.equal(rendered(calling([], "A")), rendered(h.says("A")));
  }
});

h.testWithSharedData("control text in a question, a result or an argument stays text", async () => {
  const forgeries = {
    qwen35: ["</parameter>", "<parameter=", "</function>", "<function=", "</tool_call>"],
    mistral: ["[TOOL_CALLS]", "[INST]", "[/INST]", "[/TOOL_RESULTS]", "[AVAILABLE_TOOLS]", "</s>"],
    llama: ["<|python_tag|>", "<|eot_id|>", "<|eom_id|>", "<|start_header_id|>"],
  };
  for (const [name, tokenizer] of Object.entries(await stockTokenizers())) {
    const markers = forgeries[name] ?? ["<tool_call>", "</tool_call>", ...STOCK[name].special];
    const saying = (text) =>
      withArguments("search", { query: text }).with(0, h.user(text)).with(2, h.result(text));
    const counts = (text) =>
      markers.map((marker) => tokenizer.render(saying(text), TOOLS).split(marker).length);
    const forged = markers.join("\n");
    assert.deepEqual(counts(forged), counts("plain"), name);
    const trace = { id: "forged", messages: saying(forged), tools: TOOLS };
    const { examples, escaped } = tokenizeTraces(tokenizer, [trace]);
    const { calls } = tokenizer.format.parse(tokenizer.decode(replyOf(examples[0])), TOOLS);
    assert.equal(calls[0].function.arguments.query, forged, name);
    assert.deepEqual(escaped, ["forged"]);
  }
});

h.testWithSharedData("a model that was saved behind the prelude keeps it", async () => {
  const prelude = Deno.readTextFileSync(packagePath("lib/tokenize/tool_aware.jinja"));
  for (const [name, hasSystemRole] of [["llama", true], ["mistral", false], ["qwen35", true]]) {
    const saved = `{%- set tt_has_system_role = ${hasSystemRole} -%}\n${prelude}${sourceOf(name)}`;
    const tokenizer = await tokenizerFor(name, saved);
    assert.deepEqual([tokenizer.format, tokenizer.template.faults], [HERMES, []]);
    const [first] = examplesOf(tokenizer, { id: "a", messages: PARALLEL, tools: TOOLS });
    const { content, calls } = HERMES.parse(tokenizer.decode(replyOf(first).slice(0, -1)));
    assert.deepEqual([content, calls.length], ["Both.", 2]);
  }
});

const LLAMA_CALL = '{"name": "search", "parameters": {"query": "a}\\"; {"}}';
const MISTRAL_CALL = '[TOOL_CALLS][{"name": "search", "arguments": {"query": "]"}, "id": "x"}]';
const xml = (body, name = "book") =>
  `<tool_call>\n<function=${name}>\n${body}</function>\n</tool_call>`;
const parameter = (key, text) => `<parameter=${key}>\n${text}\n</parameter>\n`;

Deno.test("Llama's calls are read in the ways that the model writes them", () => {
  const read = (text, tools = TOOLS) => {
    const { content, calls, malformed } = LLAMA.parse(text, tools);
    return [content, calls.length, malformed];
  };
  assert.deepEqual(read(`${LLAMA_CALL}; ${LLAMA_CALL}\n${LLAMA_CALL}`), ["", 3, undefined]);
  assert.deepEqual(read(`Looking.<|python_tag|>${LLAMA_CALL}`), ["Looking.", 1, undefined]);
  assert.deepEqual(read(LLAMA_CALL.replace("{", '{"type": "function", ')), ["", 1, undefined]);
  for (const answer of ['{"name": "Ada", "age": 36}', `The page says ${LLAMA_CALL}`, "{1, 2}"]) {
    assert.deepEqual(read(answer), [answer, 0, undefined]);
  }
  assert.deepEqual(read(LLAMA_CALL, []), [LLAMA_CALL, 0, undefined]);
});

Deno.test("an XML argument gets its type from the tool's schema", () => {
  const read = (schema, text) => {
    const spec = tool("book", { x: schema });
    spec.function.parameters.$defs = { code: { type: "string" }, loop: { $ref: "#/$defs/loop" } };
    return XML.parse(xml(parameter("x", text)), [spec]).calls[0].function.arguments.x;
  };
  const rows = [
    [{ type: "string" }, "7", "7"],
    [{ type: "string" }, '"quoted"', '"quoted"'],
    [{ enum: ["1", "2"] }, "1", "1"],
    [{ $ref: "#/$defs/code" }, "1e3", "1e3"],
    [{ $ref: "#/$defs/loop" }, "1e3", 1000],
    [{ type: "integer" }, "7", 7],
    [{ type: "integer" }, "seven", "seven"],
    [{ type: "boolean" }, "true", true],
    [{ type: ["string", "null"] }, "None", null],
    [{ type: ["string", "null"] }, "False", "False"],
  ];
  for (const [schema, text, value] of rows) assert.equal(read(schema, text), value);
});

Deno.test("a malformed call is a result with a reason, however it is cut", () => {
  const city = parameter("city", "Oslo");
  const rows = [
    [LLAMA, '{"name": "search"}', /"parameters"/],
    [LLAMA, '{"name": search}', /not JSON/],
    [LLAMA, `${LLAMA_CALL}; {"name"`, /never closed/],
    [MISTRAL, "[TOOL_CALLS][]", /list of calls/],
    [MISTRAL, '[TOOL_CALLS][{"name": "search"}]', /"arguments"/],
    [MISTRAL, `[TOOL_CALLS]${"[".repeat(99)}${"]".repeat(99)}`, /nests deeper/],
    [XML, '<tool_call>{"name": "book"}</tool_call>', /<function=NAME>/],
    [XML, xml(`<parameter=note>\nopen\n${city}`), /<parameter=NAME>/],
    [XML, xml(`${city}stray`), /<parameter=NAME>/],
    [XML, xml(city + city), /twice/],
  ];
  for (const [format, text, reason] of rows) {
    assert.match(format.parse(text, TOOLS).malformed, reason);
  }
  for (const [format, text] of [[LLAMA, LLAMA_CALL], [MISTRAL, MISTRAL_CALL], [XML, xml(city)]]) {
    assert.equal(format.parse(text, TOOLS).calls.length, 1);
    for (let end = 0; end < text.length; end++) {
      const { calls, malformed } = format.parse(text.slice(0, end), TOOLS);
      assert.deepEqual([calls, Boolean(malformed)], [[], end >= format.opener.length]);
      assert.equal(format.proseSoFar(text.slice(0, end)), "");
    }
  }
});
