/**
 * Our BFCL verdicts beside those of the bfcl-eval package, which goes into a throwaway venv.
 *
 *   deno run -A tests/bench/bfcl_parity.ts rows.jsonl --data DIR
 *   deno run -A tests/bench/bfcl_parity.ts --synthetic 5000 --data DIR
 *
 * rows.jsonl is one that `tt eval` wrote, of a model that calls in the Hermes format.
 */
import assert from "node:assert/strict";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { randomLcg } from "d3-random";
import { packagePath } from "../../lib/base/files.ts";
import { loadPublicBenchmark } from "../../lib/eval/benchmarks/public.ts";
import { mutatedReply, replyOf, truthsOf } from "../benchmarks/bfcl_replies.ts";
import { run, tempDir, tempFile } from "../helpers.ts";

const PACKAGES = [
  "bfcl-eval==2026.3.23",
  "filelock",
  "overrides",
  "tree_sitter==0.21.3",
  "tree-sitter-java==0.21.0",
  "tree-sitter-javascript==0.21.4",
];

const text = { type: "string" };
const { values: options, positionals: [file] } = parseArgs({
  options: { data: text, synthetic: text, python: text },
  allowPositionals: true,
});
assert.ok(options.data && (file || options.synthetic), "Give --data, and a file or --synthetic N.");

async function output(program, args) {
  const { code, stdout, stderr } = await run(program, args);
  assert.equal(code, 0, stderr);
  return stdout;
}

async function newPython() {
  const python = join(tempDir(), "bin/python");
  await output("python3", ["-m", "venv", join(python, "../..")]);
  await output(python, ["-m", "pip", "install", "--no-deps", ...PACKAGES]);
  return python;
}

async function synthetic(rows, count) {
  const truths = await truthsOf(options.data, rows);
  const [random, all] = [randomLcg(0), [...truths.values()]];
  return Array.from({ length: count }, (_, n) => {
    const { id } = rows[Math.floor(random() * rows.length)];
    const reply = mutatedReply(truths.get(id) ?? all[n % all.length], random);
    return { model: "synthetic", id, reply };
  });
}

const { rows } = await loadPublicBenchmark(`bfcl:${options.data}`);
const rowOf = new Map(rows.map((row) => [row.id, row]));
const replies = file
  ? Deno.readTextFileSync(file).trim().split("\n").map((line) => JSON.parse(line))
  : await synthetic(rows, Number(options.synthetic));
const asked = replies.map(({ id, reply }) => {
  assert.ok(rowOf.has(id), `${options.data} has no row "${id}".`);
  return { id, reply, category: rowOf.get(id).category };
});
const theirs = JSON.parse(
  await output(
    options.python ?? await newPython(),
    [packagePath("tests/bench/bfcl_parity.py"), options.data, tempFile(asked)],
  ),
);
const scored = replies.map((line, at) => {
  const { checkCalls, tools } = rowOf.get(line.id);
  const ours = line.verdict
    ? { right: line.verdict === "done" }
    : checkCalls(replyOf(line.reply, tools));
  return { ...line, ours, theirs: theirs[at] };
});
const differs = ({ ours, theirs }) => ours.right !== theirs.valid;
for (const line of scored.filter(differs)) console.log(JSON.stringify(line));
console.table(
  [...Map.groupBy(scored, (line) => line.model)].map(([model, lines]) => ({
    model,
    "we: right": lines.filter(({ ours }) => ours.right).length,
    "we: wrong": lines.filter(({ ours }) => !ours.right).length,
    "they: right": lines.filter(({ theirs }) => theirs.valid).length,
    "they: wrong": lines.filter(({ theirs }) => !theirs.valid).length,
    "of which crashes": lines.filter(({ theirs }) => theirs.crashed).length,
    disagreements: lines.filter(differs).length,
  })),
);
Deno.exitCode = scored.some(differs) ? 1 : 0;
