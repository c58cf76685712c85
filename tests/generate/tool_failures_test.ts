import assert from "node:assert/strict";
import { cpSync, readFileSync, renameSync } from "node:fs";
import { packagePath, writeJsonLines, writeText } from "../../lib/base/files.ts";
import { estimateGeneration, evaluate, filterTraces } from "../../lib/mod.ts";
import { calls, refusal, result, says, user } from "../helpers.ts";
import { pierTeacher, school } from "./services.ts";

/** What dab99cd wrote while stock.txt was missing, and for a sum with the default tools. */
const RELEASED = packagePath("tests/released/format-1-tool-errors");

const TOOLS = `import { count } from "./count.ts";
export default {
  name: "stock", description: "Count an item.", run: ({ item }) => count(item),
  parameters: { type: "object", properties: { item: { type: "string" } }, required: ["item"] },
};`;
const COUNT = `export function count(item) {
  const at = (name) => new URL(name, import.meta.url);
  Deno.writeTextFileSync(at("runs.txt"), item + " ", { append: true });
  if (item === "nuts") return 3;
  try {
    return Deno.readTextFileSync(at("stock.txt"));
  } catch {
    if (item === "pins") return "Error: no stock.txt";
    if (item === "tacks") return { error: "no stock.txt" };
    if (item === "hooks") return new Promise(() => {});
    throw new Error("no stock.txt");
  }
}`;

function teacher(body) {
  const { role, content } = body.messages.at(-1);
  if (body.model === "pupil") return "Plenty.";
  if (!body.tools) return pierTeacher(body);
  if (role === "tool") return `There are ${content}.`;
  const [verb, rest] = content.replace("What is", "Sum").split(/ (.*)/);
  const expression = rest.replace("times", "*").replace("?", "");
  const call = verb === "Sum"
    ? { name: "calculator", arguments: { expression } }
    : { name: "stock", arguments: { item: rest } };
  return { calls: [call] };
}

async function shop(items) {
  const at = school({
    teacher,
    questions: items.map((id) => ({ id, question: `Count ${id}`, answer: "7" })),
    settings: {
      tool: { module: "tools.ts", built_in: ["calculator"], provider: "local" },
      teacher: { model: "openai:m" },
      generation: { student: "openai:pupil" },
    },
  });
  await writeText(at.path("tools.ts"), TOOLS);
  await writeText(at.path("count.ts"), COUNT);
  return at;
}

const answers = (rows) => rows.map(({ id, messages }) => `${id}: ${messages.at(-1).content}`);
const causes = ({ summary }) =>
  summary.rejected.map(({ filter, reason }) => `${filter}: ${reason}`);
const distinct = ({ requests }) => new Set(requests.map((body) => JSON.stringify(body))).size;

for (const resume of [false, true]) {
  Deno.test(`a tool's failure is held back, and run again (resume: ${resume})`, async () => {
    await using at = await shop(["bolts", "pins", "tacks", "nuts"]);
    assert.deepEqual(causes(await at.generate()), [
      "failed: The tool stock failed. Error: no stock.txt",
      "failed: The tool stock failed. Error: no stock.txt",
      'failed: The tool stock failed. {"error":"no stock.txt"}',
    ]);
    assert.deepEqual(answers(at.rows()), ["nuts: There are 3."]);
    await at.replay({ output: at.path("again.jsonl") });
    assert.equal(at.text("again.jsonl"), at.text());

    await writeText(at.path("stock.txt"), "7");
    assert.deepEqual(causes(await at.generate({ resume })), []);
    assert.equal(at.rows().filter((row) => row.messages[2].content === "7").length, 3);
    assert.deepEqual([at.teacher.requests.length, distinct(at.teacher)], [8, 8]);
    assert.equal(at.text("runs.txt").match(/nuts/g).length, 1);
  });
}

Deno.test("a run gets past any number of rows whose tool fails or times out", async () => {
  const items = Array.from({ length: 10 }, (_, size) => `bolts of size ${size}`);
  await using at = await shop([...items, "hooks", "nuts"]);
  const overrides = { tool: { timeout_seconds: 1 }, generation: { concurrency: 1 } };
  const held = causes(await at.generate({ overrides }));
  assert.deepEqual([held.length, answers(at.rows())], [11, ["nuts: There are 3."]]);
  assert.match(held.at(-1), /no result within 1 s/);
});

Deno.test("an edit to a file that the module imports runs the tool again", async () => {
  await using at = await shop(["nuts"]);
  await at.generate();
  await writeText(at.path("count.ts"), "export const count = () => 4;");
  await at.generate();
  assert.deepEqual([answers(at.rows()), at.teacher.requests.length], [["nuts: There are 4."], 3]);
});

Deno.test("an error of the teacher's own making is filtered, unless it is wanted", async () => {
  await using at = await shop([]);
  await writeJsonLines(at.path("questions.jsonl"), [{ question: "Sum 1/0" }]);
  assert.match(await refusal(at.generate), /tool_error removed 1.*Division by zero/s);
  await at.generate({ overrides: { generation: { skip_filters: ["tool_error"] } } });
  assert.equal(at.rows()[0].messages[2].content, "Error: Division by zero.");
});

Deno.test("no pair is made from a tool's failure, in a question's trace or a given one", async () => {
  await using at = await shop(["bolts", "nuts"]);
  const options = { mode: "preference", output: at.path("pairs.jsonl") };
  assert.match(causes(await at.generate(options)).join(), /^failed: The tool stock failed/);
  await writeText(at.path("stock.txt"), "7");
  await at.generate({ ...options, resume: true });
  assert.deepEqual(at.rows("pairs.jsonl").map(({ id }) => id), ["bolts", "nuts"]);

  const trace = (item, content) => ({
    id: item,
    messages: [user(`Count ${item}`), calls("stock", { item }), result(content), says("So.")],
  });
  await writeJsonLines(at.path("given.jsonl"), [trace("bolts", "Error: down"), trace("nuts", "3")]);
  const run = await at.generate({ ...options, input: at.path("given.jsonl") });
  assert.deepEqual(causes(run), ["tool_error: a tool gave Error: down"]);
});

Deno.test("an evaluation that goes on runs a failed tool again", async () => {
  await using at = await shop(["bolts"]);
  const options = {
    models: ["openai:m"],
    benchmark: `local:${at.path("questions.jsonl")}`,
    output: at.path("scores"),
    resume: true,
  };
  const answer = async () => (await at.step(evaluate)(options)).rows["openai:m"][0].answer;
  assert.match(await answer(), /Error: no stock/);
  await writeText(at.path("stock.txt"), "7");
  assert.deepEqual([await answer(), at.teacher.requests.length], ["There are 7.", 3]);
});

function released() {
  const at = school({ teacher });
  cpSync(RELEASED, at.root, { recursive: true });
  renameSync(at.path("stored"), at.path("outputs"));
  return at;
}

for (const resume of [false, true]) {
  Deno.test(`format 1: a cached tool error is never a result (resume: ${resume})`, async () => {
    await using at = released();
    const options = {
      input: at.path("data/stock_questions.jsonl"),
      output: at.path("outputs/stock.jsonl"),
      overrides: { tool: { module: "tools.ts" } },
      resume,
    };
    const filtered = await at.step(filterTraces)({ input: options.output });
    assert.deepEqual(filtered.removed.map(({ filter }) => filter), ["tool_error"]);
    const replayed = await at.replay({ ...options, output: at.path("again.jsonl") });
    assert.deepEqual(causes(replayed), [
      "failed: The tool stock failed. Error: stock.txt is missing",
    ]);
    assert.equal((await at.step(estimateGeneration)(options)).summary.rows, 1);

    await writeText(at.path("stock.txt"), "7");
    await at.generate(options);
    assert.deepEqual(answers(at.rows("outputs/stock.jsonl")), [
      "bolts: There are 7.",
      "nuts: There are 3.",
    ]);
    assert.equal(at.teacher.requests.length, 1);
  });
}

Deno.test("format 1: a sum that was cached without the calculator does not list it", async () => {
  await using at = released();
  const input = at.path("data/questions.jsonl");
  await at.replay({ input });
  const stored = readFileSync(at.path("outputs/search.jsonl"), "utf8").trim().split("\n");
  assert.deepEqual(at.rows().map((row) => row.messages), stored.map((l) => JSON.parse(l).messages));
  assert.deepEqual(at.rows().map(({ tools }) => tools.length), [3, 1]);

  await at.generate({ input });
  assert.deepEqual(at.rows().map(({ tools }) => tools.length), [3, 3]);
  assert.deepEqual([at.rows()[1].messages[2].content, at.teacher.requests.length], ["391", 2]);
});
