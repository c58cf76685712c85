import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import OpenAI from "openai";
import { split } from "shlex";
import { parse } from "yaml";
import { exportModel, FORMATS } from "../../lib/export/export.ts";
import { ggufTemplate } from "../../lib/export/gguf_template.ts";
import { HubRepo } from "../../lib/export/hub.ts";
import { llamaProgram } from "../../lib/export/llama_cpp.ts";
import { LlamaServer } from "../../lib/export/llama_server.ts";
import { modelCard } from "../../lib/export/model_card.ts";
import { modelfile } from "../../lib/export/modelfile.ts";
import { defaultPrecision } from "../../lib/export/precision.ts";
import { evaluate, openProject } from "../../lib/mod.ts";
import { lastPush } from "../../lib/runtime/hub.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import * as h from "../helpers.ts";
import { stockTokenizers } from "../tokenize/stock.ts";
import { ANSWERING, CALLING, callingProject, TOOLS } from "./calling_model.ts";
import { hubRepos, TOKEN } from "./hub_stand_in.ts";
import { startOllama } from "./ollama.ts";
import {
  AS_OLLAMA_SENDS,
  AWKWARD_CALL,
  TALKS,
  TRAINED,
  trainingPrompt,
  withTemplate,
} from "./prompts.ts";

const { config, project, traces: data } = await callingProject();
const { signal } = new AbortController();
const tokenizer = await readTokenizer(project.output("merged"));
const visibleIn = (folder) => readdirSync(folder).filter((name) => name[0] !== ".").sort();
const read = (...path) => Deno.readTextFileSync(join(...path));

// A merged model that an earlier Tooltutor wrote has its base's settings. These are Qwen2.5's.
const generation = project.output("merged", "generation_config.json");
const SAMPLING = { do_sample: true, temperature: 0.7, top_k: 20, repetition_penalty: 1.05 };
Deno.writeTextFileSync(
  generation,
  JSON.stringify({ ...JSON.parse(read(generation)), ...SAMPLING }),
);

// Not a fork, so that the converter starts once in its own environment, as a user's does.
const ran = await h.tt([
  "export",
  "--format",
  "gguf",
  "--precision=q8_0",
  "--config",
  config,
  "--data",
  data,
  "--json",
], { env: h.NO_FORK_SERVER });
assert.equal(ran.code, 0, ran.stderr);
const gguf = JSON.parse(ran.stdout);
const file = join(gguf.folder, "model.gguf");

/** Runs `work` with a format that has some of its steps replaced. */
async function withFormat(name, steps, work) {
  const real = FORMATS[name];
  FORMATS[name] = { ...real, ...steps };
  try {
    return await work();
  } finally {
    FORMATS[name] = real;
  }
}

/** In place of a second start of the worker, where the check is not what is tested. */
const alwaysAnswers = () => ({
  name: "a mute",
  reply: () => ({ text: "Hello", content: "Hello", calls: [], finish: "end" }),
  [Symbol.asyncDispose]() {},
});

Deno.test("a GGUF export is checked through llama-server, and says what it came from", () => {
  const { agreement, job, precision, files, warnings } = gguf;
  assert.deepEqual(Object.keys(agreement.classes), ["answer directly", "weather"]);
  assert.deepEqual([agreement.overall.value, agreement.overall.n], [1, 2]);
  assert.deepEqual([agreement.other_prompts, agreement.n_seen_in_training, warnings], [[], 2, []]);
  assert.equal(job, JSON.parse(read(project.output("merged"), "tooltutor.json")).job);
  assert.deepEqual([precision, files["model.gguf"]], ["q8_0", Deno.statSync(file).size]);
  assert.deepEqual(visibleIn(gguf.folder), ["Modelfile", "export.json", "model.gguf"]);
});

Deno.test("by default a very small model keeps 32 bits, and a larger one gets 8", async () => {
  const open = alwaysAnswers;
  const options = { format: "gguf", output: h.tempDir(), data };
  const { record } = await withFormat("gguf", { open }, () => exportModel(project, options));
  assert.equal(record.precision, "f32");
  assert.ok(record.files["model.gguf"] > gguf.files["model.gguf"]);

  const folder = h.tempDir();
  for (const shard of ["1.safetensors", "2.safetensors"]) {
    using sparse = Deno.createSync(join(folder, shard));
    sparse.truncateSync(300e6);
  }
  const chosen = (format, dtype) => defaultPrecision(format, { folder, record: { dtype } });
  assert.equal(await chosen(FORMATS.onnx, "float32"), "fp32");
  assert.equal(await chosen(FORMATS.onnx, "bfloat16"), "q8");
  assert.equal(await chosen(FORMATS.gguf, "bfloat16"), "q8_0");
});

Deno.test("llama-server builds training's prompt, returns a call, and answers from its result", async () => {
  await using server = await LlamaServer.start(file, { tokenizer, contextLength: 1024, signal });
  for (const context of TALKS) {
    for (const tools of [TOOLS, []]) {
      assert.deepEqual(await server.promptOf({ context, tools }), tokenizer.prompt(context, tools));
    }
  }
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "none" });
  const ask = async (messages) =>
    (await client.chat.completions.create({ model: "any", messages, tools: TOOLS, max_tokens: 40 }))
      .choices[0].message;
  const called = await ask([CALLING[0]]);
  const [{ id, function: { name, arguments: json } }] = called.tool_calls;
  assert.deepEqual([name, JSON.parse(json)], ["weather", { city: "Oslo" }]);
  const answer = await ask([CALLING[0], called, { ...CALLING[2], tool_call_id: id }]);
  assert.deepEqual([answer.content, answer.tool_calls], ["Yes.", undefined]);
});

Deno.test("pitfall 20: the export holds the training template, the stop and a context size", () => {
  const trained = read(project.output("jobs", gguf.job, "tokenizer"), "chat_template.jinja");
  assert.ok(readFileSync(file).includes(trained));
  const lines = read(gguf.folder, "Modelfile");
  assert.match(lines, /^PARAMETER stop "<\|im_end\|>"$/m);
  assert.match(lines, /^PARAMETER num_ctx 1184$/m);
  assert.match(lines, /^TEMPLATE """.*\.Tools.*if \.ToolCalls.*<tool_call>/ms);
});

/** The tiny model's GGUF and Modelfile, as if it had been trained with this tokenizer's template. */
function exportWith(tokenizer) {
  const settings = { tokenizer, tools: TRAINED, contextLength: 2048, signal };
  const folder = h.tempDir();
  const [model, recipe] = ["model.gguf", "Modelfile"].map((name) => join(folder, name));
  Deno.writeFileSync(model, withTemplate(readFileSync(file), ggufTemplate(settings)));
  Deno.writeTextFileSync(recipe, modelfile("model.gguf", settings));
  return { model, recipe, settings };
}

h.testWithSharedData("llama.cpp builds training's prompt from what Ollama gives it", async () => {
  for (const [name, stock] of Object.entries(await stockTokenizers())) {
    const { model, settings } = exportWith(stock);
    await using server = await LlamaServer.start(model, settings);
    const promptFor = async (messages, tools) => {
      const body = { messages, tools, chat_template_kwargs: { enable_thinking: true } };
      const request = { method: "POST", body: JSON.stringify(body) };
      const reply = await (await fetch(`${server.url}/apply-template`, request)).json();
      return reply.prompt ?? reply;
    };
    for (const talk of TALKS) {
      const expected = trainingPrompt(stock, talk, TRAINED);
      assert.equal(await promptFor(talk, AS_OLLAMA_SENDS), expected, name);
    }
    // A tool that has changed since training is not replaced by the old one.
    const changed = structuredClone(TRAINED);
    changed[1].function.parameters.properties.unit.enum.push("K");
    assert.equal(await promptFor(TALKS[0], changed), trainingPrompt(stock, TALKS[0], changed));
  }
});

h.testWithSharedData(
  "pitfall 20: Ollama builds training's prompt, and returns a call",
  async () => {
    await using ollama = await startOllama();
    const tokenizers = { tiny: tokenizer, ...await stockTokenizers() };
    const withGoTemplate = ["tiny", "qwen25", "qwen3", "smol3", "gemma"];
    for (const model of ollama.readsJinja ? Object.keys(tokenizers) : withGoTemplate) {
      await ollama.create(model, exportWith(tokenizers[model]).recipe);
      for (const messages of ollama.readsJinja ? [...TALKS, AWKWARD_CALL] : TALKS) {
        const shown = await ollama.chat({
          model,
          messages,
          tools: TRAINED,
          _debug_render_only: true,
        });
        const ours = ollama.readsJinja
          ? trainingPrompt(tokenizers[model], messages, TRAINED)
          : tokenizers[model].render(messages, TRAINED, { open: true });
        assert.equal(shown._debug_info.rendered_template, ours, model);
      }
    }
    await ollama.create("exported", join(gguf.folder, "Modelfile"));
    const ask = async (messages) =>
      (await ollama.chat({ model: "exported", messages, tools: TOOLS })).message;
    const [{ function: call }] = (await ask(CALLING.slice(0, 1))).tool_calls;
    assert.deepEqual([call.name, call.arguments], ["weather", { city: "Oslo" }]);
    assert.equal((await ask(CALLING.slice(0, 3))).content, "Yes.");
    assert.equal((await ask(ANSWERING.slice(0, 1))).content, "Hello.");
  },
);

Deno.test("a vLLM export loads, and its command survives an awkward path", async () => {
  const output = join(h.tempDir(), "it's $HOME");
  const { record, usage, warnings } = await exportModel(project, { format: "vllm", output, data });
  assert.deepEqual([record.agreement.overall.value, warnings], [1, []]);
  assert.equal(read(output, "chat_template.jinja"), tokenizer.template.source);
  assert.deepEqual(split(usage[0]).slice(0, 3), ["vllm", "serve", output]);
  assert.match(usage[0], /--enable-auto-tool-choice --tool-call-parser hermes .*-len 1184/);
});

Deno.test("the vLLM and Hub exports decode greedily, whatever the base model's settings", async () => {
  for (const format of ["vllm", "hub"]) {
    const folder = h.tempDir();
    await FORMATS[format].write(project.output("merged"), folder, { tokenizer });
    assert.deepEqual(JSON.parse(read(folder, "generation_config.json")), {
      bos_token_id: 1,
      eos_token_id: [2],
      pad_token_id: 2,
      do_sample: false,
      temperature: 0,
    });
  }
  const sampling = String(readFileSync(file).subarray(0, 1e4)).match(/general\.sampling\.[a-z_]+/g);
  assert.deepEqual(sampling, ["general.sampling.temp"]);
  assert.equal(JSON.parse(read(generation)).top_k, 20, "The merged model is left as it was.");
});

Deno.test("the merged model is held to the schemas only where the export's runner is", async () => {
  const tools = structuredClone(TOOLS);
  tools[0].function.name = "weathers";
  tools[0].function.parameters.properties.day = { type: "string" };
  tools[0].function.parameters.required.push("day");
  const question = { role: "user", content: "Is it raining in Oslo?" };
  const row = { tools, messages: [question, h.says("I can't say.")] };
  const decided = async (format) => {
    const options = { format, output: h.tempDir(), data: h.tempFile(JSON.stringify(row)) };
    const steps = { open: alwaysAnswers, write() {} };
    const { record } = await withFormat(format, steps, () => exportModel(project, options));
    return record.agreement.disagreements[0].merged.decision;
  };
  assert.deepEqual([await decided("vllm"), await decided("gguf")], ["malformed call", "weathers"]);
});

Deno.test("an export that has lost its calls, or its prompt, says so loudly", async () => {
  const open = () => ({ ...alwaysAnswers(), promptOf: () => [1, 1] });
  const exported = await withFormat(
    "vllm",
    { open },
    () => exportModel(project, { format: "vllm", data }),
  );
  const { classes, disagreements } = exported.record.agreement;
  assert.deepEqual([classes.weather.value, classes["answer directly"].value], [0, 1]);
  assert.deepEqual(disagreements.map((row) => row.id), ["calling"]);
  assert.doesNotMatch(read(exported.folder, "export.json"), /it raining|Hello/);
  assert.ok(!read(exported.folder, "export.json").includes(await h.tinyModel()));
  assert.match(read(project.output("disagreements", "vllm.jsonl")), /Is it raining in Oslo/);
  const shown = String(exported.view());
  assert.match(shown, /Is it raining in Oslo\?.*weather.*answer directly/);
  assert.match(shown, /LOW AGREEMENT: under 97.0% on weather \(0.0%\)\..*OTHER PROMPTS/s);
});

Deno.test("a failed or stopped export keeps the previous one, and leaves nothing else", async () => {
  const stateOf = () => [readdirSync(dirname(gguf.folder)), read(gguf.folder, "export.json")];
  const before = stateOf();
  const write = (_, draft) => Deno.writeTextFile(join(draft, "model.gguf"), "half a model");
  const again = (steps, options) =>
    withFormat("gguf", steps, () => exportModel(project, { format: "gguf", data, ...options }));
  assert.match(await h.refusal(() => again({ write })), /llama-server stopped:.*model/s);

  const stop = new AbortController();
  const open = () => (stop.abort(), alwaysAnswers());
  await assert.rejects(again({ write, open }, { signal: stop.signal }), { name: "AbortError" });
  assert.deepEqual(stateOf(), before);
  assert.equal(Deno.statSync(file).size, gguf.files["model.gguf"]);
});

Deno.test("bad requests are refused with their cure", async () => {
  const refused = (options, of = project) =>
    h.refusal(() => exportModel(of, { format: "gguf", data, ...options }));
  assert.match(await refused({ format: "tflite" }), /Use gguf, onnx, vllm, hub/);
  assert.match(await refused({ precision: "q3" }), /Use q8_0, f16/);
  assert.match(await refused({ rows: 0 }), /from 1 up/);
  assert.match(await refused({ repo: "a/b" }), /--repo is only for the format hub/);
  assert.match(await refused({ format: "hub", repo: "a/../b" }), /OWNER\/NAME/);
  assert.match(await refused({ format: "hub", dryRun: true }), /Run `tt eval`/);
  assert.match(await refused({ data: undefined }), /no conversation.*--data/);
  const long = h.tempFile([{ id: "long", question: "word ".repeat(2000) }]);
  assert.match(await refused({ data: long }), /^Row long: .*max_seq_length/);
  for (const output of [project.root, project.output("merged"), config]) {
    assert.match(await refused({ output }), /is read by this step|is a file, not a folder/);
  }
  Deno.writeTextFileSync(join(gguf.folder, "notes.txt"), "mine");
  assert.match(await refused({}), /notes.txt is not an earlier output/);

  const launcher = { type: "ssh", host: "gpu.invalid", inference: "remote" };
  const remote = await openProject({ config, overrides: { launcher } });
  assert.match(await refused({}, remote), /launcher.inference is remote. Set that to local/);
  const own = () => h.refusal(() => llamaProgram("llama-server", signal));
  assert.match(await h.withEnv({ TOOLTUTOR_LLAMA_CPP: h.tempDir() }, own), /has llama-server/);
});

Deno.test("a push is one private commit, with a card from this job's evaluation", async () => {
  await using hub = hubRepos();
  const question = CALLING[0].content;
  const benchmark = `local:${h.tempFile([{ question, requires_search: true }])}`;
  const { folder: evaluation, summary } = await evaluate(project, {
    models: ["tuned"],
    benchmark,
    decisionsOnly: true,
    keepSeen: true,
  });
  const settings = join(project.output("merged"), "tokenizer_config.json");
  const withPath = { ...JSON.parse(read(settings)), vocab_file: join(project.root, "vocab.json") };
  Deno.writeTextFileSync(settings, JSON.stringify(withPath));
  const inHub = (work, env) => h.withEnv({ ...hub.env, ...env }, work);
  const push = (options, env) =>
    withFormat("hub", { open: alwaysAnswers }, () =>
      inHub(
        () => exportModel(project, { format: "hub", repo: "student/weather", data, ...options }),
        env,
      ));

  assert.match(await h.refusal(() => push({}, { HF_TOKEN: "" })), /HF_TOKEN is not set/);
  const dry = await push({ dryRun: true });
  assert.ok(existsSync(join(dry.folder, "README.md")) && !dry.pushed && !hub.repos.size);

  const { folder, record, pushed } = await push();
  const { private: isPrivate, commits } = hub.repos.get("student/weather");
  assert.deepEqual([isPrivate, pushed.private, commits.length], [true, true, 1]);
  assert.equal(await lastPush("student/weather"), pushed.commit);
  const [files] = commits;
  assert.deepEqual(
    Object.keys(files),
    visibleIn(folder).filter((name) => name !== "export.json"),
  );
  for (const [name, bytes] of Object.entries(files)) {
    assert.ok(bytes.equals(readFileSync(join(folder, name))), name);
    for (const secret of [project.root, await h.tinyModel(), TOKEN, question]) {
      assert.ok(!bytes.includes(secret), `${secret} in ${name}`);
    }
  }
  const card = String(files["README.md"]);
  assert.equal(parse(card.split("---\n")[1]).library_name, "transformers");
  assert.deepEqual(card.match(/^\| (weather|web\\?_search|calculator) /gm), ["| weather "]);
  assert.match(card, /\| tuned \| \d\.\d\d \(\d\.\d\d–\d\.\d\d\).*\| never call \|/s);

  const sendTo = (name, mayBePublic) =>
    inHub(async () => (await HubRepo.named(name, mayBePublic)).push(folder, record, signal));
  hub.repos.set("student/open", { private: false, commits: [] });
  assert.match(await h.refusal(() => sendTo("student/open", false)), /is public.*Add --public/);
  assert.equal((await sendTo("student/open", true)).private, false);
  const denied = await h.refusal(() => sendTo("someone/else", false));
  assert.ok(/needs permission to write/.test(denied) && !denied.includes(TOKEN), denied);

  const tools = [{ function: { name: "x", description: "<script>\n# [a](b)" } }];
  const tuning = { job: record.job, model: { id: h.SMOL } };
  const other = modelCard(tuning, summary, "a/b", { tools, tokenizer, name: "b" });
  assert.equal(parse(other.split("---\n")[1]).base_model, h.SMOL);
  assert.ok(other.includes(String.raw`| x | \<script\> \# \[a\](b) |`));

  const ofAnotherJob = JSON.stringify({ ...summary, job: "0123456789ab" });
  Deno.writeTextFileSync(join(evaluation, "summary.json"), ofAnotherJob);
  assert.match(await h.refusal(push), /evaluation of job \w+, and .* has none/);
});
