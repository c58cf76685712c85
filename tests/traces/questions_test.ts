import { readQuestions } from "../../lib/traces/questions.ts";
import { holdsTraces } from "../../lib/traces/read.ts";
import {
  announced,
  refusal,
  sharedPath,
  tempDir,
  tempFile,
  testWithSharedData,
} from "../helpers.ts";
import assert from "node:assert/strict";
import { join } from "node:path";
import pl from "nodejs-polars";

const read = (content, name) => readQuestions(tempFile(content, name));
const withoutPlace = (rows) => rows.map(({ place: _, ...row }) => row);

const CLEAN = [
  { id: "007", question: "Rain, or sun?", requiresSearch: true, metadata: { topic: "sky" } },
  { id: "2", question: "2+2?", answer: "4", requiresSearch: false, metadata: {} },
];

Deno.test("questions read the same in every form that people save", async () => {
  const rows = [
    { id: "007", question: "Rain, or sun?", metadata: { requires_search: true, topic: "sky" } },
    { id: 2, Question: "2+2?", answer: 4, requires_search: "false" },
  ];
  const header = ["id", "question", "answer", "requires_search", "topic"];
  const forms = {
    "lines.jsonl": `\uFEFF${JSON.stringify(rows[0])}\r\n\r\n${JSON.stringify(rows[1])}`,
    "list.json": JSON.stringify(rows, null, 2),
    "wrapped.json": JSON.stringify({ version: 1, questions: rows }),
    "comma.csv": `${header}\n007,"Rain, or sun?",,true,sky\n2,2+2?,4,false,\n`,
    "excel.CSV": "My list;;;;\r\n\r\nID;Question ;Answer;Requires Search;topic\r\n" +
      "007;Rain, or sun?;;TRUE;sky\r\n;;;;\r\n2;2+2?;4;no;\r\n",
    "tabs.tsv": `${header.join("\t")}\r007\tRain, or sun?\t\t1.0\tsky\r2\t2+2?\t4\t0.0`,
    "tabs.txt": `${header.join("\t")}\n007\tRain, or sun?\t\t1\tsky\n2\t2+2?\t4\t0`,
    "pandas.csv": "id,question,answer,metadata,metadata.requires_search\n" +
      `007,"Rain, or sun?",,{'topic': 'sky'},True\n2,2+2?,4,,False`,
  };
  for (const [name, text] of Object.entries(forms)) {
    assert.deepEqual(withoutPlace(await read(text, name)), CLEAN, name);
  }
  const path = join(tempDir(), "flat.parquet");
  pl.DataFrame({
    id: ["007", "2"],
    question: ["Rain, or sun?", "2+2?"],
    answer: [null, "4"],
    requires_search: [true, false],
    topic: ["sky", null],
  }).writeParquet(path);
  assert.deepEqual(
    await readQuestions(path),
    CLEAN.map((q, n) => ({ ...q, place: `row ${n + 1}` })),
  );
});

Deno.test("a missing id depends on the question alone, and a repeat gets its own", async () => {
  const ids = async (...file) => (await read(...file)).map(({ id }) => id);
  const plain = await ids("A, b?\nC?\nC?", "q.txt");
  assert.equal(new Set(plain).size, 3);
  assert.deepEqual(await ids("\nquestion\nA, b?\n\n  C?\nC?\n", "q.txt"), plain);
  assert.deepEqual(await ids('Title\n\nquestion\nA, b?\n\n"C?"\nC?', "q.csv"), plain);
  assert.deepEqual(await ids('["A, b?", "C?", "C?"]', "q.json"), plain);
});

Deno.test("every fault is named by its true line", async () => {
  const json =
    '\n{"id": 1, "question": "a"}\n\n{"id": "1", "question": "b"}\n{"question": " "}\n{"q';
  assert.match(
    await refusal(() => read(json)),
    /3 faults.*line 4: the id "1" is also on line 2.*line 5: question: it is empty.*line 6: not usable/s,
  );
  const csv = 'Title\nquestion,requires_search\n"two\nlines",yes\n\nb,maybe\nc, d,no\n"open,no\n';
  assert.match(
    await refusal(() => read(csv, "q.csv")),
    /3 faults.*line 6: requires_search: expected true.*line 7: it has 3 cells.*line 8: its quotes/s,
  );
});

Deno.test("a file that is ambiguous, foreign or past a limit says why", async () => {
  const cases = [
    ["a,b\n1,2", "q.csv", /no column named "question"/],
    ["question,Question\na,b", "q.csv", /line 1: two columns are named/],
    ["question,id\n", "q.csv", /has no rows/],
    ["```json\n[]\n```", "q.json", /Markdown code fence/],
    ['// mine\n[\n"a"\n]', "q.json", /not whole JSON/],
    ["PK", "q.xls", /\.xls files are not read/],
    ["PK", "q.xlsx", /can't be read as an Excel workbook/],
    ["PAR1", "q.parquet", /can't be read as Parquet/],
    ["a\0b\0", "q.txt", /line 1: it holds NUL/],
    ["x".repeat(1e6 + 1), "q.txt", /line 1: .*limit of 1000000/],
    [`question\n${"x".repeat(1e6 + 1)}`, "q.csv", /line 2: .*limit of 1000000/],
    [`[${"[".repeat(40)}${"]".repeat(40)}]`, "q.json", /item 1: .*limit of 32 levels/],
  ];
  for (const [text, name, message] of cases) {
    assert.match(await refusal(() => read(text, name)), message);
  }
});

testWithSharedData("tool-trainer's questions and SimpleQA's table are read", async () => {
  const theirs = await readQuestions(sharedPath("tool_trainer/data/eval.jsonl"));
  assert.deepEqual(
    theirs.map((row) => row.requiresSearch),
    [true, false, true, false, true, true, undefined],
  );
  const simple = await readQuestions(sharedPath("simpleqa/simple_qa_test_set.csv"));
  assert.equal(simple.filter((row) => row.answer && row.metadata.topic).length, 4326);
});

Deno.test("a title is never asked, and a misspelt label is announced", async () => {
  const said = await announced(async () => {
    await read("A?\nName a fruit.", "q.txt");
    assert.match(await refusal(() => read("My list\n\nA?\nB?", "q.txt")), /line 1: .*title/);
    assert.equal((await read("# My list\nA?\nB?", "q.txt")).length, 2);
    await read("question,require_search\nA?,yes", "q.csv");
  });
  assert.equal(said.split("\n").length, 2);
  assert.match(
    said,
    /line 1 is taken for a title.*"require_search" is not read as a label/s,
  );
});

Deno.test("columns may have the names that people give them", async () => {
  for (const name of ["Question", "Request", "Utterance", "Input"]) {
    const sheet = `Title\n${name},Correct answer,Needs search,Owner\nIs the A9 open?,No,yes,Ann`;
    const [{ id: _, ...row }] = await read(sheet, "q.csv");
    assert.deepEqual(row, {
      question: "Is the A9 open?",
      answer: "No",
      requiresSearch: true,
      metadata: { Owner: "Ann" },
      place: "line 3",
    });
    assert.equal(await holdsTraces(tempFile([{ [name]: "A?" }])), false);
  }
  const twoLabels = [{ question: "A?", needs_search: true, should_search: false }];
  assert.match(await refusal(() => read(twoLabels)), /needs_search and should_search differ/);
});

Deno.test('"input" and "request" are not the question where they mean something else', async () => {
  const [row] = await read([{ input: "7", prompt: "Double it." }]);
  assert.deepEqual([row.question, row.metadata], ["Double it.", { input: "7" }]);
  assert.match(await refusal(() => read("prompt,input\nA?,1\n,2", "q.csv")), /line 3: question/);
  assert.match(await refusal(() => read([{ instruction: "Double it.", input: "7" }])), /question/);
  assert.equal((await read("A?\nInput, or output?\nB?", "q.txt")).length, 3);
  assert.equal(await holdsTraces(tempFile([{ request: { messages: [] } }])), true);
});

Deno.test("a question is never taken for the header, and a header may be wrapped", async () => {
  const dog = "Question, can I bring a dog?";
  for (const lines of [["A?", dog, "B, or C?"], [dog, "A?", "B?"], ["Name one.", dog, "B?"]]) {
    for (const file of [[lines.join("\n"), "q.txt"], [`question\n${lines.join("\n")}`, "q.csv"]]) {
      assert.deepEqual((await read(...file)).map(({ question }) => question), lines);
    }
  }
  assert.equal((await read("question, answer\nA?\nB?\nC?\nD?, E", "q.csv")).at(-1).answer, "E");
  const tables = [
    'Question,"Expected\nanswer"\nA?,B',
    '"Expected\nanswer";Question\nB;A?',
    'Questions\nquestion, answer\nA?, "B"',
  ];
  for (const table of tables) {
    const rows = (await read(table, "q.csv")).map((row) => [row.question, row.answer, row.place]);
    assert.deepEqual(rows, [["A?", "B", "line 3"]], table);
  }
  assert.equal((await read('question,"note\nA?,x\n"B?",y', "q.csv")).length, 2);
});

Deno.test("an answer keeps its digits, and what is not read is announced", async () => {
  const [big] = await read('{"question": "A?", "answer": 1234567890123456789}');
  assert.equal(big.answer, "1234567890123456789");
  const said = await announced(async () => {
    await read('{"train": [{"question": "A?", "answer": ["Paris"]}], "test": []}', "q.json");
  });
  assert.match(said, /not "test" beside it.*answer that is a list.*item 1/s);
});

Deno.test("a key in a question is replaced, in its other columns too", async () => {
  const key = "0f3a".repeat(5);
  const sheet = `question,account\nIs api_key=${key} valid?,${key}\n`;
  const [{ question, metadata }] = await read(sheet, "q.csv");
  assert.deepEqual([question, metadata.account], ["Is api_key=[removed] valid?", "[removed]"]);
});

Deno.test("a question's metadata loses its secrets", async () => {
  const [{ metadata }] = await read("question,topic,api_key\nWhy?,sky,SECRET\n", "q.csv");
  assert.deepEqual(metadata, { topic: "sky", api_key: "[removed]" });
});
