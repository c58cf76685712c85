import assert from "node:assert/strict";
import { join } from "node:path";
import { parse } from "yaml";
import { jsonLines } from "../../lib/base/files.ts";
import { loadData } from "../../lib/data/load.ts";
import { inputsDigest, settingsApart } from "../../lib/jobs/identity.ts";
import { tuningOf } from "../../lib/jobs/records.ts";
import { keptLine, lossCurve, progressLine } from "../../lib/jobs/view.ts";
import { openArchive } from "../../lib/launchers/archive.ts";
import { writeBundle } from "../../lib/launchers/bundle.ts";
import { generate, openProject, train } from "../../lib/mod.ts";
import { saveThreshold } from "../../lib/models/threshold.ts";
import { fetchBaseModel } from "../../lib/runtime/hub.ts";
import { replyOf } from "../../lib/tokenize/examples.ts";
import { tokenizePairs } from "../../lib/tokenize/pairs.ts";
import { createJobFolder } from "../../lib/trainer/create_job.ts";
import { metricRows } from "../../lib/trainer/metrics.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { bestJob } from "../../lib/trainer/tuned.ts";
import { calls, lightModel, newProject, refusal, says, user } from "../helpers.ts";

const traces = Array.from({ length: 24 }, (_, at) => ({
  id: `t${at}`,
  messages: [user(`Pier ${at}?`), at % 2 ? says("Hi.") : calls("calendar", {})],
}));

Deno.test("SFT, pairs from its mistakes, then DPO from its adapter", async (t) => {
  const { project, config } = await newProject({
    data: { validation_share: 0.25 },
    tool: { built_in: ["calendar"] },
    training: {
      base_model: await lightModel(),
      max_traces: 8,
      per_device_batch_size: 2,
      lora_r: 4,
    },
    chat: { max_new_tokens: 3 },
    evaluation: { load_in_4bit: true }, // which spares the student a merge
  });
  Deno.writeTextFileSync(project.path("data/traces.jsonl"), jsonLines(traces));
  const open = (training) => openProject({ config, overrides: { training } });
  const { learning_rate } = project.config.training;
  const dpo = await open({
    method: "dpo",
    start_from: "tuned",
    keep_best: true,
    lora_r: 8,
    learning_rate,
  });
  const pairsPath = project.path("data/pairs.jsonl");
  assert.match(await refusal(() => train(dpo)), /no .*pairs.jsonl.*--mode preference/);

  const sft = await train(project);
  await sft.watch();
  const { summary } = await generate(project, { mode: "preference" });
  const data = await loadData(project);
  assert.equal(summary.student, `the tuned model of job ${sft.id}`);
  assert.equal(
    summary.mistakes.missed_call,
    data.train.filter((t) => t.messages[1].tool_calls).length,
  );

  await t.step("the student decides by its saved threshold, as in chat", async () => {
    const saved = { format: 1, job: sft.id, threshold: 0, budget: 1, benchmark: "b", rows: "r" };
    await saveThreshold(project, saved);
    const output = project.path("eager.jsonl");
    const { mistakes } =
      (await generate(project, { mode: "preference", output, limit: 6 })).summary;
    assert.ok(mistakes.needless_call > 0 && mistakes.missed_call === 0);
  });

  const job = await train(dpo);
  await job.watch();
  const status = await job.status();

  await t.step("it starts level with its reference, and reports what it measures", async () => {
    assert.ok(Math.abs(status.training[0].loss - Math.LN2) < 1e-6);
    // Before any step, it is the model that SFT left, asked the same questions.
    const [before, after] = [(await sft.status()).validation.at(-1), status.validation[0]];
    assert.equal(after.call_chance_when_due, before.call_chance_when_due);
    assert.match(progressLine(status), /ranked right \d+%.*decisions 50%/);
    const best = status.validation.slice(1).toSorted((a, b) => a.loss - b.loss)[0];
    assert.match(keptLine(status), new RegExp(`step ${best.step} of`));
    const svg = (await lossCurve(status).bundle())["image/svg+xml"];
    assert.match(svg, /ranked right, training[^]*decision accuracy/);
    const plan = JSON.parse(Deno.readTextFileSync(join(job.folder, "plan.json")));
    const { metrics } = metricRows(status, plan, 0).at(-1);
    assert.equal(metrics["eval/decision_accuracy"], 0.5);
    assert.equal(metrics["train/ranked_right"], status.training.at(-1).ranked_right);
  });

  await t.step(
    "it is one adapter of the first's rank, and knows both jobs' questions",
    async () => {
      assert.equal(
        JSON.parse(Deno.readTextFileSync(join(job.adapter, "adapter_config.json"))).r,
        4,
      );
      const [first, second] = await Promise.all(
        [sft, job].map(async (j) => (await tuningOf(j)).origin),
      );
      assert.ok(new Set(first.questions).isSubsetOf(new Set(second.questions)));
      assert.ok(second.questions.length > first.questions.length);
      const advice = await settingsApart(project, job.folder);
      const advised = await openProject({ config, overrides: parse(advice.join("\n")) });
      assert.deepEqual(advised.config.training, dpo.config.training);
      const bundle = project.output("bundle.zip");
      await writeBundle(job.folder, bundle, { model: job.spec.model });
      using archive = await openArchive(bundle, 100);
      const names = archive.entries.map(({ name }) => name);
      assert.ok(names.includes("job/start.safetensors") && names.includes("job/decisions.json"));
    },
  );

  await t.step("a job's id, a folder and `tuned` name one start", async () => {
    const saved = await sft.saveAdapter(project.output("saved"));
    for (const start_from of [sft.id, saved, "tuned"]) {
      const other = await open({ ...dpo.config.training, start_from });
      const prepared = await prepare(other);
      assert.equal(prepared.start.name, `job ${sft.id}`);
      assert.equal(await createJobFolder(other, prepared, await fetchBaseModel(other)), job.folder);
    }
    const from = async (start_from) => prepare(await open({ start_from }));
    assert.match(await refusal(() => from("data")), /has no adapter_config.json/);
    Deno.writeTextFileSync(
      join(saved, "adapter_config.json"),
      '{"peft_type": "LORA", "use_dora": true}',
    );
    assert.match(await refusal(() => from(saved)), /sets use_dora/);
  });

  await t.step(
    "only DPO goes stale with the pairs, and a held-out question is left out",
    async () => {
      const before = await inputsDigest(project);
      assert.equal((await bestJob(dpo)).stale, false);
      const leak = {
        id: "leak",
        prompt: data.test[0].messages.slice(0, 1),
        chosen: "A",
        rejected: "B",
      };
      Deno.writeTextFileSync(pairsPath, jsonLines([leak]), { append: true });
      assert.equal((await bestJob(dpo)).stale, true);
      assert.equal(await inputsDigest(project), before);
      assert.match((await prepare(dpo)).warnings.join(), /validation or test traces.*: leak/);
    },
  );

  await t.step("a broken call keeps its markup, but forges no turn and gets no end", async () => {
    const { tokenizer } = await prepare(project);
    const rejected = { ...says("<tool_call>{<|im_start|>"), verbatim: true, cut_off: true };
    const pair = {
      id: "a",
      prompt: [user("U")],
      tools: [],
      chosen: says("A"),
      rejected,
      metadata: {},
    };
    const { examples, alike } = tokenizePairs(tokenizer, [pair, {
      ...pair,
      id: "b",
      rejected: says("A"),
    }]);
    assert.deepEqual(examples.map((example) => tokenizer.decode(replyOf(example))), [
      "A<|im_end|>",
      "<tool_call>{<\u200b|im_start|>",
    ]);
    assert.deepEqual(alike, ["b"]);
  });
});
