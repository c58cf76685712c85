import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { buffer } from "node:stream/consumers";
import { escape } from "html-escaper";
import { ZipFile } from "yazl";
import { importTraces, readQuestions, readTraces } from "../../lib/mod.ts";
import { holdsTraces, isTrainable } from "../../lib/traces/read.ts";
import { DEFAULT_REPLY } from "../../lib/traces/sheet.ts";
import { calls, refusal, says, tempFile, user } from "../helpers.ts";

const [text, whole] = [{ type: "string" }, { type: "integer" }];
const tool = (name, properties) => ({
  type: "function",
  function: {
    name,
    description: "",
    parameters: { type: "object", properties, required: [Object.keys(properties)[0]] },
  },
});
const tools = [
  tool("book", { city: text, nights: whole, pets: { type: "boolean" }, day: text, at: text }),
  tool("order", {
    id: { anyOf: [text, { type: "null" }] },
    sizes: { type: "array", items: whole },
  }),
  tool("find", { query: text }),
];
const sheet = (lines, name = "rows.csv") => tempFile(lines.join("\n"), name);
const repliesIn = async (path) => (await readTraces(path, tools)).map((t) => t.messages.at(-1));

/** An xlsx file. A cell `{ serial }` is a date, counted in days as Excel does. */
async function workbook(worksheets) {
  const cell = (value, at, row) => {
    const place = `r="${"ABCDEFG"[at]}${row}"`;
    if (value === "") return "";
    if (value.serial) return `<c ${place} s="1"><v>${value.serial}</v></c>`;
    if (typeof value === "string") {
      return `<c ${place} t="inlineStr"><is><t>${escape(value)}</t></is></c>`;
    }
    return `<c ${place} t="${typeof value === "boolean" ? "b" : "n"}"><v>${+value}</v></c>`;
  };
  const rowXml = (cells, at) =>
    cells.length
      ? `<row r="${at + 1}">${cells.map((c, i) => cell(c, i, at + 1)).join("")}</row>`
      : "";
  const names = Object.keys(worksheets);
  const each = (write) => names.map((name, at) => write(name, at + 1)).join("");
  const kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
  const files = {
    "workbook.xml": `<workbook xmlns:r="${kinds}"><sheets>${
      each((name, n) => `<sheet name="${name}" sheetId="${n}" r:id="s${n}"/>`)
    }</sheets></workbook>`,
    "_rels/workbook.xml.rels": `<Relationships>${
      each((_, n) => `<Relationship Id="s${n}" Type="${kinds}/worksheet" Target="s${n}.xml"/>`)
    }<Relationship Id="t" Type="${kinds}/styles" Target="styles.xml"/></Relationships>`,
    "styles.xml":
      '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
  };
  for (const [at, name] of names.entries()) {
    const rows = worksheets[name].map(rowXml).join("");
    files[`s${at + 1}.xml`] = `<worksheet><sheetData>${rows}</sheetData></worksheet>`;
  }
  const zip = new ZipFile();
  for (const [name, xml] of Object.entries(files)) zip.addBuffer(Buffer.from(xml), `xl/${name}`);
  zip.end();
  const path = tempFile("", "rows.xlsx");
  Deno.writeFileSync(path, await buffer(zip.outputStream));
  return path;
}

Deno.test("a sheet's row is a trace, with a call, its own reply or the default one", async () => {
  const { traces, notes, formats } = await importTraces(
    sheet([
      "Examples, second draft",
      "",
      "Prompt;Tool;Arguments;Reply;Topic;Owner",
      'Oslo, please;Book;"{""city"": ""Oslo""}";;trips;Bo',
      "Thanks!;;;You're welcome.",
      "Book a room;ask;;In which city?",
      "Sell my car;none;{}",
    ]),
    { tools },
  );
  assert.deepEqual(traces[0], {
    id: "rows-line-4",
    messages: [user("Oslo, please"), calls("book", { city: "Oslo" })],
    tools,
    metadata: { topic: "trips", Owner: "Bo" },
  });
  assert.deepEqual(traces.slice(1).map(({ messages, metadata }) => [messages[1], metadata]), [
    [says("You're welcome."), {}],
    [says("In which city?"), { decision: "ask" }],
    [says(DEFAULT_REPLY), {}],
  ]);
  assert.deepEqual(formats, { sheet: 4 });
  assert.deepEqual(notes.map(({ places }) => places), [["line 4"], ["line 7"]]);
});

Deno.test("a column for each argument is typed by the schema, whatever its name", async () => {
  const path = sheet([
    "request\ttool\tCity\tnights\tpets\tid\tsizes\tquery",
    "A\tbook\t1066\t2\tTRUE",
    "B\torder\t\t\t\t17\t[1, 2]",
    "C\torder\t\t\t\t17",
    "D\tfind\t\t\t\t\t\ttrue",
  ], "rows.tsv");
  assert.deepEqual(await repliesIn(path), [
    calls("book", { city: "1066", nights: 2, pets: true }),
    calls("order", { id: "17", sizes: [1, 2] }),
    calls("order", { id: "17" }),
    calls("find", { query: "true" }),
  ]);
  const questions = await readQuestions(path, ["id"]);
  assert.deepEqual(questions.map(({ question }) => question), ["A", "B", "C", "D"]);
  assert.equal(questions[2].metadata.id, "17");
});

Deno.test("a sheet is refused with each fault, its row and its cure", async () => {
  const faultsOf = async (header, cases) => {
    const path = sheet([header, ...cases.map(([row]) => row)]);
    const lines = (await refusal(() => readTraces(path, tools))).split("\n").slice(1);
    for (const [at, [, fault]] of cases.entries()) {
      assert.match(lines[at], new RegExp(`line ${at + 2}: .*${fault.source}`));
    }
  };
  await faultsOf("prompt,tool,arguments", [
    ["a,bok,{}", /no tool "bok". Use book, order, find/],
    ["a,book,{“city”: “Oslo”}", /straight quotes/],
    ["a,book,{}", /city: expected string.*mend the row/],
    [`a,book,"{'city': 'Oslo', 'nihgts': 2}"`, /no argument "nihgts" \(it has: city, nights/],
    ["a,,{'city': 'Oslo'}", /arguments but no tool/],
    ["a,ask,", /column named reply/],
    [",find,{'query': 'q'}", /prompt is empty/],
  ]);
  await faultsOf("prompt,tool,city,nights,query", [
    ["a,book,Oslo,two,", /nights: expected integer, received string/],
    ['a,book,Oslo,"1,200",', /nights: expected integer.*Write a number as/],
    ["a,book,Oslo,,q", /book has no argument "query"/],
    ["a,,Oslo,,", /arguments but no tool/],
  ]);
});

Deno.test("a table with no column of tools holds questions only", async () => {
  const [questions, examples] = [sheet(["question,answer", "A?,B"]), sheet(["prompt,tool", "A,"])];
  assert.match(
    await refusal(() => readTraces(questions)),
    /holds questions.*no column named "tool"/,
  );
  assert.deepEqual([await isTrainable(questions), await isTrainable(examples)], [false, true]);
  assert.equal(await holdsTraces(examples), false);
});

Deno.test("a workbook is read from its one worksheet of requests, with Excel's row numbers", async () => {
  const Notes = [["Written in May"]];
  const Rows = [
    [],
    ["Our examples"],
    ["prompt", "tool", "city", "nights", "pets", "day", "at"],
    ["Two\nlines", "book", 1066, 2, false, { serial: 46552 }, { serial: 0.8125 }],
    [],
    ["Hello"],
  ];
  const path = await workbook({ Notes, Rows });
  const { traces, places } = await importTraces(path, { tools });
  assert.deepEqual(traces[0].messages, [
    user("Two\nlines"),
    calls("book", { city: "1066", nights: 2, pets: false, day: "2027-06-14", at: "19:30" }),
  ]);
  assert.deepEqual(places, ["row 4", "row 6"]);
  assert.deepEqual((await readQuestions(path)).map(({ place }) => place), places);

  const refused = (sheets) => refusal(async () => readTraces(await workbook(sheets), tools));
  assert.match(await refused({ Train: Rows, Test: Rows }), /several worksheets: Train, Test/);
  assert.match(await refused({ Notes }), /no column named/);
});

Deno.test("spaces around a cell or its quotes are not data", async () => {
  const path = sheet([
    '"prompt", "tool", "city", "reply"',
    'A, book, "Oslo, Norway" ,',
    "B, book,  Rome,",
    'C, , , "Say, ""hi"", then" ',
  ]);
  assert.deepEqual(await repliesIn(path), [
    calls("book", { city: "Oslo, Norway" }),
    calls("book", { city: "Rome" }),
    says('Say, "hi", then'),
  ]);
});

Deno.test("N/A and a dash are empty, unless the schema or the request has them", async () => {
  const path = sheet([
    "prompt,tool,city,day,sign,reply",
    "Check-in,book,Oslo,-,N/A,-",
    "Put N/A.,book,Oslo,N/A,,",
    "Subtract,sum,,,-,",
    "Hello,-,-,,,N/A",
  ]);
  const sum = tool("sum", { sign: { enum: ["+", "-"] } });
  const { traces, notes } = await importTraces(path, { tools: [...tools, sum] });
  assert.deepEqual(traces.map(({ messages }) => messages[1]), [
    calls("book", { city: "Oslo" }),
    calls("book", { city: "Oslo", day: "N/A" }),
    calls("sum", { sign: "-" }),
    says(DEFAULT_REPLY),
  ]);
  assert.deepEqual(notes[0].places, ["line 2 (day, reply)", "line 5 (city)"]);
});

Deno.test("a sheet's big integers are read whole", async () => {
  const id = "1234567890123456789";
  const sheets = [
    ["prompt,tool,city,nights", `A,book,Oslo,${id}`],
    ["prompt,tool,arguments", `A,book,"{'city': 'Oslo', 'nights': ${id}}"`],
  ];
  for (const lines of sheets) assert.ok(JSON.stringify(await repliesIn(sheet(lines))).includes(id));
});
