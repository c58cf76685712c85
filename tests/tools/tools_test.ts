import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { z } from "zod";
import { calculator, calendar, defineTool, localSearch } from "../../lib/mod.ts";
import { passagesOf } from "../../lib/tools/passages.ts";
import { runCall } from "../../lib/tools/tool.ts";
import { refusal, tempDir, tempFile } from "../helpers.ts";

const call = (tool, args, name = tool.spec.function.name) =>
  runCall({ function: { name, arguments: args } }, [tool]);

Deno.test("the calculator does arithmetic as people write it", async () => {
  const cases = {
    "18 + 12 * 3": "54",
    "0.1 + 0.2": "0.3",
    "47 mod 6": "5",
    "(40 + 7) mod (2 * 3)": "5",
    "ceil(47 / 6)": "8",
    "floor(0.7 / 0.1)": "7",
    "15% of $80": "12",
    "80 + 15%": "92",
    "$100 - 10% - 5%": "85.5",
    "80 + 15% * 80": "92",
    "(3 * 20 + 20) + 15%": "92",
    "-5% + 3%": "-0.02",
    "10% + 5%": "0.15",
    "500 * (1 - 20% - 10%)": "350",
    "1234.56 - 1234.50": "0.06",
    "0.1 + 0.2 - 0.3": "0",
    "round(1.005 * 100) / 100": "1.01",
    "12 x 12": "144",
    "10x4x2": "80",
    "round(1.005, 2)": "1.01",
    "round(10/3,2)": "3.33",
    "round(1,250, -2)": "1300",
    "round(pi * 2^2, 3)": "12.566",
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
  refused.push("0x10", "2x + 1", "round(2,5)", "round(1.5, 0.5)", "sqrt(4, 2)");
  for (const expression of [...refused, "120 / 80 - 100%", "9^9^9", "sqrt(-1)", "(".repeat(9999)]) {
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

Deno.test("the calendar reads dates in words, and refuses what it would have to guess", async () => {
  const ask = (args) => call(calendar({ today: "2026-03-04" }), args);
  const cases = [
    [{ date: "June 14, 2027" }, "Monday 14 June 2027"],
    [{ date: "the 14th of june" }, "Sunday 14 June 2026"],
    [{ date: "1 Feb." }, "Monday 1 February 2027"],
    [{ date: "1 February this year" }, "Sunday 1 February 2026"],
    [{ date: "29 February" }, "Tuesday 29 February 2028"],
    [{ date: "25/12/1990" }, "Tuesday 25 December 1990"],
    [{ date: "New Year's Eve" }, "Thursday 31 December 2026"],
    [{ date: "Christmas Day 2030" }, "Wednesday 25 December 2030"],
    [{ date: "Boxing Day" }, "Saturday 26 December 2026"],
    [{ date: "a week before New Year's Day" }, "Friday 25 December 2026"],
    [{ date: "last Christmas" }, "Thursday 25 December 2025"],
    [{ date: "tomorrow" }, "Thursday 5 March 2026"],
    [{ date: "3 weeks ago" }, "Wednesday 11 February 2026"],
    [{ date: "Friday" }, "Friday 6 March 2026"],
    [{ date: "next Wednesday" }, "Wednesday 11 March 2026"],
    [{ date: "last Wednesday" }, "Wednesday 25 February 2026"],
    [{ date: "in two weeks and 3 days" }, "Saturday 21 March 2026"],
    [{ date: "a fortnight from now", add_days: -1 }, "Tuesday 17 March 2026"],
    [{ date: "fortnight from today" }, "Wednesday 18 March 2026"],
    [{ date: "forty-five days" }, "Saturday 18 April 2026"],
    [{ date: "next week" }, "Wednesday 11 March 2026"],
    [{ date: "last year" }, "Tuesday 4 March 2025"],
    [{ date: "Monday, March 2" }, "Monday 2 March 2026"],
    [{ date: "Tue 2 March" }, "Tuesday 2 March 2027"],
    [{ date: "the day after tomorrow" }, "Friday 6 March 2026"],
    [{ date: "31 January 2027 + 1 month" }, "Sunday 28 February 2027"],
    [{ date: "2027-01-31 - 30 days" }, "Friday 1 January 2027"],
    [{ date: "3 days before Christmas" }, "Tuesday 22 December 2026"],
    [{ date: "a week prior to 9 May" }, "Saturday 2 May 2026"],
    [{ date: "ten years ago" }, "Friday 4 March 2016"],
    [{ date: "today to Halloween" }, "241 days from Wednesday 4 March 2026 to Saturday 31 October"],
    [{ date: "1 February to today" }, "31 days from Sunday 1 February 2026"],
    [{ date: "between March 1 and March 10" }, "9 days"],
    [{ date: "from 20 December 2019 until 5 January" }, "16 days"],
    [{ date: "20 December to 5 January 2020" }, "16 days"],
    [{ date: "2024-02-01 to 2024-03-01" }, "29 days"],
    [{ date: "2024-03-01 - 2024-02-01" }, "29 days"],
    [{ date: "today - 1 March 2026" }, "3 days"],
  ];
  for (const [args, start] of cases) {
    const result = await ask(args);
    assert.ok(result.startsWith(start), `${JSON.stringify(args)}: ${result}`);
  }
  const unclear = [
    "03/04/2027",
    "March",
    "30 February 2027",
    "my birthday",
    "3 May or 5 June",
    "some days ago",
    "928",
  ];
  for (const date of unclear) assert.match(await ask({ date }), /^Error: .* is not a date/, date);
  assert.match(await ask({ date: "Christmas - today" }), /^Error: The dash may mean/);
});

Deno.test("the calendar finds a day by its place in a week or month, or says why not", async () => {
  const ask = (date, today = "2026-03-04") => call(calendar({ today }), { date });
  for (
    const [date, start] of [
      ["Friday next week", "Friday 13 March 2026"],
      ["last week on Monday", "Monday 23 February 2026"],
      ["a week on Friday", "Friday 13 March 2026"],
      ["two weeks on Monday", "Monday 23 March 2026"],
      ["Tuesday after next", "Tuesday 17 March 2026"],
      ["Wednesday after next", "Wednesday 18 March 2026"],
      ["the Tuesday before last", "Tuesday 24 February 2026"],
      ["the week after next", "Wednesday 18 March 2026"],
      ["first Monday of June", "Monday 1 June 2026"],
      ["first Monday of March", "Monday 1 March 2027"],
      ["the 4th Thursday in Nov next year", "Thursday 25 November 2027"],
      ["last day of February 2028", "Tuesday 29 February 2028"],
      ["last Friday of next month", "Friday 24 April 2026"],
      ["2 days before the last day of the month", "Sunday 29 March 2026"],
      ["first Monday of January to today", "58 days from Monday 5 January 2026"],
    ]
  ) assert.equal((await ask(date)).slice(0, start.length), start, date);
  assert.match(await ask("Sunday next week"), /^Error: .* week starts on Sunday or Monday/);
  assert.match(await ask("Friday next week", "2026-03-08"), /^Error: .* week starts/);
  assert.match(await ask("fifth Monday of February 2027"), /^Error: .* only four/);
  assert.match(await ask("first Monday of term"), /^Error: .* is not a date/);
  for (const date of ["5 business days from now", "last working day of May"]) {
    assert.match(await ask(date), /^Error: .* business days depend on local holidays/);
  }
});

Deno.test("the calendar's next and last are right at a month's end, and on the day itself", async () => {
  const ask = (today, date) => call(calendar({ today }), { date });
  assert.match(await ask("2026-01-31", "next month"), /28 February 2026/);
  assert.match(await ask("2026-12-25", "next Christmas"), /2027, 365 days from today/);
  assert.match(await ask("2026-12-25", "last Christmas"), /2025, 365 days ago/);
  assert.match(await ask("2026-12-25", "Christmas"), /2026, today/);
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
