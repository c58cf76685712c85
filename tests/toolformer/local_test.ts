import assert from "node:assert/strict";
import { randomLcg } from "d3-random";
import { callGain, loadModel, loadTasks, readTraces, sampleCalls } from "../../lib/mod.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { parseInline } from "../../lib/toolformer/inline.ts";
import { python, refusal, SMOL, tempFile, user } from "../helpers.ts";

const LEAD = "A van takes 37 crates of 46 jars, which is";
const TEXT = `${LEAD} 1,702 jars in all.`;

Deno.test("a real local model", async (t) => {
  await using model = await loadModel(`hf:${SMOL}`, { device: "cpu", bf16: false });
  const calculator = (await loadTasks()).find((task) => task.name === "Calculator");

  await t.step("the filter's losses are those of a direct computation", async () => {
    const call = { name: "Calculator", input: "37 * 46", result: "1,702", at: LEAD.length };
    const ours = await callGain(model, TEXT, call);
    const direct = await python(
      `
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(data["folder"])
model = AutoModelForCausalLM.from_pretrained(data["folder"], dtype=torch.float32)
result = []
for lead in ["", "[Calculator(37 * 46) -> ] ", "[Calculator(37 * 46) -> 1,702] "]:
    ids = torch.tensor(tokenizer(lead + data["text"]).input_ids)
    at = len(tokenizer(lead + data["lead"]).input_ids)
    logits = model(ids[None]).logits[0, at - 1 : at + 4]
    losses = torch.nn.functional.cross_entropy(logits, ids[at : at + 5], reduction="none")
    result.append((losses @ torch.tensor([5.0, 4, 3, 2, 1]) / 15).item())`,
      { folder: (await fetchModel(SMOL)).folder, text: TEXT, lead: LEAD },
    );
    const expected = [...direct, Math.min(direct[0], direct[1]) - direct[2]];
    [ours.noCall, ours.noResult, ours.withResult, ours.gain].forEach((value, at) =>
      assert.ok(Math.abs(value - expected[at]) < 1e-4, `${value} is not ${expected[at]}`)
    );
    const atTheEnd = { ...call, at: TEXT.length };
    assert.match(await refusal(() => callGain(model, TEXT, atTheEnd)), /before it and after it/);
  });

  await t.step("tokens are sampled as often as the model expects them", async () => {
    const prompt = model.tokenizer.encode("The colour of the sky is");
    const random = randomLcg(3);
    const drawn = await Promise.all(
      Array.from({ length: 400 }, () => model.sample(prompt, random, { maxNewTokens: 1 })),
    );
    const groups = [...Map.groupBy(drawn, (reply) => reply.text)];
    assert.ok(groups.length > 10);
    for (const [text, { length }] of groups.filter(([, group]) => group.length >= 20)) {
      const chance = Math.exp(await model.score(prompt, model.tokenizer.encode(text)));
      assert.ok(Math.abs(length / 400 - chance) < 4 * Math.sqrt(chance / 400), text);
    }
  });

  await t.step(
    "sampling is seeded, accounts for each sample, and writes what it kept",
    async () => {
      const options = { minChance: 0, places: 3, samples: 4, minGain: -100 };
      const sampled = await sampleCalls(model, calculator, [TEXT], options);
      const [{ calls, dropped }] = sampled.texts;
      assert.equal(calls.length + dropped.unclosed + dropped.repeated + dropped.failed, 12);
      const kept = calls.filter((call) => call.verdict === "kept");
      assert.ok(kept.length && kept.length === new Set(calls.map((call) => call.at)).size);
      for (const { at, gain } of calls) assert.ok(kept.find((k) => k.at === at).gain >= gain);

      const file = tempFile("");
      await sampled.write(file);
      const written = parseInline((await readTraces(file))[0].text);
      assert.deepEqual([written.text, written.calls.length], [TEXT, kept.length]);

      const strict = await sampleCalls(model, calculator, [TEXT], { ...options, minGain: 100 });
      assert.deepEqual(strict.texts[0].calls.map((c) => c.input), calls.map((c) => c.input));
      assert.deepEqual(strict.annotated(), []);
      const bad = () => sampleCalls(model, calculator, [TEXT, " "], { samples: 0 });
      assert.match(await refusal(bad), /texts\[1\]: it is empty.*samples:/s);
    },
  );

  await t.step("a raw prompt gives what chat does, and a stop string is left out", async () => {
    const messages = [user("Count from 1 to 9, with commas.")];
    const whole = await model.chat(messages, { maxNewTokens: 24 });
    const prompt = model.tokenizer.render(messages, [], { open: true });
    assert.equal((await model.complete(prompt, { maxNewTokens: 24 })).text, whole.text);

    const [stop, drafts] = [whole.text.slice(9, 19), []];
    const cut = await model.chat(messages, { stop: [stop], onText: (text) => drafts.push(text) });
    assert.deepEqual([cut.text, cut.finish], [whole.text.split(stop)[0], "stop"]);
    assert.ok(drafts.length && drafts.every((draft) => cut.text.startsWith(draft)));
    assert.match(
      await refusal(() => model.complete("a ".repeat(9000))),
      /8192 tokens that this model/,
    );
  });
});
