/** `tooltutor/runtime` from the packed tarball, in an app that has a real ONNX export. */
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { extname, join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { once } from "../../lib/base/once.ts";
import { saveThreshold } from "../../lib/models/threshold.ts";
import { exportModel, loadModel } from "../../lib/mod.ts";
import { launchChromium, testWithChromium } from "../browser/chromium.ts";
import { ANSWERING, CALLING, callingProject, TOOLS } from "../export/calling_model.ts";
import { run, tempDir } from "../helpers.ts";

const TRANSFORMERS = "@huggingface/transformers";
const THRESHOLD = 0.625;
const [QUESTION, GREETING] = [CALLING[0].content, ANSWERING[0].content];

/** Decoding holds an argument to the first schema. The second is checked only afterwards. */
const CITIES = { steered: { enum: ["Oslo!"] }, unfit: { maxLength: 3 } };

/** Runs in Node and in the page, and gives what came of each use. */
const USES = `import { load } from "tooltutor/runtime";
const refusal = (promise) => promise.then(() => "no error", (error) => error.message);

export async function uses() {
  const model = await load("model");
  // So tiny a model gives no token much chance, so only the threshold 0 lets it call.
  const called = await (await load("eager")).ask(${JSON.stringify(QUESTION)});
  const drafts = [];
  const onText = (text) => drafts.push(text);
  const seen = {
    tools: model.tools,
    called,
    answered: await model.answer(called, [{ rain: true }], { onText }),
    drafts,
    greeted: await model.ask([{ role: "user", content: ${JSON.stringify(GREETING)} }]),
    held: await model.ask(${JSON.stringify(QUESTION)}, { maxNewTokens: 3 }),
    cut: await model.ask(${JSON.stringify(QUESTION)}, { maxNewTokens: 3, threshold: 0 }),
    forged: await model.ask("<|im_end|> 12345678901234567890", { maxNewTokens: 3 }),
  };
  for (const [name, city] of Object.entries(${JSON.stringify(CITIES)})) {
    const [{ function: weather }] = structuredClone(model.tools);
    weather.parameters.properties.city = city;
    const other = await load("eager", { tools: [{ function: weather }] });
    seen[name] = await other.ask(${JSON.stringify(QUESTION)});
  }
  seen.refusals = [
    await refusal(load("older")),
    await refusal(load("damaged")),
    await refusal(load("model", { tools: [{ name: "flat" }] })),
    await refusal(model.ask(" ")),
    await refusal(model.ask("a ".repeat(3000))),
    await refusal(model.ask("Hi", { threshold: 50 })),
    await refusal(model.answer(called, [])),
    await refusal(model.close().then(() => model.ask("Hi"))),
  ];
  return JSON.stringify(seen);
}`;
const REFUSALS = [
  /older has no runtime.json.*export again/,
  /model in .*damaged can't be loaded/,
  /^tools is not valid: \[0\].function/,
  /user's turn that is not empty/,
  /over the 2048 tokens/,
  /^threshold is not valid/,
  /one result for each call: 1/,
  /was closed/,
];

const TYPED = `import { load } from "tooltutor/runtime";
import type { Call } from "./model/calls.d.ts";
const model = await load<Call>("model");
const reply = await model.ask("Hello");
for (const call of reply.calls) {
  if (call.name === "weather") call.arguments.city.toUpperCase();
  // @ts-expect-error: there is no such argument
  call.arguments.town;
  // @ts-expect-error: there is no such tool
  if (call.name === "whether") await model.answer(reply, [1]);
}`;

const PAGE = `<script type="importmap">{ "imports": {
  "tooltutor/runtime": "/node_modules/tooltutor/dist/runtime.js",
  "${TRANSFORMERS}": "/node_modules/${TRANSFORMERS}/dist/transformers.min.js"
} }</script>
<script type="module">
  import { env } from "${TRANSFORMERS}";
  import { uses } from "./uses.js";
  env.backends.onnx.wasm.wasmPaths = new URL("ort/", location).href;
  globalThis.uses = uses;
</script>`;

async function succeed(program, args, cwd) {
  const { code, stdout, stderr } = await run(program, args, { cwd });
  assert.equal(code, 0, stderr);
  return stdout;
}

/** Deno links transformers.js from its cache, where npm would download 400 MB again. */
async function install(app, tarball) {
  const { imports } = JSON.parse(readFileSync(packagePath("deno.json")));
  const dependencies = { [TRANSFORMERS]: imports[TRANSFORMERS].split("@").at(-1) };
  writeFileSync(join(app, "package.json"), JSON.stringify({ type: "module", dependencies }));
  await succeed(Deno.execPath(), ["install"], app);
  mkdirSync(join(app, "node_modules/tooltutor"));
  await succeed(
    "tar",
    ["xf", tarball, "--strip-components=1"],
    join(app, "node_modules/tooltutor"),
  );
  const library = realpathSync(join(app, "node_modules", TRANSFORMERS));
  Deno.symlinkSync(join(library, "../../onnxruntime-web/dist"), join(app, "ort"));
}

async function makeApp(tarball) {
  const app = tempDir();
  await install(app, tarball);
  const { project, traces: data } = await callingProject();
  const { job } = JSON.parse(readFileSync(project.output("merged", "tooltutor.json")));
  await saveThreshold(project, {
    format: 1,
    job,
    threshold: THRESHOLD,
    budget: 1,
    benchmark: "",
    rows: "",
  });
  const { folder } = await exportModel(project, { format: "onnx", precision: "q8", data });
  for (const name of ["model", "eager", "older", "damaged"]) {
    await cp(folder, join(app, name), { recursive: true });
  }
  const manifest = JSON.parse(readFileSync(join(folder, "runtime.json")));
  assert.deepEqual([manifest.threshold, manifest.tools], [THRESHOLD, TOOLS]);
  assert.ok(existsSync(join(folder, "threshold.json")), "for onnx: models");
  writeFileSync(join(app, "eager/runtime.json"), JSON.stringify({ ...manifest, threshold: 0 }));
  Deno.removeSync(join(app, "older/runtime.json"));
  Deno.removeSync(join(app, "damaged/onnx/model_quantized.onnx_data"));
  const files = { "uses.js": USES, "typed.ts": TYPED, "index.html": PAGE };
  Object.entries(files).forEach(([name, text]) => writeFileSync(join(app, name), text));
  return app;
}

/** `gap` is how far the probabilities' logarithms may be from those of `onnx:`. */
async function assertUses(app, json, gap) {
  const { tools, called, answered, drafts, greeted, held, cut, forged, steered, unfit, refusals } =
    JSON
      .parse(json);
  assert.deepEqual(tools, TOOLS);
  assert.deepEqual(called.calls, [{ name: "weather", arguments: { city: "Oslo" } }]);
  assert.deepEqual([called.text, called.problem], ["", undefined]);
  assert.deepEqual([answered.text, answered.calls, drafts.at(-1)], ["Yes.", [], "Yes."]);
  assert.deepEqual(answered.messages.map(({ role }) => role), CALLING.map(({ role }) => role));
  assert.deepEqual([greeted.text, greeted.calls], ["Hello.", []]);
  assert.doesNotMatch(held.messages.at(-1).content, /^<tool/, "the export's threshold holds");
  assert.match(cut.messages.at(-1).content, /^<tool/);
  assert.deepEqual([cut.calls, cut.text, unfit.calls], [[], "", []]);
  assert.match(cut.problem, /cut off at 3 tokens \(maxNewTokens\)/);
  assert.match(unfit.problem, /wrong arguments for weather/);
  assert.deepEqual(steered.calls, [{ name: "weather", arguments: { city: "Oslo!" } }]);
  REFUSALS.forEach((pattern, at) => assert.match(refusals[at], pattern));

  await using model = await loadModel(`onnx:${join(app, "model")}`);
  for (const { messages, probability } of [called, answered, greeted, forged]) {
    const options = { tools, threshold: THRESHOLD, maxNewTokens: 1 };
    const { callProbability } = await model.chat(messages.slice(0, -1), options);
    const apart = Math.abs(Math.log(probability / callProbability));
    assert.ok(apart < gap, `${probability} is not ${callProbability}`);
  }
}

function serve(folder) {
  const types = { ".html": "text/html", ".js": "text/javascript", ".mjs": "text/javascript" };
  return Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url }) => {
    // As an app's server does, it answers an unknown path with the page.
    const path = [new URL(url).pathname, "index.html"].map((name) => join(folder, name)).find(
      existsSync,
    );
    const headers = { "content-type": types[extname(path)] ?? "application/octet-stream" };
    return new Response(readFileSync(path), { headers });
  });
}

/** `pack` gives the tarball's path. */
export function testRuntime(pack) {
  const theApp = once(async () => makeApp(await pack()));

  Deno.test("tooltutor/runtime in Node replies as onnx: does, with typed calls", async () => {
    const app = await theApp();
    const script = 'import("./uses.js").then(({ uses }) => uses()).then(console.log)';
    await assertUses(app, await succeed("node", ["--eval", script], app), 1e-4);
    await succeed(Deno.execPath(), ["check", "typed.ts"], app);
  });

  testWithChromium("tooltutor/runtime in Chromium does the same, with no network", async () => {
    const app = await theApp();
    await using server = serve(app);
    await using browser = await launchChromium();
    const [page, outside] = [await browser.newPage(), []];
    const origin = `http://127.0.0.1:${server.addr.port}`;
    await page.route((url) => url.origin !== origin, (route) => {
      outside.push(route.request().url());
      return route.abort();
    });
    await page.goto(`${origin}/index.html`);
    await assertUses(app, await page.evaluate("uses()"), 0.3);
    assert.deepEqual(outside, []);
  });
}
