/** For each architecture that ONNX export takes: transformers.js's scores against transformers'. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { ONNX_ARCHITECTURES } from "../../lib/export/onnx.ts";
import { NO_TELEMETRY } from "../../lib/runtime/onnx.ts";
import { loadModel } from "../../lib/models/spec.ts";
import { ensureSeparatePython } from "../../lib/runtime/python.ts";
import { run, tempDir, tinyModel } from "../helpers.ts";

const root = tempDir();
const PYTHONPATH = ["kernels/export", "kernels/worker", "tests/worker"].map(packagePath).join(":");
const made = await run(
  await ensureSeparatePython("onnx", "kernels/export/onnx_requirements.txt"),
  [
    packagePath("tests/bench/onnx_architectures.py"),
    root,
    await tinyModel(),
    ...ONNX_ARCHITECTURES,
  ],
  { env: { PYTHONPATH, ...NO_TELEMETRY } },
);
assert.equal(made.code, 0, made.stderr.slice(-2000));

const gaps = {};
for (const name of readdirSync(root)) {
  const { ids, scores } = JSON.parse(Deno.readTextFileSync(join(root, name, "expected.json")));
  await using model = await loadModel(`onnx:${join(root, name)}`);
  const ours = await model.score(ids.slice(0, 1), ids.slice(1));
  gaps[name] = Math.max(...ours.map((score, at) => Math.abs(score - scores[at])));
}
console.log("The largest gap in a log-probability, over 299 tokens:", gaps);
assert.ok(Object.values(gaps).every((gap) => gap < 1e-3));
