import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import OpenAI from "openai";
import { split } from "shlex";
import { parse } from "yaml";
import { exportModel, FORMATS } from "../../lib/export/export.ts";
import { HubRepo } from "../../lib/export/hub.ts";
import { llamaProgram } from "../../lib/export/llama_cpp.ts";
import { LlamaServer } from "../../lib/export/llama_server.ts";
import { modelCard } from "../../lib/export/model_card.ts";
import { modelfile } from "../../lib/export/modelfile.ts";
import { defaultPrecision } from "../../lib/export/precision.ts";
import { evaluate, openProject } from "../../lib/mod.ts";
import { ChatTokenizer } from "../../lib/tokenize/tokenizer.ts";
import * as h from "../helpers.ts";
import { stockTokenizers } from "../tokenize/stock.ts";
import { ANSWERING, CALLING, callingProject, TOOLS } from "./calling_model.ts";
import { hubRepos, TOKEN } from "./hub_stand_in.ts";
import { startOllama } from "./ollama.ts";

const { config, project, traces: data } = await callingProject();
const { signal } = new AbortController();
const tokenizer = await ChatTokenizer.fromFolder(project.output("merged"));
const read = (...path) => Deno.readTextFileSync(join(...path));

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
]);
assert.equal(ran.code, 0, ran.stderr);
const gguf = JSON.parse(ran.stdout);
const file = join(gguf.folder, "model.gguf");

/** Two calls in a turn, two results, awkward text, and a second question. */
const LONG_TALK = [
  { role: "system", content: "Be brief." },
  h.user('Rain in "Tromsø" {{ or }} Oslo?'),
  {
    ...h.says(""),
    tool_calls: ["Tromsø", "Oslo"].flatMap((city) =>
      h.calls("weather", { city, days: 2 }).tool_calls
    ),
  },
  h.result('{"rain": true}'),
  h.result("No."),
  h.says("In one."),
  h.user("Thanks"),
];
const TALKS = [CALLING.slice(0, 1), CALLING.slice(0, 3), LONG_TALK];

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
  assert.deepEqual(readdirSync(gguf.folder).sort(), ["Modelfile", "export.json", "model.gguf"]);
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

h.testWithSharedData(
  "llama-server, with our flags, renders each stock template as training does",
  async () => {
    for (const [name, stock] of Object.entries(await stockTokenizers())) {
      const env = { LLAMA_ARG_CHAT_TEMPLATE_FILE: h.tempFile(stock.template.source, "t.jinja") };
      const settings = { tokenizer: stock, contextLength: 1024, signal };
      await using server = await h.withEnv(env, () => LlamaServer.start(file, settings));
      for (const context of [CALLING.slice(0, 1), [LONG_TALK[0], ...CALLING, ANSWERING[0]]]) {
        // The start and end tokens are the tiny model's.
        const ours = stock.render(context, TOOLS, { open: true }).replace("<s>", "<|im_start|>")
          .replaceAll("</s>", "<|im_end|>");
        assert.equal(
          tokenizer.decode(await server.promptOf({ context, tools: TOOLS })),
          ours,
          name,
        );
      }
    }
  },
);

Deno.test("pitfall 20: the export holds the training template, the stop and a context size", () => {
  const trained = read(project.output("jobs", gguf.job, "tokenizer"), "chat_template.jinja");
  assert.ok(readFileSync(file).includes(trained));
  const lines = read(gguf.folder, "Modelfile");
  assert.match(lines, /^PARAMETER stop "<\|im_end\|>"$/m);
  assert.match(lines, /^PARAMETER num_ctx 1184$/m);
  assert.match(lines, /^TEMPLATE """.*\.Tools.*if \.ToolCalls.*<tool_call>/ms);
});

h.testWithSharedData("pitfall 20: Ollama takes tools and returns a structured call", async () => {
  await using ollama = await startOllama();
  const path = join(h.tempDir(), "Modelfile");
  Deno.copyFileSync(file, join(dirname(path), "model.gguf"));
  const tokenizers = { tiny: tokenizer, ...await stockTokenizers() };
  for (const model of ["qwen25", "qwen3", "smol3", "gemma", "tiny"]) {
    const settings = { tokenizer: tokenizers[model], tools: TOOLS, contextLength: 1024 };
    Deno.writeTextFileSync(path, modelfile("model.gguf", settings));
    await ollama.create(model, path);
    for (const messages of TALKS) {
      const shown = await ollama.chat({
        model,
        messages,
        tools: TOOLS,
        _debug_render_only: true,
      });
      const ours = tokenizers[model].render(messages, TOOLS, { open: true });
      assert.equal(shown._debug_info.rendered_template, ours);
    }
  }
  const ask = async (messages) =>
    (await ollama.chat({ model: "tiny", messages, tools: TOOLS })).message;
  const [{ function: call }] = (await ask(CALLING.slice(0, 1))).tool_calls;
  assert.deepEqual([call.name, call.arguments], ["weather", { city: "Oslo" }]);
  assert.equal((await ask(CALLING.slice(0, 3))).content, "Yes.");
  assert.equal((await ask(ANSWERING.slice(0, 1))).content, "Hello.");
});

Deno.test("a vLLM export loads, and its command survives an awkward path", async () => {
  const output = join(h.tempDir(), "it's $HOME");
  const { record, usage, warnings } = await exportModel(project, { format: "vllm", output, data });
  assert.deepEqual([record.agreement.overall.value, warnings], [1, []]);
  assert.equal(read(output, "chat_template.jinja"), tokenizer.template.source);
  assert.deepEqual(split(usage[0]).slice(0, 3), ["vllm", "serve", output]);
  assert.match(usage[0], /--enable-auto-tool-choice --tool-call-parser hermes .*-len 1184/);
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
    assert.match(await refused({ output }), /not an export that this Tooltutor made/);
  }
  Deno.writeTextFileSync(join(gguf.folder, "notes.txt"), "mine");
  assert.match(await refused({}), /notes.txt is not part of the export/);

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
  const [files] = commits;
  assert.deepEqual(
    Object.keys(files),
    readdirSync(folder).filter((n) => n !== "export.json").sort(),
  );
  for (const [name, bytes] of Object.entries(files)) {
    assert.ok(bytes.equals(readFileSync(join(folder, name))), name);
    for (const secret of [project.root, await h.tinyModel(), TOKEN, question]) {
      assert.ok(!bytes.includes(secret), `${secret} in ${name}`);
    }
  }
  const card = String(files["README.md"]);
  assert.equal(parse(card.split("---\n")[1]).library_name, "transformers");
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
