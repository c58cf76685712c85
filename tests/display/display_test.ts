import assert from "node:assert/strict";
import { check } from "../../lib/display/exercise.ts";
import { chart, showTrace, table } from "../../lib/mod.ts";
import { calls, result, says, user } from "../helpers.ts";

const HOSTILE = '<img src=x onerror="alert(1)">\x1b]0;title\x07';

Deno.test("text from users, models and pages stays text in every view", async () => {
  const found = JSON.stringify({ results: [{ title: HOSTILE, url: HOSTILE, snippet: HOSTILE }] });
  const messages = [user(HOSTILE), calls(HOSTILE, { q: HOSTILE }), result(found), says(HOSTILE)];
  for (
    const view of [showTrace({ messages }), table([{ [HOSTILE]: HOSTILE }], { title: HOSTILE })]
  ) {
    const bundle = await view.bundle();
    assert.ok(!bundle["text/html"].includes("<img") && bundle["text/html"].includes("&lt;img"));
    assert.match(bundle["text/html"], /^<div class="mathjax_ignore">/);
    assert.ok(!Deno.inspect(view).includes("\x1b"));
  }
});

Deno.test("a table says when it leaves rows out", async () => {
  const bundle = await table(Array.from({ length: 60 }, (_, n) => ({ n }))).bundle();
  for (const form of Object.values(bundle)) assert.match(form, /The first 50 of 60 rows/);
  assert.equal(String(table([])), "No rows.");
});

Deno.test("a table shows a learning rate, an object and a Windows line break", () => {
  const shown = String(table([{ lr: 2e-4, loss: 1e-4 / 3, args: { a: 1 }, text: "a\r\nb" }]));
  assert.match(shown, /│ 0\.0002 │ +0 │ \{ a: 1 \} │ a +│\n.*│ b +│/);
});

Deno.test("a table puts commas in counts, and none in years", async () => {
  const rows = [{ year: 2024, built: 1872, people: 2024 }, {
    year: 987,
    built: null,
    people: 35000,
  }];
  for (const form of Object.values(await table(rows).bundle())) {
    assert.match(form, /2024.*1872.*2,024.*987.*35,000/s);
  }
});

Deno.test("a chart comes as Vega-Lite 5 and as SVG", async () => {
  const spec = { mark: "bar", encoding: { x: { field: "name" } } };
  const bundle = await chart("T", [{ name: "<b>" }], spec).bundle();
  assert.deepEqual(bundle["application/vnd.vegalite.v5+json"].data.values, [{ name: "<b>" }]);
  assert.match(bundle["image/svg+xml"], /^<svg.*&lt;b&gt;/s);
});

Deno.test("an exercise is solved only when every claim holds, and a throw is only a miss", async () => {
  const holds = { "<a>": () => true, "b": () => Promise.resolve(true) };
  assert.equal(String(await check(holds)), "Solved.\n✓ <a>\n✓ b");
  assert.match((await (await check(holds)).bundle())["text/html"], /&lt;a&gt;/);
  const missed = await check({ ...holds, c: () => "truthy", d: () => undefined.length });
  assert.match(String(missed), /^Not solved yet\..*✗ c\n✗ d \(Cannot read/s);
});
