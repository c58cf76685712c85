import assert from "node:assert/strict";
import { inReactForm } from "../../lib/agents/react_format.ts";
import { firstJsonEnd, jsonEnd } from "../../lib/base/json.ts";
import { pairCalls } from "../../lib/models/hosted/call_ids.ts";
import { forTemplate } from "../../lib/serve/messages.ts";
import { fitTurns } from "../../lib/tokenize/turns.ts";
import { RowLog } from "../../lib/traces/formats/log.ts";
import { openAiRow } from "../../lib/traces/formats/openai.ts";
import { inOrder } from "../../lib/traces/formats/order.ts";
import { pairResults } from "../../lib/traces/pairing.ts";
import { says, user } from "../helpers.ts";

const call = (name, id) => ({ id, type: "function", function: { name, arguments: {} } });
const calling = (...tool_calls) => ({ ...says(""), tool_calls });
const result = (content, keys) => ({ role: "tool", content, ...keys });

Deno.test("a result is matched by id, then by name, then by position", () => {
  const turns = pairResults([
    calling(call("f", "a"), call("g", "b"), call("f", "c")),
    result("to c", { tool_call_id: "c", name: "g" }),
    result("to b", { name: "g" }),
    result("to a"),
    result("to nothing"),
    calling(call("f"), call("g")),
    result("to g", { name: "g" }),
  ]);
  assert.deepEqual(
    turns.map(({ index, pairs }) => [index, pairs.map(({ result }) => result?.content)]),
    [[0, ["to a", "to b", "to c"]], [4, []], [5, [undefined, "to g"]]],
  );
});

Deno.test("every reader and writer of a conversation gives each call the same result", () => {
  const messages = [
    user("Q"),
    calling(call("f", "a"), call("g", "b")),
    result("from g", { tool_call_id: "b" }),
    result("from f", { tool_call_id: "a" }),
    says("A"),
  ];
  const conversations = {
    template: fitTurns(messages, {}),
    hosted: pairCalls(messages, /./),
    server: forTemplate(messages),
    import: inOrder(messages, new RowLog()),
    convert: openAiRow({ messages, tools: [], metadata: {} }, false, new RowLog()).messages,
    react: inReactForm(messages),
  };
  for (const [name, turns] of Object.entries(conversations)) {
    assert.deepEqual(JSON.stringify(turns).match(/from \w/g), ["from f", "from g"], name);
  }
});

Deno.test("a JSON value ends at its own bracket, and a model's may hold a line break", () => {
  const json = String.raw`{"a": ["}\"]", {}]}`;
  assert.equal(jsonEnd(`${json} {}`), json.length);
  assert.equal(jsonEnd(json.slice(0, -1)), undefined);
  assert.equal(jsonEnd('["a\nb"] c'), undefined);
  assert.equal(firstJsonEnd('  ["a\nb"] c'), 9);
  assert.equal(firstJsonEnd("no JSON"), undefined);
});
