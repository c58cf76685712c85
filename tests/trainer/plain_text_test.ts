import assert from "node:assert/strict";
import { jsonLines } from "../../lib/base/files.ts";
import { evaluate, examplesOf, loadData, loadModel, readTraces, train } from "../../lib/mod.ts";
import { lightModel, newProject, refusal, says, tempFile, user } from "../helpers.ts";

Deno.test("plain text trains beside conversations, and its adapter opens by spec", async () => {
  const base_model = await lightModel();
  const { project } = await newProject({
    training: { base_model, epochs: 3, learning_rate: 0.01, device: "cpu" },
  });
  const texts = Array.from({ length: 40 }, (_, n) => ({ text: `${n} [Calculator(${n}) -> 7] 7.` }));
  const rows = [...texts, { text: "ignored", messages: [user("Hi"), says("Hello")] }];
  Deno.writeTextFileSync(project.path("data/traces.jsonl"), jsonLines(rows));
  const data = await loadData(project);
  assert.deepEqual(data.counts().map((split) => split["plain text"]), [32, 3, 5]);
  assert.equal(data.frame().height, 41);
  const job = await train(project);
  await job.watch();
  assert.match(await refusal(() => evaluate(project)), /test split has no conversation/);

  await using base = await loadModel(`hf:${base_model}`);
  await using tuned = await loadModel(`hf:${base_model}+lora:${job.adapter}`);
  const [{ ids, weights }] = examplesOf(base.tokenizer, data.test[0]);
  assert.equal(base.tokenizer.decode(ids), `${data.test[0].text}<|im_end|>`);
  assert.deepEqual(weights, ids.slice(1).map(() => 1));
  const loss = async (model) =>
    -(await model.score(ids.slice(0, 1), ids.slice(1))).reduce((a, b) => a + b) / weights.length;
  assert.ok(await loss(tuned) < await loss(base) - 0.2);
});

Deno.test("an empty text and a bad spec are refused", async () => {
  const file = tempFile([{ text: " " }, { text: 1 }]);
  assert.match(await refusal(() => readTraces(file)), /line 1: the text is empty.*line 2: text:/s);
  for (const spec of ["", "gpt-5", "hf:", "ollama:x"]) {
    assert.match(await refusal(() => loadModel(spec)), /not a model's spec.*hf:ID_OR_PATH/);
  }
  assert.match(await refusal(() => loadModel("hf:a/b+lora:nowhere")), /no adapter_config\.json/);
});
