import assert from "node:assert/strict";
import { randomInt, randomLcg } from "d3-random";
import { decode } from "../../lib/models/local/decode.ts";
import { callGrammar, jsonGrammar } from "../../lib/models/local/grammar.ts";
import { likeliestOf } from "../../lib/models/local/logits.ts";
import { SPAN_BONUS } from "../../lib/models/local/spans.ts";
import { openTokenizer } from "../../lib/tokenize/files.ts";
import { HERMES } from "../../lib/tokenize/call_format.ts";
import { LLAMA } from "../../lib/tokenize/llama_calls.ts";
import { MISTRAL } from "../../lib/tokenize/mistral_calls.ts";
import { callFault } from "../../lib/traces/check.ts";
import { schemaIssues } from "../../lib/traces/json_schema.ts";
import { newProject, user } from "../helpers.ts";
import { wanting } from "./wanting.ts";

const tokenizer = await openTokenizer((await newProject()).project);
const tool = (name, parameters) => ({ type: "function", function: { name, parameters } });
const object = (properties, more) => ({ type: "object", properties, ...more });
const tools = [
  tool(
    "weather",
    object({
      city: { type: "string" },
      days: { type: "integer" },
      unit: { enum: ["celsius", "fahrenheit", "絶対温度"] },
    }, { required: ["city"] }),
  ),
  tool("clock", object({})),
];
const call = (args, name = "weather") =>
  `<tool_call>\n{"name": "${name}", "arguments": ${args}}\n</tool_call>`;
const reply = (wanted, constrain, said = "Weather in Oslo today?", options = {}) =>
  wanting(tokenizer, wanted).chat([user(said)], { tools, constrain, ...options });

Deno.test("a wrong name, key, type or choice gives way to the likeliest that fits", async () => {
  for (
    const [wrong, right] of [
      [call("{}", "forecast"), call("{}", "clock")],
      [call('{"location": "Oslo"}'), call('{"city": "Oslo"}')],
      [call('{"city": "A", "city": "B"}'), call('{"city": "A", "days": 2}')],
      [call('{"days": "2", "city": "A"}'), call('{"days": 2, "city": "A"}')],
      [call('{"unit": "kelvin"}'), call('{"unit": "絶対温度"}')],
      [call('{"zone": 1}', "clock"), call("{}", "clock")],
      [call("{}").replace("\n</tool_call>", ""), call("{}")],
      [`One. ${call("{}")}${call('{"x": 1}')}`, `One. ${call("{}")}${call('{"days": 1}')}`],
    ]
  ) {
    const wanted = { [wrong]: 1000, [right]: 1 };
    const [held, free] = [await reply(wanted, "schema"), await reply(wanted, "none")];
    assert.deepEqual([held.text, held.steered], [right, true]);
    assert.deepEqual([free.text, free.steered], [wrong, undefined]);
  }
});

Deno.test("more candidates are asked for where none of the first fits", async () => {
  const many = Array.from({ length: 200 }, (_, at) => tool(`${at} `, object({})));
  const model = wanting(tokenizer, { [call("{}", "other")]: 1 });
  const stopWhen = (text) => /\d/.test(text);
  const { text } = await model.chat([user("Q")], { tools: many, constrain: "schema", stopWhen });
  assert.deepEqual([text, model.counts.at(-1)], ['<tool_call>\n{"name": "0', 512]);
});

Deno.test("a required value is never forced, even by an invented key", async () => {
  for (const args of ["{}", '{"days": 2}', '{"city": null}']) {
    assert.equal((await reply({ [call(args)]: 1 }, "schema")).text, call(args));
  }
  const drafts = [];
  const wanted = {
    [call('{"days": 2, "detail": true}')]: 100,
    [call('{"days": 2}')]: 10,
    [call('{"days": 2, "city": "Paris"}')]: 1,
  };
  const { text } = await reply(wanted, "schema", "Weather?", { onText: (d) => drafts.push(d) });
  assert.equal(text, call('{"days": 2}'));
  assert.ok(drafts.length && drafts.every((draft) => text.startsWith(draft)));
});

Deno.test("a span wins unless the model is much surer of another value", async () => {
  const [near, far] = [Math.exp(SPAN_BONUS - 0.5), Math.exp(SPAN_BONUS + 0.5)];
  const city = async (said, likelier, odds, other, constrain = "spans") => {
    const [a, b] = [likelier, other].map((city) => call(`{"city": "${city}"}`));
    return (await reply({ [a]: odds, [b]: 1 }, constrain, said)).calls[0].function.arguments.city;
  };
  assert.equal(await city("in oslo today", "Osaka", near, "Oslo"), "Oslo");
  assert.equal(await city("in Oslo today", "Osaka", near, "Oslo", "schema"), "Osaka");
  assert.equal(await city("in Oslo today", "Osaka", far, "Oslo"), "Osaka");
  assert.equal(await city("in Oslo today", "Os", near, "Oslo"), "Oslo");
  assert.equal(await city("in Oslo today", "Oslo City", near, "Oslo"), "Oslo");
  assert.equal(await city("in Oslo today", "Oslo", 1.1, "Oslo today"), "Oslo");
  assert.equal(await city("in Oslo today", "Norway", 1.1, "Oslo"), "Norway");
  assert.equal(await city("in Kosovo", "oslo", 1.1, "osovo"), "oslo");
  assert.equal(await city("in 東京都", "東京都", 1.1, "東"), "東京都");
});

/** Random schemas, each with values that fit it. */
function cases(seed) {
  const source = randomLcg(seed);
  const pick = (list) => list[randomInt.source(source)(list.length)()];
  const some = (list) => list.filter(() => source() < 0.6).sort(() => source() - 0.5);
  const TEXTS = ["", "Oslo", "Os", 'a "b"\n\\', "Tromsø 🌶", "} </tool_call>", "a/b"];
  const members = (depth) => {
    const parts = some(["a", "ab", "city", "größe", "constructor"]).map((k) => [k, any(depth)]);
    const schema = object(Object.fromEntries(parts.map(([key, { schema }]) => [key, schema])));
    return { schema, value: () => Object.fromEntries(some(parts).map(([k, p]) => [k, p.value()])) };
  };
  const of = (schema, values) => ({ schema, value: () => pick(values) });
  const any = (depth) =>
    pick([
      () => of({ type: "string" }, TEXTS),
      () => of({ type: "integer" }, [0, -12, 1e21]),
      () => of({ type: ["number", "boolean"] }, [-0.5, 1e-7, 3, true, false]),
      (values = [...some([...TEXTS, 1, 2.5, null, true]), 12]) => of({ enum: values }, values),
      ...depth
        ? [
          () => members(depth - 1),
          (item = any(depth - 1)) => ({
            schema: { type: "array", items: { allOf: [item.schema] } },
            value: () => some([1, 2]).map(item.value),
          }),
          (both = [any(depth - 1), any(depth - 1)]) => ({
            schema: { anyOf: both.map(({ schema }) => schema) },
            value: () => pick(both).value(),
          }),
        ]
        : [],
    ])();
  return { ...members(2), pick, source };
}

Deno.test("a valid reply is unchanged, and costs no more", async () => {
  for (let seed = 1; seed <= 150; seed++) {
    const { schema, value, pick } = cases(seed / 151);
    let args = JSON.stringify(value(), null, pick([0, 1]));
    if (pick([0, 1])) args = args.replaceAll("ö", "\\u00F6").replaceAll("ø", "\\u00f8");
    const [text, offered] = [pick(["", "Well. "]) + call(args, "f"), [...tools, tool("f", schema)]];
    const runs = [];
    for (const constrain of ["schema", "none"]) {
      const model = wanting(tokenizer, { [text]: 1 });
      const options = { tools: offered, constrain, maxNewTokens: 999 };
      runs.push([await model.chat([user("Q")], options), model.counts]);
    }
    assert.equal(runs[0][0].text, text);
    assert.deepEqual(runs[0], runs[1]);
  }
});

Deno.test("whatever a model prefers, a call that it finishes is valid", async () => {
  const pieces = ['"', '",', '":', "}", "}}", "{", "]", "[", ",", " ", "1", ".", "a", "<", "true"];
  const likely = [...pieces.map((piece) => tokenizer.encode(piece)[0]), tokenizer.endToken.id];
  const all = [...likely, ...Array(300).keys()];
  let finished = 0;
  for (let seed = 1; seed <= 60; seed++) {
    const { schema, source } = cases(seed / 61);
    const offered = [tool("f", schema)];
    const start = tokenizer.encode('<tool_call>{"name": "f", "arguments": {');
    const noisy = (ids, count) => {
      if (ids.length < start.length) return [[start[ids.length], 0]];
      if (count === 16) likely.sort(() => source() - 0.5);
      return (count === 16 ? likely : [...likely, ...all]).map((id, at) => [id, -at / 9]);
    };
    const request = { prompt: [], tools: offered, constrain: "schema" };
    const stopWhen = (text) => text.endsWith("</tool_call>") && !HERMES.parse(text).malformed;
    const written = await decode(noisy, tokenizer, request, { maxNewTokens: 120, stopWhen });
    if (written.finish === "length" || /null|\uFFFD/.test(written.text)) continue;
    finished++;
    assert.equal(
      written.malformed ?? callFault(written.calls[0], offered),
      undefined,
      written.text,
    );
  }
  assert.ok(finished > 30, `${finished} finished`);
});

Deno.test("the grammar agrees with the validator on references, unions and open objects", () => {
  const $defs = { node: object({ next: { anyOf: [{ $ref: "#/$defs/node" }, { type: "null" }] } }) };
  const kind = (name, type) => object({ kind: { const: name }, size: { type } });
  for (
    const [schema, ...values] of [
      [{ $defs, $ref: "#/$defs/node" }, { next: { next: null } }, { next: { next: 1 } }],
      [{ oneOf: [kind("a", "string"), kind("b", "number")] }, { size: 1, kind: "b" }, {
        size: 1,
        kind: "a",
      }],
      [{ allOf: [object({ a: {} }), object({ b: {} }, { required: ["b"] })] }, { b: 1, a: 1 }, {}],
      [object({ a: {} }, { additionalProperties: { type: "number" } }), { z: 1 }, { z: "1" }],
      [object({ a: object({}), b: { type: "string", nullable: true } }), { a: { z: 1 }, b: null }],
      [object({ a: { prefixItems: [{ type: "string" }], items: false } }), { a: ["x"] }],
    ]
  ) {
    for (const value of values) {
      const fits = jsonGrammar(schema)(JSON.stringify(value))?.end !== undefined;
      assert.equal(fits, !schemaIssues(schema, value).length, JSON.stringify([schema, value]));
    }
  }
  const branch = () => object({ a: { $ref: "#" } });
  assert.equal(jsonGrammar({ anyOf: [branch(), branch()] })('{"a":'.repeat(35) + "1"), undefined);
  assert.ok(jsonGrammar({ $ref: "#" })('{"a": 1}'));
});

Deno.test("a schema that nothing fits leaves the reply to the validator", async () => {
  const [text, offered] = [call('{"a": "x"}', "f"), [tool("f", object({ a: { enum: [] } }))]];
  const script = [...tokenizer.encode(text), tokenizer.endToken.id];
  const request = { prompt: [], tools: offered, constrain: "schema" };
  const only = (ids) => [[script[ids.length], 0]];
  assert.equal((await decode(only, tokenizer, request, { maxNewTokens: 99 })).text, text);
});

Deno.test("Mistral's and Llama's calls are held too, but not Llama's JSON answers", () => {
  const [mistral, llama] = [MISTRAL, LLAMA].map((format) => callGrammar(format, tools));
  const one = (field, key) => `{"name": "weather", "${field}": {"${key}": 2}, "id": "a"}`;
  for (const [key, fits] of [["days", true], ["weeks", false]]) {
    const [first, second] = [one("arguments", "days"), one("arguments", key)];
    assert.equal(Boolean(mistral(`[TOOL_CALLS][${first}, ${second}]`)?.end), fits);
    assert.equal(Boolean(llama(`${first}; ${one("parameters", key)}`)?.end), fits);
    assert.equal(Boolean(llama(`So. <|python_tag|>${second}`)?.end), fits);
  }
  assert.ok(llama('{"name": "Ada", "age": 36}').end);
});

Deno.test("the likeliest tokens of a row of logits are those of a full sort", () => {
  const logits = Float32Array.from({ length: 500 }, randomLcg(0.3));
  const sorted = [...logits.keys()].sort((a, b) => logits[b] - logits[a]);
  for (const count of [1, 16, 900]) {
    assert.deepEqual(likeliestOf(logits, count).map(([id]) => id), sorted.slice(0, count));
  }
  const total = likeliestOf(logits, 500).reduce((sum, [, log]) => sum + Math.exp(log), 0);
  assert.ok(Math.abs(total - 1) < 1e-9);
});
