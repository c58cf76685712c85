import assert from "node:assert/strict";
import { dirname } from "node:path";
import { annotate, loadTasks } from "../../lib/mod.ts";
import { newProject, refusal, tempFile, withEnv } from "../helpers.ts";
import { scriptedModel } from "../scripted_model.ts";

const taskFile = (name, run, examples = [`Say [${name}(x)] x.`]) =>
  `export default { name: "${name}", description: "d", examples: ${JSON.stringify(examples)},
   run: ${run} };`;
const folderWith = (source) => dirname(tempFile(source, "task.ts"));
const only = async (text, replies, options) =>
  await annotate(scriptedModel(replies), text, options);

Deno.test("a call is run and spliced into the user's text, not the model's copy", async () => {
  const text = "The 658,893 people are 11.4% of  5,779,763 <b>in all</b>.";
  const copy = "Sure! The 658893 people are 11.4% of [Calculator(658,893 / 11.4%) -> 9] 5,779,763.";
  const annotation = await only(`${text}\r\n\r\nHello.`, ["calculator.", copy, "None"]);
  const call = "[Calculator(658,893 / 11.4%) -> 5,779,763.16]";
  assert.equal(annotation.text, `${text.replace(" of ", ` of ${call} `)}\n\nHello.`);
  assert.deepEqual(annotation.pieces.map((piece) => piece.task), ["Calculator", null, null]);
  assert.match((await annotation.view().bundle())["text/html"], /&lt;b&gt;in all/);
});

Deno.test("each built-in task gives its tool's result", async () => {
  const { project } = await newProject({ project: { paths_from: "config", today: "2026-12-26" } });
  const copy = "A [Calendar()] [Search(Chelsea manager)] [Calculator(1 / 300)] [QA(Who?)] b";
  const { pieces } = await only("A b", ["Calendar", copy, "Ada"], { project });
  assert.deepEqual(pieces[0].calls.map((call) => call.result), [
    "Saturday 26 December 2026, today",
    "Chelsea's manager is Dario Velluti, who signed a three-year contract. (invented/football.md)",
    "0.0033",
    "Ada",
  ]);
});

Deno.test("bad calls give clear results, and the rest still run", async () => {
  const tasks = [
    ...await loadTasks(folderWith(taskFile("Hangs", "() => new Promise(() => {})"))),
    { name: "Throws", description: "d", examples: [], run: () => JSON.parse("") },
  ];
  const cases = {
    "Calculator(1 / 0)": /^Error: Division by zero/,
    "Calculator(9 ^ 9 ^ 9)": /^Error: The result is too large/,
    "Calculator(Deno.exit())": /^Error: .*can't be worked out/,
    "Weather(Oslo)": /^Error: there is no tool "Weather" \(the tools are: Calculator/,
    "Hangs()": /^Error: the tool gave no result within 0.05 s/,
    "Throws()": /^Error: .*JSON/,
    "Search(x)": /^Error: searching needs a project/,
    "Calculator((1 + 2) * 3)": /^9$/,
  };
  const copy = `A ${Object.keys(cases).map((call) => `[${call}]`).join(" ")} b [Calculator(1 +`;
  const { pieces: [piece] } = await only("A b", ["Calculator", copy], { tasks, toolSeconds: 0.05 });
  Object.values(cases).forEach((expected, at) => assert.match(piece.calls[at].result, expected));
  assert.equal(piece.problems[0], "A call was never closed, so it was not run: [Calculator(1 +");
  assert.deepEqual(
    piece.problems.slice(1).map((problem) => problem.match(/^\[(.*?)\] failed/)[1]),
    Object.keys(cases).slice(0, -1),
  );
});

Deno.test("a tool that fails or gives nothing adds nothing to the text", async () => {
  const filled = (run) =>
    only("It is 4.", ["F", "It is [F(x)] 4."], {
      tasks: [{ name: "F", description: "d", examples: [], run }],
    });
  const values = [undefined, null, " ", NaN, Infinity, new Error("down"), "Error: down"];
  for (const run of [() => Promise.reject("down"), ...values.map((value) => () => value)]) {
    const annotation = await filled(run);
    assert.equal(annotation.text, "It is 4.");
    assert.match(
      annotation.view().text,
      /^It is 4\.\n.*\[F\(x\)\] failed, so it was left out\. Error: (down|the tool gave no result)/,
    );
  }
  assert.equal((await filled(() => 0)).text, "It is [F(x) -> 0] 4.");
  assert.equal((await filled(() => false)).text, "It is [F(x) -> false] 4.");
});

Deno.test("Stop does not wait for a tool", async () => {
  const stop = new AbortController();
  const run = () => new Promise(() => setTimeout(() => stop.abort(new Error("Stopped."))));
  const tasks = [{ name: "F", description: "d", examples: [], run }];
  const options = { tasks, signal: stop.signal, toolSeconds: Infinity };
  await assert.rejects(only("A b", ["F", "A [F()] b"], options), /Stopped/);
});

Deno.test("a model that does not play along leaves the text whole, with the reason", async () => {
  const cases = [
    [["Banana"], /named no task.*Banana/],
    [[""], /named no task/],
    [["QA", "A b"], /wrote no call/],
    [["QA", { text: "", refusal: "policy" }], /refused: policy/],
    [["QA", { text: "A", finish: "length" }], /cut off/],
  ];
  for (const [replies, expected] of cases) {
    const { text, pieces } = await only("A b", replies);
    assert.equal(text, "A b");
    assert.match(pieces[0].problems.join(), expected);
  }
});

Deno.test("a new task is one file, and an edit to it is seen", async () => {
  const file = tempFile(taskFile("Shout", "(text) => text.toUpperCase()"), "shout.ts");
  const shouted = async () => {
    const model = scriptedModel(["Shout", "Say [Shout(Hi)] hi"]);
    const { text } = await annotate(model, "Say hi", { tasks: await loadTasks(dirname(file)) });
    assert.match(JSON.stringify(model.asked[0].messages), /Shout: d.*Say x\./);
    return text;
  };
  assert.equal(await shouted(), "Say [Shout(Hi) -> HI] hi");
  Deno.writeTextFileSync(file, taskFile("Shout", "(text) => text.length"));
  assert.equal(await shouted(), "Say [Shout(Hi) -> 2] hi");
});

Deno.test("a faulty task or text is refused by name", async () => {
  const faults = {
    "export const a = 1;": /task\.ts has 1 fault.*export default/s,
    "export default {": /task\.ts has 1 fault/,
    [taskFile("Two words", "1")]: /2 faults.*name: use a letter.*run:/s,
    [taskFile("none", "() => 1")]: /means no task/,
    [taskFile("F", "() => 1", ["[F(1)] a", "no call", "[G(1)]"])]: /examples\[1\].*examples\[2\]/s,
  };
  for (const [source, expected] of Object.entries(faults)) {
    assert.match(await refusal(() => loadTasks(folderWith(source))), expected);
  }
  const twice = folderWith(taskFile("F", "() => 1"));
  Deno.copyFileSync(`${twice}/task.ts`, `${twice}/copy.ts`);
  assert.match(await refusal(() => loadTasks(twice)), /copy\.ts and task\.ts both define F/);
  assert.match(await refusal(() => loadTasks("nowhere")), /no folder at nowhere/);
  assert.match(await refusal(() => only(" \n", [])), /empty/);
  assert.match(await refusal(() => only("a\n".repeat(10_001), [])), /limit of 20000/);
  assert.match(await refusal(() => only(`a\n${"b".repeat(1001)}`, [])), /Line 2 .*limit of 1000/);
});

Deno.test("Search reads the corpus whatever the provider, and finds one that is added", async () => {
  const { project } = await newProject({ tool: { provider: "tavily", corpus: "mine" } });
  const searched = async () => {
    const replies = ["Search", "It costs [Search(diesel price)] 2."];
    const run = () => only("It costs 2.", replies, { project });
    return (await withEnv({ TAVILY_API_KEY: "" }, run)).pieces[0].calls[0].result;
  };
  assert.match(await searched(), /^Error: Search reads only the project's corpus.*mine/);
  Deno.mkdirSync(project.path("mine"));
  Deno.writeTextFileSync(project.path("mine/d.md"), "The diesel price is 2 euros.\n");
  assert.equal(await searched(), "The diesel price is 2 euros. (d.md)");
});

Deno.test("a call that the text holds is not doubled, and a new one goes outside it", async () => {
  const text = "It makes [Calculator(12 * 35) -> 420] 420 or 840 screws.";
  const model = scriptedModel(["Calculator", text.replace(" or", " or [Calculator(420 * 2)]")]);
  const annotation = await annotate(model, text);
  assert.equal(annotation.text, text.replace(" or", " or [Calculator(420 * 2) -> 840]"));
  assert.match(annotation.pieces[0].problems.join(), /12 \* 35\)\] is in the text already/);
  assert.ok(model.asked[1].options.maxNewTokens > 1024, "there is room for hidden reasoning");
});
