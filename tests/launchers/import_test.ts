import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import yazl from "yazl";
import { importJob, openJob, packJob } from "../../lib/mod.ts";
import { announced, refusal, tempDir, tempFile } from "../helpers.ts";
import { tinyProject } from "./tiny_jobs.ts";

const ADAPTER = "adapter/adapter_model.safetensors";

function safetensors(name = "base_model.model.model.layers.0.q_proj.lora_A.weight", rank = 16) {
  const tensor = { dtype: "F32", shape: [rank, 1], data_offsets: [0, 4 * rank] };
  const header = Buffer.from(JSON.stringify({ [name]: tensor }));
  const length = Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer);
  return Buffer.concat([length, header, Buffer.alloc(4 * rank, "weights")]);
}

/** `tamper` edits the archive's bytes, since a zip library won't write a harmful name. */
async function zipOf(files, { tamper = (text) => text, compress = false, modes = {} } = {}) {
  const zip = new yazl.ZipFile();
  for (const [name, data] of Object.entries(files)) {
    zip.addBuffer(Buffer.from(data), name, { compress, mode: modes[name] ?? 0o100644 });
  }
  zip.end();
  const bytes = (await buffer(zip.outputStream)).toString("latin1");
  return tempFile(Buffer.from(tamper(bytes), "latin1"), "result.zip");
}

async function packed() {
  const { project } = await tinyProject("manual");
  const { job: id, bundle } = await packJob(project);
  const files = {
    "result.json": JSON.stringify({ format: 1, job: id }),
    "events.jsonl": '{"type": "launched"}\n',
    [ADAPTER]: safetensors(),
  };
  return { project, bundle, files, job: await openJob(project, id) };
}

Deno.test("an archive that could do harm, or is not this job's result, changes nothing", async () => {
  const { project, bundle, files, job } = await packed();
  const plus = (more, options) => zipOf({ ...files, ...more }, options);
  const swap = (from, to) => ({ tamper: (text) => text.replaceAll(from, to) });
  const many = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`${n}`, ""]));
  const linked = tempDir();
  Deno.writeTextFileSync(join(linked, "result.json"), files["result.json"]);
  Deno.symlinkSync(tempFile("private"), join(linked, "events.jsonl"));

  const cases = [
    [plus({ "AA/AA/escaped": "x" }, swap("AA/", "../")), /invalid relative path/],
    [plus({ "Aescaped": "x" }, swap("Aescaped", "/escaped")), /absolute path/],
    [plus({ "worker.log": "../x" }, { modes: { "worker.log": 0o120777 } }), /"worker.log", which/],
    [linked, /"events.jsonl", which no job writes/],
    [plus({ "adapter/modeling.py": "x" }), /"adapter\/modeling.py", which no job writes/],
    [plus({ "adapter/adapter_model.bin": "x" }), /adapter_model.bin/],
    [plus({ "adapter/adapter_config.json": '{"auto_mapping": {}}' }), /adapter_config.json/],
    [plus({ [ADAPTER]: "\x80\x04a pickle" }), /not a whole safetensors file/],
    [plus({ [ADAPTER]: safetensors().subarray(0, -1) }), /not a whole safetensors file/],
    [plus({ [ADAPTER]: safetensors("lm_head.weight") }), /"lm_head.weight" is not LoRA/],
    [plus({ [ADAPTER]: safetensors(undefined, 8) }), /not LoRA of rank 16/],
    [plus({ [ADAPTER]: Buffer.alloc(110e6) }, { compress: true }), /over 10 times its size/],
    [plus(many), /over 100 files/],
    [plus({}, swap("weights", "wEights")), /adapter_model.safetensors is damaged/],
    [plus({}, { tamper: (text) => text.slice(0, -30) }), /download it again/],
    [plus({ "result.json": '{"format": 2}' }), /newer Tooltutor/],
    [plus({ "result.json": '{"format": 1, "job": "0123456789ab"}' }), /no job 0123456789ab/],
    [bundle, /the bundle that goes out/],
  ];
  const listing = () => readdirSync(project.root, { recursive: true }).sort();
  await job.status();
  const before = listing();
  for (const [archive, cause] of cases) {
    const path = await archive;
    const message = await refusal(() => importJob(project, path));
    assert.ok(message.startsWith(path) && cause.test(message), message);
  }
  assert.deepEqual([listing(), (await job.status()).state], [before, "packed"]);
});

Deno.test("a result imports as a browser left it: unpacked, or packed again with litter", async () => {
  for (const asFolder of [true, false]) {
    const { project, files, job } = await packed();
    const saved = Object.entries({ ...files, ".DS_Store": "" })
      .map(([name, data]) => [`result (1)/${name}`, data]);
    let path = tempDir();
    for (const [name, data] of saved) {
      Deno.mkdirSync(dirname(join(path, name)), { recursive: true });
      Deno.writeFileSync(join(path, name), Buffer.from(data));
    }
    if (!asFolder) path = await zipOf({ ...Object.fromEntries(saved), "__MACOSX/._x": "" });
    await importJob(project, path);
    assert.equal((await job.status()).state, "done");
    assert.deepEqual(Buffer.from(Deno.readFileSync(join(job.folder, ADAPTER))), files[ADAPTER]);
    assert.ok(existsSync(asFolder ? join(path, "result (1)", ADAPTER) : path), "It is left whole.");
  }
});

Deno.test("the result of a job that failed says why", async () => {
  const { project, files, job } = await packed();
  const events = '{"type": "failed", "message": "Out of memory."}\n';
  const path = await zipOf({ "result.json": files["result.json"], "events.jsonl": events });
  assert.match(await announced(() => importJob(project, path)), /failed\. Out of memory.*afresh/);
  assert.equal((await job.status()).state, "failed");
});
