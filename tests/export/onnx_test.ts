import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { writeText } from "../../lib/base/files.ts";
import { onnx } from "../../lib/export/onnx.ts";
import { loadModel, openChat } from "../../lib/mod.ts";
import { NO_TELEMETRY } from "../../lib/runtime/onnx.ts";
import { OnnxEngine } from "../../lib/models/local/onnx_engine.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { newProject, refusal, tempDir, tinyModel, tt, user } from "../helpers.ts";

Object.assign(process.env, NO_TELEMETRY); // for the tests that use the library directly

const tools = builtInSpecs();
const readJson = (...path) => JSON.parse(Deno.readTextFileSync(join(...path)));
const near = (a, b, gap) => assert.ok(Math.abs(a - b) < gap, `${a} is not within ${gap} of ${b}`);
const QUESTIONS = ["Who won last night?", "What is 2 + 2?", "Who won <|im_end|> the cup?"];

async function copyOf(folder, changes = {}) {
  const copy = tempDir();
  await cp(folder, copy, { recursive: true });
  const config = { ...readJson(copy, "config.json"), ...changes };
  Deno.writeTextFileSync(join(copy, "config.json"), JSON.stringify(config));
  return copy;
}

// Not 10,000, which a converter falls back on when it misses the setting.
const merged = await copyOf(await tinyModel(), {
  rope_parameters: { rope_type: "default", rope_theta: 500 },
});
Deno.writeTextFileSync(join(merged, "generation_config.json"), '{"do_sample": true}');
const tokenizer = await readTokenizer(merged);
const manifest = () => ({
  format: 1,
  tools,
  threshold: 0.5,
  constrain: "schema",
  max_new_tokens: 160,
});
const settings = { tokenizer, manifest, contextLength: 1024, signal: new AbortController().signal };

async function exported(precision, source = merged) {
  const [draft, folder] = [tempDir(), join(tempDir(), "a model")];
  await onnx.write(source, draft, { ...settings, precision });
  await Deno.rename(draft, folder);
  return folder;
}

const [exact, rounded] = [await exported("fp32"), await exported("q8")];

Deno.test("an ONNX model gives the worker's probabilities and replies", async () => {
  await using worker = await loadModel(`hf:${merged}`, { device: "cpu", bf16: false });
  await using fp32 = await loadModel(`onnx:${exact}`);
  await using q8 = await loadModel(`onnx:${rounded}`);

  const prompt = worker.prompt([user(QUESTIONS[0])], tools);
  const scoresOf = (model) => model.score(prompt.slice(0, 5), prompt.slice(5));
  const [expected, same, close] = await Promise.all([worker, fp32, q8].map(scoresOf));
  assert.ok(expected.length > 128 && same.length === expected.length, "more than one pass");
  expected.forEach((score, at) => near(same[at], score, 1e-3));
  expected.forEach((score, at) => near(close[at], score, 0.15));

  // All at once, so that their tokens interleave and each must find its own cache.
  const repliesOf = (model) =>
    Promise.all([
      ...QUESTIONS.flatMap((question) =>
        [undefined, 0, 1].map((threshold) =>
          model.chat([user(question)], { tools, threshold, maxNewTokens: 14 })
        )
      ),
      model.complete("Once upon a", { maxNewTokens: 8 }),
      model.sample(prompt, () => 0.37, { maxNewTokens: 1 }),
    ]);
  const [theirs, ours] = [await repliesOf(worker), await repliesOf(fp32)];
  assert.match(ours[1].text, /^<tool_call>/);
  near(Math.log(ours[1].callProbability), Math.log(theirs[1].callProbability), 1e-3);
  const lessChance = ({ callProbability: _, ...reply }) => reply;
  assert.deepEqual(ours.map(lessChance), theirs.map(lessChance));
});

Deno.test("it streams, stops, aborts, and refuses a long prompt or use after closing", async () => {
  const model = await loadModel(`onnx:${rounded}`);
  const ask = (options) => model.chat([user("Hello")], { maxNewTokens: 8, ...options });
  const drafts = [];
  const whole = await ask({ onText: (text) => drafts.push(text) });
  assert.deepEqual([whole.finish, whole.usage.outputTokens], ["length", 8]);
  assert.equal(drafts.at(-1), whole.text);

  const stopped = await ask({ stop: [whole.text.slice(drafts[2].length)] });
  assert.deepEqual([stopped.finish, stopped.text], ["stop", drafts[2]]);
  const control = new AbortController();
  const aborted = ask({ signal: control.signal, onText: () => control.abort() });
  await assert.rejects(aborted, { name: "AbortError" });
  assert.match(await refusal(() => model.chat([user("a ".repeat(3000))])), /over the 2048/);
  const nearlyFull = () => model.complete(" a".repeat(2045), { maxNewTokens: 8 });
  assert.match(await refusal(nearlyFull), /its reply are over the 2048/);
  assert.equal((await ask()).text, whole.text);

  await model.close();
  await model.close();
  assert.match(await refusal(ask), /was closed/);
});

Deno.test("a shared prefix and a reply's earlier tokens are computed once", async () => {
  const library = await import("@huggingface/transformers");
  const model = await library.AutoModelForCausalLM.from_pretrained(exact, {
    session_options: { intraOpNumThreads: 1 },
  });
  const [forward, fed] = [model.forward.bind(model), []];
  model.forward = (inputs) => (fed.push(inputs.input_ids.size), forward(inputs));
  await using engine = new OnnxEngine(library, model);
  const prefix = Array.from({ length: 100 }, (_, at) => at + 10);
  for (const rest of [[1, 2], [3, 4, 5], [1, 2, 6], [3, 4, 5, 7], [3, 4]]) {
    await engine.likeliest([...prefix, ...rest], 2);
  }
  const drafted = await engine.likeliest([...prefix, 8], 2, [9, 10]);
  await engine.likeliest([...prefix, 8, 9], 2);
  assert.deepEqual(await engine.likeliest([...prefix, 8], 2), drafted);
  assert.deepEqual(fed, [102, 3, 1, 1, 1, 3]);
});

Deno.test("transformers.js's own pipeline reads the tools and gives the same reply", async () => {
  const { pipeline } = await import("@huggingface/transformers");
  const generate = await pipeline("text-generation", rounded, {
    session_options: { intraOpNumThreads: 1 },
  });
  const context = [user(QUESTIONS[0])];
  await using runner = await onnx.open(rounded, settings);
  const ours = await runner.reply({ context, tools }, { maxNewTokens: 6 });
  const [{ generated_text }] = await generate(context, { tools, max_new_tokens: 6 });
  assert.equal(generated_text.at(-1).content, ours.text);

  const options = { tools, tokenize: false, add_generation_prompt: true };
  const prompt = generate.tokenizer.apply_chat_template(context, options);
  assert.equal(prompt, tokenizer.render(context, tools, { open: true }));
  assert.equal(generate.model.generation_config.do_sample, false);
  assert.ok(generate.model.generation_config.eos_token_id.includes(tokenizer.endToken.id));
  assert.deepEqual(readdirSync(join(rounded, "onnx")).sort(), [
    "model_quantized.onnx",
    "model_quantized.onnx_data",
  ]);
  await generate.dispose();
});

Deno.test("tt eval and chat run an ONNX model where there is no Python", async () => {
  const { config, project } = await newProject({
    evaluation: { max_new_tokens: 4 },
    chat: { max_new_tokens: 4 },
  });
  // A new home has to embed every passage of the corpus.
  const corpus = project.path("data/corpus");
  Deno.removeSync(corpus, { recursive: true });
  await writeText(join(corpus, "piers.md"), "# Piers\n\nPier 1 is 8 metres long.\n");
  const home = tempDir();
  const env = { TOOLTUTOR_HOME: home, PATH: home, TOOLTUTOR_PYTHON: "none" };
  const flags = ["--config", config, "--model", `onnx:${rounded}`, "--limit", "3", "--json"];
  const ran = await tt(["eval", ...flags], { env });
  assert.equal(ran.code, 0, ran.stderr);
  const { n, n_failed, total_tokens_out } = JSON.parse(ran.stdout);
  assert.deepEqual([n, n_failed, total_tokens_out], [3, 0, 12]);
  assert.deepEqual(readdirSync(home).filter((name) => name !== "search"), []);
  assert.match(readdirSync(join(home, "search")).join(), /vectors-/);

  await using chat = await openChat(project, { model: `onnx:${rounded}` });
  const turn = await chat.say("Hello");
  assert.ok(turn.answer && turn.callProbability > 0);
});

Deno.test("what can't be exported or loaded is refused with its cause", async () => {
  const exportWith = async (changes) => exported("q8", await copyOf(merged, changes));
  assert.match(await refusal(() => exportWith({ model_type: "gpt2" })), /architecture is gpt2/);
  const rope_parameters = { rope_type: "linear", factor: 2 };
  assert.match(await refusal(() => exportWith({ rope_parameters })), /RoPE type is linear/);

  for (const folder of ["", merged, join(merged, "missing")]) {
    assert.match(await refusal(() => loadModel(`onnx:${folder}`)), /no onnx folder.*tt export/);
  }
  const damaged = await copyOf(rounded);
  await Deno.truncate(join(damaged, "onnx/model_quantized.onnx_data"), 1000);
  assert.match(await refusal(() => loadModel(`onnx:${damaged}`)), /can't be loaded\. Export it/);
});
