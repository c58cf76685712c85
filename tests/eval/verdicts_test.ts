import assert from "node:assert/strict";
import { jsonLines, packagePath } from "../../lib/base/files.ts";
import { loadData } from "../../lib/mod.ts";
import {
  calls,
  refusal,
  result,
  says,
  sharedPath,
  tempFile,
  testWithSharedData,
  user,
} from "../helpers.ts";
import { exam } from "./exam.ts";

const TOOLS = `
const tool = (name, properties, run) =>
  ({ name, description: name, parameters: { type: "object", properties, required: [Object.keys(properties)[0]] }, run });
const [text, number] = [{ type: "string" }, { type: "number" }];
export default [
  tool("multiply", { a: number, b: number }, ({ a, b }) => a * b),
  tool("book", { city: text, nights: number }, () => ({ ok: true })),
  tool("weather", { city: text }, () => ({ degrees: 20 })),
  tool("refund", { order: text, amount: number }, ({ order }) => "Refunded " + order),
  tool("mail", { body: text }, () => ({ status: "ok", code: 200 })),
  tool("broken", { city: text }, () => { throw new Error("no data"); }),
];`;

const calling = (name, args, ...more) => ({ calls: [{ name, arguments: args }, ...more] });
const trace = (id, ...turns) => ({ id, messages: [user(id), ...turns] });

/** `scripts` has the model's replies to each question, in turn. */
function sitting(scripts, { settings, files = {}, ...rest } = {}) {
  const model = (body) => {
    const script = scripts[body.messages.findLast(({ role }) => role === "user").content];
    const own = script[body.model] ?? script;
    return own[body.messages.filter(({ role }) => role === "assistant").length] ?? own.at(-1);
  };
  const at = exam({ model, settings, ...rest });
  for (const [name, text] of Object.entries(files)) Deno.writeTextFileSync(at.path(name), text);
  const on = (file, options) =>
    at.evaluate({ benchmark: `local:${file}`, judge: undefined, ...options });
  return { ...at, on };
}
const withOwnTools = {
  settings: { tool: { module: "tools.ts", provider: "local" } },
  files: { "tools.ts": TOOLS },
};
const verdictsOf = ({ rows, summary }) =>
  Object.fromEntries(rows[summary.model].map((row) => [row.id, row.verdict]));

Deno.test("each row gets the first verdict that applies", async () => {
  const sum = [calls("calculator", { expression: "3*4" }), result("12"), says("That makes 12.")];
  const pier = '{"results": [{"title": "Piers", "url": "u", "snippet": "It is 8 metres long."}]}';
  const search = [calls("web_search", { query: "pier 1" }), result(pier), says("8 metres.")];
  const day = [
    calls("calendar", { add_days: 2 }),
    result("Wednesday 8 January 2025, 2 days from today"),
    says("It's Wednesday 8 January 2025."),
  ];
  const calculate = (expression) => calling("calculator", { expression });
  const cases = {
    "the same sum": [sum, [calculate("4 * 3"), "It is twelve."], "done"],
    "no call": [sum, ["12"], "wrong_decision"],
    "another tool": [sum, [calling("calendar", {}), "12"], "wrong_decision"],
    "another tool, badly": [sum, [calling("web_search", {}), "12"], "wrong_decision"],
    "no JSON": [sum, [calling("calculator", '{"expression": ')], "malformed"],
    "off the schema": [sum, [calling("calculator", { sum: "3*4" }), "12"], "malformed"],
    "mended": [sum, [calling("calculator", { sum: "3*4" }), calculate("3*4"), "12"], "done"],
    "another sum": [sum, [calculate("3+4"), "12"], "wrong_arguments"],
    "misread": [sum, [calculate("3*4"), "It is 21."], "wrong_answer"],
    "never stops": [sum, [calculate("3*4")], "wrong_answer"],
    "another query": [search, [
      calling("web_search", { query: "length of jetty 1" }),
      "Eight metres.",
    ], "done"],
    "nothing found": [
      search,
      [calling("web_search", { query: "hidden pier" }), "8 metres."],
      "wrong_arguments",
    ],
    "made up": [search, [calling("web_search", { query: "pier 1" }), "80 metres."], "wrong_answer"],
    "the trace's day": [day, [calling("calendar", { date: "2025-01-08" }), "8 January."], "done"],
    "a day out": [day, [calling("calendar", { add_days: 3 }), "9 January."], "wrong_arguments"],
    "What is Australia's capital?": [[says("Canberra.")], ["Queensland."], "wrong_answer"],
    "How are you?": [[says("Fine.")], ["Very well."], "done"],
    "Hi": [[says("Hello.")], [calling("calculator", "{")], "wrong_decision"],
  };
  const each = (of) => Object.entries(cases).map(([id, parts]) => [id, of(id, ...parts)]);
  await using at = sitting(Object.fromEntries(each((_, __, script) => script)));
  const traces = each((id, turns) => ({
    ...trace(id, ...turns),
    metadata: { today: "2025-01-06" },
  }));
  const report = await at.on(tempFile(traces.map(([, row]) => row)));
  assert.deepEqual(verdictsOf(report), Object.fromEntries(each((_, __, ___, verdict) => verdict)));

  const { task, n_done_unchecked } = JSON.parse(at.text("scores/summary.json"));
  assert.deepEqual(task.verdicts, {
    wrong_decision: 4,
    malformed: 2,
    wrong_arguments: 3,
    wrong_answer: 4,
    done: 5,
  });
  assert.deepEqual([task.done.value, task.done.n, n_done_unchecked], [5 / 18, 18, 1]);
  for (const { verdict, scores } of at.rows("scores/failures.jsonl")) {
    assert.equal(scores.correct, verdict === "done");
  }
  assert.match(`${report.view()}`, /^openai:keen finishes 5 of 18 tasks.*first decision is right/);
  assert.match(`${report.confusion()}`, /calculator.*4 \(1 done\)/);
  assert.match(
    `${report.losses()}`,
    /right decision.* 14, after 4 wrong decision.*\ndone .* 5, after 4 wrong answer/s,
  );
});

Deno.test("a user's tool is judged by its result, but only if that shows the arguments", async () => {
  const rows = [
    ["swapped", "multiply", { a: 3, b: 4 }, [calling("multiply", { a: 4, b: 3 }), "12"], "done"],
    [
      "misread",
      "multiply",
      { a: 5, b: 6 },
      [calling("multiply", { a: 5, b: 6 }), "31"],
      "wrong_answer",
    ],
    ["right", "book", { city: "Oslo", nights: 2 }, [
      calling("book", { nights: 2, city: "oslo" }),
      "Booked.",
    ], "done"],
    [
      "always ok",
      "book",
      { city: "Oslo" },
      [calling("book", { city: "Ossos" }), "Booked."],
      "wrong_arguments",
    ],
    [
      "part of a name",
      "book",
      { city: "New York" },
      [calling("book", { city: "York" }), "Booked."],
      "wrong_arguments",
    ],
    ["short", "book", { city: "Lima", nights: 1 }, [
      calling("book", { city: "Lima", days: 1 }),
      "Booked.",
    ], "wrong_arguments"],
    ["twice", "book", { city: "Pune" }, [
      calling("book", { city: "Pune" }, { name: "book", arguments: { city: "Goa" } }),
      "Booked.",
    ], "wrong_arguments"],
    [
      "always 20",
      "weather",
      { city: "Oslo" },
      [calling("weather", { city: "Ossos" }), "20"],
      "wrong_arguments",
    ],
    [
      "invented",
      "weather",
      { city: "Lima" },
      [calling("weather", { city: "Lima" }), "35 degrees"],
      "wrong_answer",
    ],
    [
      "failing",
      "broken",
      { city: "Lima" },
      [calling("broken", { city: "Lima" }), "Sunny."],
      undefined,
    ],
    ["too much", "refund", { order: "A1", amount: 10 }, [
      calling("refund", { order: "A1", amount: 99 }),
      "Done.",
    ], "wrong_arguments"],
    ["again", "refund", { order: "A2" }, [
      calling("refund", { order: "A2" }),
      calling("refund", { order: "A2" }),
      "Done.",
    ], "wrong_arguments"],
    ["on and on", "refund", { order: "A3" }, [calling("refund", { order: "A3" })], "wrong_answer"],
    ["unasked", "refund", { order: "A4" }, [
      calling("refund", { order: "A4" }),
      calling("book", { city: "Goa" }),
      "Done.",
    ], "wrong_arguments"],
    ["denied", "refund", { order: "A5" }, [
      calling("refund", { order: "A5" }),
      "I can't do refunds.",
    ], "wrong_answer"],
    ["the opposite", "mail", { body: "I will be at the meeting" }, [
      calling("mail", { body: "I will not be at the meeting" }),
      "Sent.",
    ], "wrong_arguments"],
    ["reworded", "mail", { body: "I will be at the meeting" }, [
      calling("mail", { body: "I'll be at the meeting" }),
      "Sent.",
    ], "done"],
    [
      "signless",
      "multiply",
      { a: -2, b: 4 },
      [calling("multiply", { a: -2, b: 4 }), "It is 8."],
      "wrong_answer",
    ],
    ["vague", "ask", undefined, ["Which city?"], "done"],
    ["guessed", "ask", undefined, ["Booked."], "wrong_decision"],
    ["impossible", "Decline", undefined, ["I can't do that."], "done"],
    ["hello", "", undefined, ["How can I help?"], "done"],
  ];
  await using at = sitting(
    Object.fromEntries(rows.map(([id, , , script]) => [id, script])),
    withOwnTools,
  );
  const quoted = (args) => args ? `"${JSON.stringify(args).replaceAll('"', '""')}"` : "";
  const lines = rows.map(([id, tool, args]) => `${id};${id};${tool};${quoted(args)}`);
  const report = await at.on(
    tempFile(["Test set", "ID;Prompt;Tool;Arguments", ...lines].join("\r\n"), "sheet.csv"),
  );
  assert.deepEqual(
    verdictsOf(report),
    Object.fromEntries(rows.map(([id, , , , verdict]) => [id, verdict])),
  );
  const { argument_mistakes, flagged, decision } = report.summary;
  assert.deepEqual(argument_mistakes.map(Object.values), [
    ["book", "city", "wrong", 3],
    ["book", "nights", "missing", 1],
    ["book", "days", "added", 1],
    ["weather", "city", "wrong", 1],
    ["refund", "amount", "wrong", 1],
    ["mail", "body", "wrong", 1],
  ]);
  assert.deepEqual([flagged.tool_failed, decision.recall["ask the user"].value], [
    ["failing"],
    0.5,
  ]);

  const byColumn = tempFile(
    "id,request,tool,city,nights\nright,right,book,Oslo,2\nshort,short,book,Lima,1\n",
    "a.csv",
  );
  assert.deepEqual(verdictsOf(await at.on(byColumn)), { right: "done", short: "wrong_arguments" });
});

Deno.test("a sheet with no arguments fails a call too many, and an answer that never came", async () => {
  const parameters = { type: "object", properties: { city: { type: "string" } } };
  const later = { name: "later", description: "Has no function.", parameters };
  const book = (city) => ({ name: "book", arguments: { city } });
  await using at = sitting({
    two: [{ calls: [book("Oslo"), book("Goa")] }, "Booked."],
    twice: [{ calls: [book("Oslo"), book("Oslo")] }, "Booked."],
    unasked: [calling("refund", { order: "A1" }, book("Oslo")), "Booked."],
    due: [calling("later", { city: "Oslo" })],
    undue: [calling("later", { city: "Oslo" })],
  }, {
    settings: { tool: { ...withOwnTools.settings.tool, list: "tools.json" } },
    files: { "tools.ts": TOOLS, "tools.json": JSON.stringify([later]) },
  });
  const sheet = "id,prompt,tool,answer\ntwo,two,book,\ntwice,twice,book,\nunasked,unasked,book,\n" +
    "due,due,later,Rain";
  const report = await at.on(tempFile(sheet, "a.csv"));
  assert.deepEqual(verdictsOf(report), {
    two: "done",
    twice: "wrong_arguments",
    unasked: "wrong_arguments",
    due: "done",
  });
  assert.equal(report.summary.metrics.right_arguments, undefined);

  const questions = "question,answer,requires_search\nundue,Rain,\nundue,Sun,false";
  const { rows, summary } = await at.on(tempFile(questions, "b.csv"));
  assert.deepEqual(
    rows[summary.model].map(({ verdict, why }) => [verdict, why]),
    Array(2).fill(["wrong_answer", "It called later, which can't run here, and never answered."]),
  );
});

Deno.test("a check that can only fail an answer is in no accuracy", async () => {
  const weather = calling("weather", { city: "Lima" });
  await using at = sitting({ a: [weather, "It is mild [1]."], b: [weather, "35."] }, withOwnTools);
  const sheet = "id,prompt,tool,city\na,a,weather,Lima\nb,b,weather,Lima";
  const report = await at.on(tempFile(sheet, "a.csv"));
  assert.deepEqual(verdictsOf(report), { a: "done", b: "wrong_answer" });
  const { answer_accuracy, f_score } = report.summary.metrics;
  assert.deepEqual([answer_accuracy, f_score], [undefined, undefined]);
});

Deno.test("with no answer on record, one that chat would mark is not done", async () => {
  const search = (id) => trace(id, calls("web_search", { query: "pier 1" }));
  const reads = [calling("web_search", { query: "pier 1" }), "8 metres."];
  const scripts = {
    "How long is pier 1?": reads,
    "How long is the pier at Tartu?": reads,
    "yo": ["I'm sorry, I couldn't find that."],
    "hi": ["Hello! I can't tell you how glad I am."],
  };
  await using at = sitting(scripts);
  const rows = Object.keys(scripts)
    .map((id) => id.includes("pier") ? search(id) : trace(id, says("Hello!")));
  const report = await at.on(tempFile(rows));
  const scored = report.rows[report.summary.model];
  assert.deepEqual(scored.map(({ verdict, grounded }) => [verdict, grounded]), [
    ["done", true],
    ["wrong_answer", false],
    ["wrong_answer", undefined],
    ["done", undefined],
  ]);
  assert.match(scored[1].why, /no result mentions Tartu/);
});

Deno.test("a sheet's query may be worded otherwise, if that finds the answer", async () => {
  const searching = (query) => [calling("web_search", { query }), "8 metres."];
  await using at = sitting({ a: searching("length of jetty 1"), b: searching("hidden jetty") });
  const lines = [..."ab"].map((id) => `${id},${id},web_search,pier size,8 metres`);
  const report = await at.on(
    tempFile(["id,prompt,tool,query,answer", ...lines].join("\n"), "a.csv"),
  );
  assert.deepEqual(verdictsOf(report), { a: "done", b: "wrong_arguments" });
});

Deno.test("a trace's call that ends in an error is due, and so is its answer", async () => {
  const [lima, sorry] = [calling("broken", { city: "Lima" }), "I couldn't find that city."];
  const scripts = {
    right: [lima, sorry],
    elsewhere: [calling("broken", { city: "Goa" }), sorry],
    invented: [lima, "It is sunny."],
  };
  await using at = sitting(scripts, withOwnTools);
  const turns = [calls("broken", { city: "Lima" }), result("Error: no data"), says(sorry)];
  const report = await at.on(tempFile(Object.keys(scripts).map((id) => trace(id, ...turns))));
  assert.deepEqual(verdictsOf(report), {
    right: "done",
    elsewhere: "wrong_arguments",
    invented: "wrong_answer",
  });
  assert.deepEqual(report.summary.flagged.tool_failed, []);
});

Deno.test("a sheet's faults are named by line, before anything is asked", async () => {
  await using at = sitting({}, withOwnTools);
  const sheet = [
    "prompt,tool,arguments",
    "a,bok,{}",
    "b,book,{“city”: “Oslo”}",
    'c,book,"{""nights"": 2}"',
    'd,,"{""city"": ""Oslo""}"',
  ];
  assert.match(
    await refusal(() => at.on(tempFile(sheet.join("\n"), "sheet.csv"))),
    /line 2: there is no tool "bok". Use multiply.*line 3: .*straight quotes.*line 4: wrong arguments for book \(city.*line 5: it has arguments but no tool/s,
  );
  assert.equal(at.requests(), 0);
});

Deno.test("a tool with no function gives the trace's result, to the trace's call only", async () => {
  const tools = [{
    function: {
      name: "stock",
      parameters: { type: "object", properties: { item: { type: "string" } } },
    },
  }];
  const turns = [calls("stock", { item: "nails" }), result("40"), says("There are 40.")];
  const [nails, screws] = ["nails", "screws"].map((item) => calling("stock", { item }));
  await using at = sitting({
    a: [nails, "40 left."],
    b: [nails, "4 left."],
    c: [screws, "40"],
    d: [nails],
  });
  const traces = [...[..."abc"].map((id) => trace(id, ...turns)), trace("d", turns[0])];
  const report = await at.on(tempFile(traces.map((row) => ({ ...row, tools }))));
  assert.deepEqual(verdictsOf(report), {
    a: "done",
    b: "wrong_answer",
    c: "wrong_arguments",
    d: "done",
  });
  assert.deepEqual([report.summary.flagged.tool_not_run.length, report.summary.n_done_unchecked], [
    4,
    1,
  ]);
});

Deno.test("the limit on a reply comes from the data, and a row that hits it is named", async () => {
  const long = { city: "word ".repeat(1000).trim() };
  const scripts = {
    long: [calling("book", long), "Booked."],
    endless: [{ ...calling("book", '{"city": "a a a'), cutOff: true }],
  };
  await using at = sitting(scripts, withOwnTools);
  const report = await at.on(
    tempFile([trace("long", calls("book", long)), trace("endless", calls("book", { city: "a" }))]),
  );
  const { max_new_tokens, flagged, decision } = report.summary;
  assert.ok(max_new_tokens > 2000 && at.teacher.requests[0].max_tokens === max_new_tokens);
  assert.deepEqual([flagged.cut_off, decision.accuracy.value], [["endless"], 1]);
  assert.deepEqual(verdictsOf(report), { long: "done", endless: "wrong_answer" });
  assert.match(at.text("scores/report.md"), /Cut off at \d+ tokens.*: 1 \(endless\)/);
});

Deno.test("an answer that tuning has lost is shown, and a bare question has no verdict", async () => {
  const [australia, spain] = ["What is Australia's capital?", "What is Spain's capital?"];
  await using at = sitting({
    [australia]: { before: ["It is Canberra, not Sydney."], after: ["Queensland."] },
    [spain]: ["Madrid."],
    "Hi": ["Hello."],
  });
  const file = tempFile(`question,answer\n${australia},Canberra\n${spain},Madrid\nHi,\n`, "q.csv");
  const report = await at.on(file, { models: ["openai:before", "openai:after"] });
  const { differences: [{ forgotten, metrics }], task, n_nothing_to_check } = report.summary;
  assert.deepEqual([forgotten.length, metrics.direct_answer_accuracy.value], [1, -0.5]);
  assert.match(`${report.forgotten()}`, /Australia.*Canberra.*not Sydney.*Queensland/);
  assert.deepEqual([task.done.n, n_nothing_to_check], [2, 1]);
});

Deno.test("--decisions-only runs no tool and claims no task", async () => {
  await using at = exam();
  const { summary } = await at.evaluate({ decisionsOnly: true });
  assert.deepEqual([summary.task, summary.decision.accuracy.value, at.search.requests.length], [
    null,
    0.6,
    0,
  ]);
});

Deno.test("the spending cap holds for an evaluation", async () => {
  await using at = exam({ settings: { generation: { max_cost: 0.00001 } } });
  const paid = { models: ["openai:gpt-4o-mini"], judge: "match" };
  assert.match(await refusal(() => at.evaluate(paid)), /could pass its cap/);
  assert.equal(at.requests(), 0);
});

testWithSharedData(
  "traces in other formats, and a sheet of the traces' tools, are scored",
  async () => {
    await using at = exam({ model: () => "Hello." });
    for (
      const name of [
        "sharegpt_glaive_toolcall.json",
        "anthropic_tool_use.jsonl",
        "xlam_like_sealtools.json",
      ]
    ) {
      const benchmark = `local:${sharedPath(`formats/${name}`)}`;
      const { task } = (await at.evaluate({ benchmark, limit: 10, judge: "match" })).summary;
      assert.ok(task.done.n === 10 && task.verdicts.wrong_decision > 0, name);
    }
    const listed = JSON.parse(Deno.readTextFileSync(sharedPath("snips/tools.json")));
    const tools = (listed.tools ?? listed).map((t) =>
      t.function ? t : { function: { ...t, parameters: t.inputSchema ?? t.parameters } }
    );
    Deno.mkdirSync(at.path("data"));
    Deno.writeTextFileSync(
      at.path("data/traces.jsonl"),
      jsonLines([{ ...trace("a", says("A")), tools }]),
    );
    const { summary } = await at.evaluate({
      benchmark: `local:${sharedPath("snips/test.csv")}`,
      limit: 20,
    });
    assert.deepEqual([summary.n_available, summary.task.verdicts.wrong_decision], [347, 20]);
  },
);

Deno.test("a model that repeats the starter's held-out traces finishes every task", async () => {
  const data = (name) => packagePath(`data/${name}`);
  const settings = {
    data: { traces: data("traces.jsonl") },
    tool: { provider: "local", corpus: data("corpus") },
    evaluation: { held_out_rows: null, concurrency: 8 },
  };
  const keyOf = ({ messages, tools = [] }) =>
    JSON.stringify([
      messages.filter((m) => m.role === "user").map((m) => m.content),
      tools.map((tool) => tool.function.description),
    ]);
  const traces = new Map();
  const model = (asked) => {
    const { messages, metadata } = traces.get(keyOf(asked));
    // Most sums end at their call, and so do searches for details, which have no answer.
    const ending = { content: metadata.answer ?? "I couldn't find that." };
    const { content, tool_calls } = messages[asked.messages.length] ?? ending;
    return tool_calls ? { calls: tool_calls.map((call) => call.function) } : content;
  };
  await using at = exam({ model, settings });
  for (const trace of (await at.step(loadData)()).test) traces.set(keyOf(trace), trace);
  const { summary, rows } = await at.evaluate({ benchmark: "test", judge: "match" });
  assert.deepEqual(
    rows[summary.model].filter((row) => row.verdict !== "done").map(({ id, why }) => [id, why]),
    [],
  );
  assert.ok(summary.task.done.n > 500 && "decline to help" in summary.decision.recall);
});
