import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { z } from "zod";
import { calculator, calendar, defineTool, localSearch } from "../../lib/mod.ts";
import { passagesOf } from "../../lib/tools/corpus.ts";
import { runCall } from "../../lib/tools/tool.ts";
import { refusal, tempDir, tempFile } from "../helpers.ts";

const call = (tool, args, name = tool.spec.function.name) =>
  runCall({ function: { name, arguments: args } }, [tool]);

Deno.test("the calculator does arithmetic as people write it", async () => {
  const cases = {
    "18 + 12 * 3": "54",
    "0.1 + 0.2": "0.3",
    "658,893 / 11.4%": "5779763.15789",
    "2 * 3^2": "18",
    "2^3^2": "512",
    "-2^2": "-4",
    "(-2)^2": "4",
    "2^-1": "0.5",
    "sqrt(144) × 2 ÷ 8": "3",
    "123456789 * 1000001": "123456912456789",
  };
  for (const [expression, value] of Object.entries(cases)) {
    assert.equal(await call(calculator, { expression }), value, expression);
  }
});

Deno.test("the calculator runs no code and guesses at nothing", async () => {
  const refused = ["Deno.exit(9)", "constructor(1)", "'a'", "1; 2", "1,5 + 1", "10 % 3", "", "(1"];
  for (const expression of [...refused, "9^9^9", "sqrt(-1)", "(".repeat(9999)]) {
    assert.match(await call(calculator, { expression }), /^Error: /, expression);
  }
  assert.equal(await call(calculator, { expression: "1/0" }), "Error: Division by zero.");
});

Deno.test("the calendar counts days from a pinned today", async () => {
  const ask = (args) => call(calendar({ today: "2026-03-04" }), args);
  assert.equal(await ask({}), "Wednesday 4 March 2026, today");
  assert.equal(await ask({ add_days: 45 }), "Saturday 18 April 2026, 45 days from today");
  assert.equal(await ask({ date: "2026-03-03" }), "Tuesday 3 March 2026, 1 day ago");
  assert.equal(await ask({ date: "01-01" }), "Friday 1 January 2027, 303 days from today");
  assert.match(await ask({ date: "02-29" }), /^Tuesday 29 February 2028/);
  for (const date of ["2026-02-30", "02-30", "13-01", "soon"]) {
    assert.match(await ask({ date }), /^Error: .* is not a date/);
  }
  assert.match(await ask({ add_days: 1e12 }), /^Error: add_days/);
});

Deno.test("search ranks passages, finds nothing when nothing fits, and takes no syntax", async () => {
  const page =
    "# Ferries\r\nThe ferry to Skarn leaves at 7.\r\n\r\n# Café\r\nThe Skarn café shuts at 5.";
  const search = await localSearch(dirname(tempFile(page, "port.md")));
  const titles = async (query) =>
    JSON.parse(await search.run({ query })).results.map((r) => r.title);
  assert.deepEqual(JSON.parse(await search.run({ query: "when do Skarn ferries leave?" })), {
    results: [{ title: "Ferries", url: "port.md", snippet: "The ferry to Skarn leaves at 7." }],
  });
  assert.deepEqual(await titles("CAFE"), ["Café"]);
  assert.deepEqual(await titles("symptoms of measles"), []);
  assert.deepEqual(await titles('"ferry" OR title:* leaves ('), ["Ferries"]);
  assert.deepEqual(await titles("?"), []);
  const endless = Array.from({ length: 99 }, (_, n) => `w${n}`).join(" ");
  assert.match(await call(search, { query: endless }), /^Error: .*at most 64/);
});

Deno.test("a long paragraph becomes several passages, with nothing lost", () => {
  const text = `${"word ".repeat(300)}${"字".repeat(1700)}`;
  const snippets = passagesOf(text, "a.txt").map((passage) => passage.snippet);
  assert.ok(snippets.every((snippet) => snippet.length <= 1000));
  assert.equal(snippets.join("").replaceAll(" ", ""), text.replaceAll(" ", ""));
});

Deno.test("a missing or empty corpus says which setting to change", async () => {
  assert.match(await refusal(() => localSearch(join(tempDir(), "absent"))), /tool\.corpus/);
  assert.match(await refusal(() => localSearch(tempDir())), /tool\.corpus/);
});

Deno.test("one definition gives the spec, the checks and the run", async () => {
  const parameters = z.object({ word: z.string(), times: z.int().default(2) });
  const run = ({ word, times }) => [word.repeat(times)];
  const echo = defineTool({ name: "echo", description: "Repeat.", parameters, run });
  assert.deepEqual(echo.spec.function.parameters.required, ["word"]);
  assert.equal(await call(echo, { word: "a" }), '["aa"]');
  assert.match(await call(echo, {}), /^Error: wrong arguments for echo \(word/);
  assert.match(await call(echo, {}, "other"), /^Error: .*the tools are: echo/);
  assert.match(await call(echo, { word: "a", times: -1 }), /^Error: Invalid count/);
});
