import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeText } from "../../lib/base/files.ts";
import { prepareCourse } from "../../lib/cli/course.ts";
import { initProject } from "../../lib/config/init.ts";
import { openChat } from "../../lib/mod.ts";
import { announced, lightModel, newProject, tempDir, tempFile, tt } from "../helpers.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";

async function json(args, options) {
  const { code, stdout, stderr } = await tt([...args, "--json"], options);
  assert.equal(code, 0, stderr);
  return { ...JSON.parse(stdout), stderr };
}

Deno.test("exit codes: 0 done, 2 bad usage, 1 any other failure", async () => {
  assert.equal((await tt(["eval", "--help"])).code, 0);
  for (const args of [["nope"], ["init", "--preset", "huge"], ["eval", "--model", "x"], []]) {
    assert.equal((await tt(args)).code, 2, String(args));
  }
  const { code, stdout, stderr } = await tt(["train", "--json"], { cwd: tempDir() });
  assert.equal(code, 1);
  assert.match(JSON.parse(stdout).error, /no config\.yaml/);
  assert.doesNotMatch(stderr, /\n\s+at /);
});

Deno.test("init, validate and doctor work in an empty folder", async () => {
  const cwd = tempDir();
  assert.equal((await json(["init"], { cwd })).config, "config.yaml");
  const { splits, warnings } = await json(["validate"], { cwd });
  assert.deepEqual([splits.map(({ split }) => split), warnings], [
    ["train", "validation", "test"],
    [],
  ]);
  const faulty = await tt(["validate", "--data", tempFile("{}\nx")], { cwd });
  assert.equal(faulty.code, 1);
  assert.match(faulty.stderr, /line 1: .*line 2: /s);

  const { outlooks } = await json(["doctor"], { cwd });
  assert.deepEqual(outlooks.map(({ name }) => name), ["quick", "cpu", "t4", "7b", "your config"]);
  const billions = outlooks.map(({ parameters }) => (parameters / 1e9).toPrecision(2));
  assert.deepEqual(billions, ["0.13", "0.36", "1.7", "7.6", "0.13"]);
  assert.equal(outlooks[4].seconds, outlooks[0].seconds);
});

Deno.test("annotate takes a hosted spec, standard input and the project's tasks", async () => {
  const { config, project } = await newProject();
  await writeText(
    project.path("tasks/twice.ts"),
    'export default { name: "Twice", description: "d", examples: ["[Twice(1)]"], run: (n) => 2 * n }',
  );
  await using server = serveOpenAI(({ messages }) => {
    if (/^Say which/.test(messages[0].content)) return "Twice";
    return "It is [Twice(4)] 8. [Twice(";
  });
  const args = ["annotate", "-", "--model", "openai:any", "--config", config];
  const { stdout, stderr } = await tt(args, { input: "It is 8.\r\n", env: server.env });
  assert.equal(stdout, "It is [Twice(4) -> 8] 8.\n");
  assert.match(stderr, /Line 1: A call was never closed/);
  const empty = await tt(["annotate", " "], { cwd: tempDir() });
  assert.deepEqual([empty.code, empty.stderr], [
    1,
    "The text is empty. Give a sentence to annotate.\n",
  ]);
});

Deno.test("the flow, from the command line", async (t) => {
  const { config, project } = await newProject({
    training: { base_model: await lightModel(), max_traces: 16, validation_traces: 2 },
    evaluation: { held_out_rows: 4, max_new_tokens: 4 },
    chat: { max_new_tokens: 4 },
  }, { oneIn: 10 });
  const step = (...args) => json([...args, "--config", config]);
  const { job, summary } = await json(["demo", "--path", project.root]);

  await t.step("demo compares both models; train, merge and cancel find its work", async () => {
    assert.deepEqual([summary.n, summary.model, summary.compared_with[0].model], [
      4,
      "tuned",
      "base",
    ]);
    const again = await step("train");
    assert.deepEqual([again.id, again.state], [job.id, "done"]);
    assert.match(again.stderr, /already done/);
    assert.equal((await step("merge")).job, job.id);
    assert.deepEqual((await step("cancel")).cancelled, []);
  });

  await t.step(
    "eval scores a file of questions, and leaves out one that was trained on",
    async () => {
      const { steps } = JSON.parse(
        Deno.readTextFileSync(project.output("jobs", job.id, "plan.json")),
      );
      const trained = Deno.readTextFileSync(project.path("data/traces.jsonl")).split("\n")
        .find((line) => line.includes(`"${steps[0].traces[0]}"`));
      const file = tempFile([
        { id: "a", question: "Rain today?", should_search: true },
        { id: "b", question: "Hello there", metadata: { requires_search: false } },
        { id: "c", question: JSON.parse(trained).messages[0].content },
      ]);
      const output = tempDir();
      const flags = ["--benchmark", `local:${file}`, "--output", output, "--decisions-only"];
      const { stderr: _, ...printed } = await step("eval", "--model", "tuned", ...flags);
      const saved = JSON.parse(Deno.readTextFileSync(join(output, "summary.json")));
      assert.deepEqual(saved, printed);
      // Random weights never open a call, so they are right on one class of the two.
      assert.deepEqual([saved.n, saved.n_labelled, saved.decision.balanced_accuracy], [2, 2, 0.5]);
      assert.deepEqual([saved.n_seen_in_training, saved.excluded[0].ids], [0, ["c"]]);
    },
  );

  await t.step("a threshold is chosen for a budget, and chat and eval then use it", async () => {
    const chosen = await step("threshold", "--budget", "0.3");
    assert.ok(chosen.searches_per_question <= 0.3 && chosen.accuracy.n === 4);
    // Random weights call nothing well, so never calling is best.
    assert.equal(chosen.threshold, 1);
    const file = tempFile([{ question: "Who?", answer: "Ann" }, {
      question: "Why?",
      answer: "So",
    }]);
    const flags = ["--benchmark", `local:${file}`, "--curve", "--output", tempDir()];
    const { threshold, curve, n_problems } = await step(
      "eval",
      "--model",
      `job:${job.id}`,
      ...flags,
    );
    assert.deepEqual([threshold, curve.measure, curve.points.length, n_problems], [
      1,
      "answer",
      3,
      2,
    ]);
    const onTest = await tt([
      "threshold",
      "--budget",
      "1",
      "--benchmark",
      "test",
      "--config",
      config,
    ]);
    assert.match(onTest.stderr, /would flatter/);
  });

  await t.step(
    "tool-trainer's adapter gets the staged loop, and a word on its prompts",
    async () => {
      const theirs = tempDir();
      await step("train", "--output", theirs);
      assert.ok(existsSync(join(theirs, "threshold.json")));
      Deno.writeTextFileSync(join(theirs, "metadata.json"), '{"tool_trainer_version": "0.4.1"}');
      Deno.removeSync(project.path("prompts/router.txt"));
      const model = `hf:${await lightModel()}+lora:${theirs}`;
      const { loop, n, stderr } = await step("eval", "--teacher-model", model, "--limit", "1");
      assert.deepEqual([loop, n], ["staged", 1]);
      assert.match(stderr, /tool-trainer trained .*lacks router\.txt,/s);
    },
  );

  await t.step(
    "a benchmark's row that is too long is counted, and the rest are scored",
    async () => {
      const rows = ["word ".repeat(5000), "Hi"].map((content, at) => (
        { id: `irrelevance_${at}`, question: [[{ role: "user", content }]], function: [] }
      ));
      const benchmark = `bfcl:${tempFile(rows, "BFCL_v4_irrelevance.json")}`;
      const { n_failed, categories } = await step(
        "eval",
        "--model",
        "base",
        "--benchmark",
        benchmark,
      );
      assert.deepEqual([n_failed, categories.irrelevance.n], [1, 1]);
    },
  );

  await t.step("chat answers each line of its input", async () => {
    const input = "Hi\n\n/reset\nBye\n";
    const { stdout, stderr } = await tt(["chat", "--json", "--config", config], { input });
    assert.match(stderr, /Using the threshold saved with this model, 1\.00/);
    const turns = stdout.trim().split("\n").map((line) => JSON.parse(line));
    assert.deepEqual(
      turns.map(({ messages }) => messages[0].role),
      ["assistant", "assistant"],
      stderr,
    );
  });

  await t.step(
    "a job or its adapter's folder chats with the threshold that is kept there",
    async () => {
      const copy = tempDir();
      await step("train", "--output", copy);
      for (const model of [`job:${job.id}`, `hf:${await lightModel()}+lora:${copy}`]) {
        await using chat = await openChat(project, { model });
        const asked = [];
        const reply = chat.model.chat.bind(chat.model);
        chat.model.chat = (
          messages,
          options,
        ) => (asked.push(options.threshold), reply(messages, options));
        await chat.say("Hi");
        assert.deepEqual(asked, [1]);
      }
    },
  );

  await t.step("a result says when its inputs have changed", async () => {
    assert.doesNotMatch((await step("merge")).stderr, /changed/);
    const traces = project.path("data/traces.jsonl");
    Deno.writeTextFileSync(traces, Deno.readTextFileSync(traces).replace('"content":"', "$&So, "));
    assert.match((await step("merge")).stderr, /settings or data have changed since job/);
  });
});

Deno.test("with --json, bad usage is an error on standard output too", async () => {
  const { code, stdout } = await tt(["init", "--nope", "--json"], { cwd: tempDir() });
  assert.deepEqual([code, JSON.parse(stdout)], [2, { error: "unknown option '--nope'" }]);
});

Deno.test("the course keeps out of a user's own project, or says what it adds", async () => {
  const cwd = tempDir();
  const defaultPath = async () =>
    (await tt(["lab", "--help"], { cwd })).stdout.match(/default: "(.*?)"/)[1];
  await initProject({ path: cwd, template: "minimal" });
  assert.equal(await defaultPath(), "work/course");
  assert.match(await announced(() => prepareCourse(cwd)), /^Added .*data.corpus.*traces\.jsonl/);
  assert.equal(await announced(() => prepareCourse(cwd)), "");
  // A student's notebooks are still found once the corpus is their own.
  Deno.removeSync(join(cwd, "data/corpus/invented"), { recursive: true });
  assert.equal(await defaultPath(), ".");
});
