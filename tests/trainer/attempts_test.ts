import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { jsonLines } from "../../lib/base/files.ts";
import { loadData } from "../../lib/data/load.ts";
import { questionDigest, tuningOf } from "../../lib/jobs/records.ts";
import { generate, improve, learnFromAttempts, openProject, train } from "../../lib/mod.ts";
import { savedThreshold, saveThreshold } from "../../lib/models/threshold.ts";
import { replyOf } from "../../lib/tokenize/examples.ts";
import { openTokenizer } from "../../lib/tokenize/files.ts";
import { tokenizeAttempts } from "../../lib/trainer/attempt_examples.ts";
import { pairsOf } from "../../lib/trainer/attempts.ts";
import { bestJob, newestSftJob } from "../../lib/trainer/tuned.ts";
import { calls, lightModel, newProject, refusal, result, says, user } from "../helpers.ts";

const episode = (expression, value, answer = `${value}.`) => [
  calls("calculator", { expression }),
  result(`${value}`),
  says(answer),
];
const done = { turns: episode("6*7", 42), verdict: "done" };
const added = { turns: episode("6+7", 13), verdict: "wrong_arguments" };
const misread = { turns: episode("6*7", 42, "24."), verdict: "wrong_answer" };
const groupOf = (...attempts) => ({
  id: "q",
  prompt: [user("Hi"), says("Hello."), user("Six sevens?")],
  tools: [],
  reference: [calls("calculator", { expression: "7*6" })],
  attempts,
  metadata: {},
});

Deno.test("a failed attempt is blamed at the first turn where it leaves a right one", () => {
  const sides = (...attempts) =>
    pairsOf(groupOf(...attempts)).map(({ prompt, chosen, rejected }) => [
      prompt.length,
      ...[chosen, rejected].map((m) => m.content || m.tool_calls[0].function.arguments.expression),
    ]);
  assert.deepEqual(sides(added, done, misread), [[3, "6*7", "6+7"], [5, "42.", "24."]]);
  assert.deepEqual(sides(added, misread), [[3, "7*6", "6+7"]]);
  assert.deepEqual(sides(done, done), []);
});

Deno.test("attempts become examples whose weights are their advantages", async () => {
  const { project } = await newProject({ training: { base_model: await lightModel() } });
  const tokenizer = await openTokenizer(project);
  const learned = (signed, ...attempts) =>
    tokenizeAttempts(tokenizer, [groupOf(...attempts)], { signed }).examples.map((example) => [
      tokenizer.decode(replyOf(example)).match(/\d[\d*+]*/)[0],
      ...[example.weights[0], example.weights.at(-1)].map((weight) => +weight.toFixed(2)),
    ]);
  // Rewards of 1, 0, 0 and 0 have a mean of 0.25 and a standard deviation of 0.433.
  assert.deepEqual(learned(true, added, done, added, misread), [
    ["6*7", 0, 1.73],
    ["42", 1.73, 1.73],
    ["6+7", 0, -0.58],
    ["6+7", 0, -0.58],
    ["24", -0.58, -0.58],
  ]);
  assert.deepEqual(learned(true, added), [["7*6", 0, 1], ["6+7", 0, -1]]);
  assert.deepEqual(learned(false, added, done), [["6*7", 0, 1], ["42", 1, 1]]);
  assert.deepEqual(learned(false, added), [["7*6", 0, 1]]);
  const short = tokenizeAttempts(tokenizer, [groupOf(added)], { signed: true, maxLength: 20 });
  assert.deepEqual([short.examples, short.dropped.map(({ id }) => id)], [[], ["q"]]);
});

Deno.test("a tuned model learns from its own attempts, by each method", async (t) => {
  const { project, config } = await newProject({
    data: { validation_share: 0.15 },
    tool: { built_in: ["calendar"] },
    generation: { attempts: 2 },
    training: {
      base_model: await lightModel(),
      max_traces: 8,
      per_device_batch_size: 2,
      lora_r: 4,
    },
    chat: { max_new_tokens: 24 },
    evaluation: { load_in_4bit: true, max_new_tokens: 2 }, // 4 bits spare the student a merge
  });
  const traces = Array.from({ length: 32 }, (_, at) => ({
    id: `t${at}`,
    messages: [user(`Pier ${at}?`), at % 4 ? calls("calendar", {}) : says("Hi.")],
    metadata: { skill: at % 4 ? "dates" : "deciding" },
  }));
  Deno.writeTextFileSync(project.path("data/traces.jsonl"), jsonLines(traces));
  const open = (training) => openProject({ config, overrides: { training } });
  assert.match(await refusal(() => improve(project)), /Run `tt train` first/);
  const sft = await train(project);
  await sft.watch();
  const chosen = { format: 1, job: sft.id, threshold: 0.3, budget: 1, benchmark: "b", rows: "r" };
  await saveThreshold(project, chosen);
  const grpo = await open({ method: "grpo" });
  assert.match(await refusal(() => train(grpo)), /start_from.*tt improve --method grpo/);
  assert.match(await refusal(() => improve(project, { skills: ["date"] })), /Use dates, deciding/);

  const improved = await improve(project, { limit: 6, method: "grpo" });
  const path = project.path("data/attempts.jsonl");
  const text = readFileSync(path, "utf8");

  await t.step("it samples unseen training questions that need a call, once", async () => {
    const { groups, summary } = await generate(project, { mode: "attempts", limit: 6 });
    assert.deepEqual([summary.spent.modelCalls, readFileSync(path, "utf8")], [0, text]);
    const [{ train }, { origin }] = [await loadData(project), await tuningOf(sft)];
    assert.equal(groups.length, 6);
    for (const { id, prompt, attempts, metadata } of groups) {
      assert.ok(train.some((trace) => trace.id === id) && metadata.skill === "dates");
      assert.ok(!origin.questions.includes(questionDigest(prompt)));
      const written = attempts.map(({ turns }) => turns[0].content);
      assert.ok(written.every((reply) => reply.startsWith("<tool_call>")));
      assert.equal(new Set(written).size, 2);
    }
  });

  await t.step("GRPO moves the model towards the right episodes", async () => {
    const { validation } = await improved.job.status();
    assert.ok(validation.at(-1).loss < validation[0].loss);
    assert.equal(improved.helped, false);
    assert.match(`${improved.view()}`, /gains \d+ and loses \d+[^]*shows no gain/);
    assert.equal((await savedThreshold(project, { job: improved.job.id })).threshold, 0.3);
  });

  await t.step("the other methods learn from the same attempts", async () => {
    const examplesIn = (job) =>
      readFileSync(join(job.folder, "examples.jsonl"), "utf8").trim().split("\n").length;
    assert.equal(examplesIn(improved.job), 6 * 3);
    // Their losses are tested elsewhere, so these jobs are only packed.
    const packing = await openProject({ config, overrides: { launcher: "manual" } });
    for (const [method, examples] of [["rft", 6], ["dpo", 12]]) {
      const job = await learnFromAttempts(packing, { method });
      assert.deepEqual([job.spec.settings.start, examplesIn(job)], [
        improved.job.spec.settings.start,
        examples,
      ]);
      assert.equal(job.spec.settings.dpo?.sft_weight, method === "dpo" ? 1 : undefined);
    }
  });

  await t.step("the lines that it gives make the new job the tuned one", async () => {
    assert.equal((await bestJob(project)).job.id, sft.id);
    assert.equal((await newestSftJob(grpo)).id, sft.id);
    const lines = improved.settings.map((line) => line.match(/^training\.(\w+): (.*)/).slice(1));
    const kept = await open(
      Object.fromEntries(lines.map(([k, v]) => [k, v === "null" ? null : v])),
    );
    const { job, stale } = await bestJob(kept);
    assert.deepEqual([job.id, stale], [improved.job.id, false]);
    appendFileSync(path, '{"id": "x"}\n');
    assert.match(await refusal(() => train(kept)), /attempts.jsonl[^]*line 7.*prompt is not valid/);
  });
});
