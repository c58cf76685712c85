import assert from "node:assert/strict";
import { splitFiles } from "../../lib/data/split.ts";
import { parseConfig, readTraces } from "../../lib/mod.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { calls, refusal, result, says, SEARCH_TURNS, tempFile, user } from "../helpers.ts";

const read = (content) => readTraces(tempFile(content), builtInSpecs());
const line = (id, ...messages) => JSON.stringify({ id, messages });

Deno.test("a faulty file is reported whole, by line", async () => {
  const message = await refusal(() =>
    read([
      line("ok", ...SEARCH_TURNS),
      "",
      '{"id": "torn", "mess',
      line("ok", user("a"), says("b")),
      line("c", user("a"), calls("weather", {})),
      line("d", user("a"), calls("web_search", { query: 3 })),
      line("e", user("a"), calls("web_search", { query: "q" }), says("no result")),
      line("f", user("a"), result("unasked"), says("b")),
      line("g", user("a"), says(" ")),
      line("h", user("a")),
      line("i", { role: "human", content: "a" }),
      "[1]",
    ].join("\n"))
  );
  const expected = [
    /rows\.jsonl has 10 faults/,
    /line 3: not usable JSON/,
    /line 4: the id "ok" is also on line 1/,
    /line 5: messages\[1\]: there is no tool "weather" \(the tools are: web_search/,
    /line 6: messages\[1\]: wrong arguments for web_search \(query: expected string/,
    /line 7: messages\[2\]: expected the role tool/,
    /line 8: messages\[1\]: expected the role assistant/,
    /line 9: messages\[1\]: this assistant turn is empty/,
    /line 10: the last message must be the assistant's/,
    /line 11: messages\[0\]\.role/,
    /line 12: this is not an object/,
  ];
  const lines = message.split("\n");
  assert.equal(lines.length, expected.length);
  lines.forEach((text, at) => assert.match(text, expected[at]));
});

Deno.test("a file reads the same as people save it", async () => {
  const clean = await read([{ id: "1", messages: SEARCH_TURNS }, {
    id: "2",
    messages: SEARCH_TURNS,
  }]);
  const row = (id) => line(id, { role: "User", content: "U" }, ...SEARCH_TURNS.slice(1));
  assert.deepEqual(await read(`\uFEFF\r\n${row(1)}\r\n  \r\n${row(2)}`), clean);
  assert.deepEqual(await read(`${row(1)}\r${row(2)}\r`), clean);
  assert.deepEqual(await read(`[\n${row(1)},\n${row(2)}\n]`), clean);
  assert.deepEqual(await read(`{"data": [${row(1)}, ${row(2)}]}`), clean);
  const indented = (id) => JSON.stringify(JSON.parse(row(id)), null, 2);
  assert.deepEqual(await read(`${indented(1)}\n${indented(2)}`), clean);
  assert.match(await refusal(() => read(`[\n${row(1)},\n{"id":`)), /not whole JSON/);
});

Deno.test("pitfall 7: string arguments become an object, and broken ones are a bad call", async () => {
  const withArguments = (args) => [{ messages: [user("U"), calls("web_search", args)] }];
  assert.deepEqual(
    await read(withArguments('{"query":"q"}')),
    await read(withArguments({ query: "q" })),
  );
  assert.match(await refusal(() => read(withArguments('{"query":'))), /line 1: .*bad call/);
});

Deno.test("input past a limit is refused by name", async () => {
  const deep = `{"metadata":${"[".repeat(50_000)}${"]".repeat(50_000)}}`;
  assert.match(await refusal(() => read(deep)), /line 1: .*limit of 32 levels/);
  assert.match(await refusal(() => read(line("a", user("x".repeat(1e6))))), /line 1: .*limit/);
  assert.match(await refusal(() => read("\n")), /has no rows/);
});

const { data: settings } = parseConfig("").config;
const trace = (id, topic, question = `q${id}`) => ({
  id: `${id}`,
  messages: [user(question), says("a")],
  metadata: { topic },
});

Deno.test("a split keeps topics whole, loses nothing, and ignores the file's order", () => {
  const traces = Array.from({ length: 400 }, (_, n) => trace(n, `topic ${n % 40}`));
  const ids = (splits) => Object.values(splits).map((part) => part.map((t) => t.id).sort());
  const splits = splitFiles([traces], settings);
  assert.deepEqual(Object.values(splits).map((part) => part.length), [330, 20, 50, 0]);
  const topics = Object.values(splits).flatMap((
    part,
  ) => [...new Set(part.map((t) => t.metadata.topic))]);
  assert.equal(topics.length, 40);
  assert.deepEqual(ids(splitFiles([traces.toReversed()], settings)), ids(splits));
});

Deno.test("a held-out row that repeats a training question is set aside", () => {
  const traces = ["Hello!", "hello", " HELLO ?"].map((text, n) => trace(n, `topic ${n}`, text));
  const { train, validation, test, leftOut } = splitFiles([traces], settings);
  assert.deepEqual([train, validation, test, leftOut].map((part) => part.length), [1, 0, 0, 2]);
});
