import assert from "node:assert/strict";
import { evaluate, openModel, openProject, train } from "../../lib/mod.ts";
import { resolveModel } from "../../lib/models/resolve.ts";
import { announced, lightModel, newProject, refusal, tempDir, tempFile, user } from "../helpers.ts";

Deno.test("a name means one model everywhere", async (t) => {
  const tiny = await lightModel();
  const training = {
    device: "cpu",
    bf16: false,
    max_traces: 8,
    validation_traces: 0,
    learning_rate: 0.01,
  };
  const { config, project } = await newProject({ training, evaluation: { max_new_tokens: 4 } });
  // As `tt train --base-model` does, which leaves the config's model as it was.
  const overrides = { training: { base_model: tiny, load_in_4bit: true } };
  const job = await train(await openProject({ config, overrides }));
  await job.watch();
  const scoreOf = async (name) => {
    await using model = await openModel(project, name);
    return (await model.score([5, 6, 7], [8, 9, 10])).reduce((a, b) => a + b);
  };

  await t.step("a QLoRA adapter runs on the rounded base, however it is named", async () => {
    const saved = await job.saveAdapter(tempDir());
    const merged = await scoreOf("tuned");
    for (
      const name of [`job:${job.id}`, `hf:${tiny}+lora:${job.adapter}`, `hf:${tiny}+lora:${saved}`]
    ) {
      assert.ok(Math.abs(await scoreOf(name) - merged) < 1e-4, name);
    }
    Deno.removeSync(`${saved}/metadata.json`);
    const onFullBase = await scoreOf(`hf:${tiny}+lora:${saved}`);
    assert.ok(Math.abs(onFullBase - merged) > 1e-3, "The check above can tell the two apart.");
  });

  await t.step("a prompt's limit is the setting, or on request the model's context", async () => {
    const short = await openProject({ config, overrides: { training: { max_seq_length: 16 } } });
    for (const name of ["base", "tuned", `job:${job.id}`]) {
      const chat = async (options) => {
        await using model = await (await resolveModel(short, name)).open(options);
        return await model.chat([user("Why? ".repeat(20))], { maxNewTokens: 1 });
      };
      assert.ok((await chat({ wholeContext: true })).usage.inputTokens > 16, name);
      if (name === "base") assert.match(await refusal(chat), /over training\.max_seq_length/);
    }
  });

  await t.step("base is what tuned was tuned from, also as a judge", async () => {
    const benchmark = `local:${tempFile([{ question: "Why?", answer: "Because" }])}`;
    let summary;
    const said = await announced(async () => {
      ({ summary } = await evaluate(project, { benchmark, judge: "base" }));
    });
    assert.match(said, /"base" is .*tiny.*For the config's model, name hf:HuggingFaceTB/);
    assert.deepEqual([summary.compared_with[0].base_model, summary.judge_model], [tiny, "base"]);
    assert.match(await refusal(() => openModel(project, "best")), /Use base, tuned, job:ID/);
  });
});
