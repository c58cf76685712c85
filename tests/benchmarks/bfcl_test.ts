import assert from "node:assert/strict";
import { join } from "node:path";
import { jsonLines, writeText } from "../../lib/base/files.ts";
import { loadPublicBenchmark } from "../../lib/eval/benchmarks/public.ts";
import { hostedReply } from "../../lib/models/hosted/hosted_reply.ts";
import { HERMES } from "../../lib/tokenize/call_format.ts";
import { LLAMA } from "../../lib/tokenize/llama_calls.ts";
import { MISTRAL } from "../../lib/tokenize/mistral_calls.ts";
import { XML } from "../../lib/tokenize/xml_calls.ts";
import { ANSWER } from "../../lib/traces/trace.ts";
import { refusal, sharedPath, tempDir, testWithSharedData, user } from "../helpers.ts";
import { callsFrom, hermes, replyOf, truthsOf } from "./bfcl_replies.ts";

const properties = {
  count: { type: "integer" },
  rate: { type: "float" },
  at: { type: "tuple", items: { type: "float" } },
  note: { type: "any" },
};
const question = (id) => ({
  id,
  question: [[user("Q")]],
  function: [{ name: "a.f", parameters: { type: "dict", properties, required: ["count"] } }],
});
const ANSWER_LINE = '{"id": "s", "ground_truth": [{"a.f": ' +
  '{"count": [1], "rate": [2.0], "at": [[3.0, 4.5]], "note": ["", "New York, 1.0"]}}]}\r\n';

async function folderOf(files) {
  const folder = tempDir();
  for (const [name, text] of Object.entries(files)) await writeText(join(folder, name), text);
  return folder;
}
const FILES = {
  "BFCL_v4_live_simple.json": jsonLines([question("s")]),
  "possible_answer/BFCL_v4_live_simple.json": `\uFEFF${ANSWER_LINE}`,
  "BFCL_v4_live_irrelevance.json": jsonLines([question("i")]),
  "BFCL_v4_live_relevance.json": jsonLines([question("r")]),
  "BFCL_v4_multi_turn_base.json": "{}",
  "BFCL_v4_simple_java.json": "{}",
};

Deno.test("a BFCL folder gives its single-turn categories and names the rest", async () => {
  const folder = await folderOf(FILES);
  const { rows, leftOut } = await loadPublicBenchmark(`BFCL:${folder}`);
  assert.deepEqual(rows.map((row) => [row.category, row.expected]), [
    ["live_irrelevance", ANSWER],
    ["live_relevance", "a.f"],
    ["live_simple", "a.f"],
  ]);
  assert.match(leftOut[0], /multi_turn_base, simple_java/);
  assert.deepEqual(rows[2].tools[0].function.parameters, {
    type: "object",
    properties: {
      count: { type: "integer" },
      rate: { type: "number" },
      at: { type: "array", items: { type: "number" } },
      note: {},
    },
    required: ["count"],
  });
  const verdicts = (text) => rows.map((row) => row.checkCalls(replyOf(text)).right);
  assert.deepEqual(verdicts(hermes([{ name: "g", arguments: {} }])), [false, true, false]);
  for (
    const text of ["", "No.", "<tool_call>\n{", `<tool_call>\n${"[".repeat(1e5)}\n</tool_call>`]
  ) {
    assert.deepEqual(verdicts(text), [true, false, false]);
  }
  const one = await loadPublicBenchmark(`bfcl:${folder}/BFCL_v4_live_simple.json`);
  assert.deepEqual(one.rows.map((row) => row.id), ["s"]);
});

Deno.test("1 and 1.0 differ in every call format and from a hosted model", async () => {
  const { rows: [, , row] } = await loadPublicBenchmark(`bfcl:${await folderOf(FILES)}`);
  const json = (args) => `{${Object.entries(args).map(([key, text]) => `"${key}": ${text}`)}}`;
  const local = (format, write) => (args) => replyOf(write(args), row.tools, format);
  const tags = (args) =>
    Object.entries(args).map(([key, text]) =>
      `<parameter=${key}>\n${text.replaceAll('"', "")}\n</parameter>\n`
    ).join("");
  const writers = [
    local(HERMES, (a) => `<tool_call>\n{"name": "a.f", "arguments": ${json(a)}}\n</tool_call>`),
    local(LLAMA, (a) => `{"name": "a.f", "parameters": ${json(a)}}`),
    local(MISTRAL, (a) => `Say " 7.0 [TOOL_CALLS][{"name": "a.f", "arguments": ${json(a)}}]`),
    local(XML, (a) => `<tool_call>\n<function=a.f>\n${tags(a)}</function>\n</tool_call>`),
    (a) => hostedReply({ text: "", calls: [{ name: "a.f", json: json(a) }] }, []),
  ];
  const right = { note: '"new-york 1.0 "', count: "1", rate: "2.0", at: "[3.0, 4.5]" };
  for (const write of writers) {
    const check = (changes) => row.checkCalls(write({ ...right, ...changes }));
    assert.deepEqual(check({}), { right: true, reason: "the calls match" });
    assert.ok(check({ rate: "2" }).right);
    assert.match(check({ count: "1.0" }).reason, /count=1\.0 is not of the type int/);
    assert.match(check({ count: "1e0" }).reason, /not of the type int/);
    assert.match(check({ at: "[3, 4.5]" }).reason, /not of the type list of float/);
    assert.match(check({ at: "[4.5, 3.0]" }).reason, /not one of/);
    assert.match(check({ constructor: "1" }).reason, /not expected/);
  }
});

Deno.test("a BFCL folder that can't be scored says why", async () => {
  const refused = async (files) => {
    const folder = await folderOf(files);
    return refusal(() => loadPublicBenchmark(`bfcl:${folder}`));
  };
  const answers = "possible_answer/BFCL_v4_live_simple.json";
  assert.match(await refused({ "BFCL_v4_memory.json": "{}" }), /no category.*Left out: memory/);
  const another = jsonLines([{ id: "t", ground_truth: [{ f: {} }] }]);
  assert.match(await refused({ ...FILES, [answers]: another }), /line 1: .* has no answer for "s"/);
  assert.match(await refused({ ...FILES, [answers]: "" }), /possible_answer.* has no rows/);
  assert.match(await refused({ ...FILES, [answers]: "\n{" }), /possible_answer.*\n {2}line 2/);
  assert.match(await refused({ "BFCL_v4_parallel.json": "{}" }), /no file at .*possible_answer/);
});

testWithSharedData("BFCL's own answers score right, and their mutations wrong", async () => {
  const { rows } = await loadPublicBenchmark(`bfcl:${sharedPath("bfcl")}`);
  const truths = await truthsOf(sharedPath("bfcl"), rows);
  assert.deepEqual([rows.length, truths.size], [1240, 1000]);
  const failures = [];
  for (const { id, tools, checkCalls } of rows) {
    assert.doesNotMatch(JSON.stringify(tools), /"type":"(dict|float|tuple|any)"/);
    const check = (calls) => checkCalls(replyOf(hermes(calls), tools));
    if (!truths.has(id)) {
      assert.ok(check([]).right && !check([{ name: "f", arguments: {} }]).right, id);
      continue;
    }
    const schemaOf = (name) =>
      tools.find((tool) => tool.function.name === name).function.parameters;
    const calls = callsFrom(
      truths.get(id),
      (values, key, name) =>
        values.includes("") && !schemaOf(name).required.includes(key)
          ? undefined
          : values.find((value) => value !== ""),
    );
    if (!check(calls).right) failures.push(`${id}: ${check(calls).reason}`);
    const [first, ...rest] = calls;
    const withArguments = (args) => [{ ...first, arguments: args }, ...rest];
    const mutations = [
      rest,
      [...calls, first],
      [{ ...first, name: `${first.name}x` }, ...rest],
      withArguments({ ...first.arguments, unheard_of: 1n }),
      ...Object.entries(first.arguments).flatMap(([key, value]) => {
        const { [key]: _, ...others } = first.arguments;
        const wrong = typeof value === "bigint" ? [value + 977n, String(value)] : ["spoiled"];
        if (typeof value === "bigint" && schemaOf(first.name).properties[key].type === "integer") {
          wrong.push(Number(value));
        }
        return [others, ...wrong.map((part) => ({ ...others, [key]: part }))].map(withArguments);
      }),
    ];
    for (const mutation of mutations) {
      if (check(mutation).right) failures.push(`${id} passes ${hermes(mutation)}`);
    }
  }
  assert.deepEqual(failures, []);
});
