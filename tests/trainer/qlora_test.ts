import assert from "node:assert/strict";
import { merge, openModel, openProject, train } from "../../lib/mod.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { newProject, python, SMOL, user } from "../helpers.ts";

Deno.test("QLoRA on real weights", async (t) => {
  const { project, config } = await newProject({
    training: {
      base_model: SMOL,
      device: "cpu",
      load_in_4bit: true,
      bf16: false,
      max_traces: 12,
      per_device_batch_size: 4,
      validation_traces: 4,
    },
  });

  await t.step("trains over 4-bit layers and lowers the validation loss", async () => {
    const job = await train(project);
    await job.watch();
    const { started, validation, notices } = await job.status();
    assert.equal(started.four_bit_layers, 30 * 7);
    assert.ok(validation.at(-1).loss < validation[0].loss, JSON.stringify(validation));
    assert.deepEqual(notices, []);
  });

  await t.step("merges into the weights that it was fitted to", async () => {
    const { base, dtype, check } = (await merge(project)).record;
    assert.deepEqual([base, dtype], ["dequantized", "float32"]);
    assert.ok(check.difference < 1e-3 && check.difference_from_base > 0.5, JSON.stringify(check));
  });

  await t.step("loads in plain transformers, which writes the same reply", async () => {
    const [messages, tools] = [[user("Who won the 2018 World Cup?")], builtInSpecs()];
    await using model = await openModel(project);
    const drafts = [];
    const reply = await model.chat(messages, {
      tools,
      maxNewTokens: 10,
      onText: (t) => drafts.push(t),
    });
    const [chance] = await model.callProbabilities([model.prompt(messages, tools)]);
    const plain = await python(
      `import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(data["folder"])
model = AutoModelForCausalLM.from_pretrained(data["folder"])
ids = tokenizer.apply_chat_template(
    data["messages"], tools=data["tools"], add_generation_prompt=True, return_dict=False)
written = model.generate(torch.tensor([ids]), max_new_tokens=10)[0, len(ids):]
opener = tokenizer.encode("<tool_call>")
odds = model(torch.tensor([ids + opener])).logits[0, len(ids) - 1:-1].softmax(-1)
result = {"ids": ids, "text": tokenizer.decode(written, skip_special_tokens=True),
          "chance": odds[range(len(opener)), opener].prod().item()}`,
      { folder: project.output("merged"), messages, tools },
    );
    assert.deepEqual(plain.ids, model.prompt(messages, tools));
    assert.equal(plain.text, reply.text);
    assert.ok(Math.abs(Math.log(chance / plain.chance)) < 1e-3);
    assert.ok(drafts.length > 1 && drafts.at(-1) === reply.text);

    const overrides = { evaluation: { load_in_4bit: true } };
    await using unmerged = await openModel(await openProject({ config, overrides }));
    const [inFourBits] = await unmerged.callProbabilities([plain.ids]);
    assert.ok(
      Math.abs(Math.log(inFourBits / plain.chance)) < 1e-2,
      "4-bit base plus adapter agrees",
    );
  });
});
