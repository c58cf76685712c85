/** Shows that TRL loads and trains on `tt convert --to openai`, and changes no call unannounced. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join, parse } from "node:path";
import { table } from "../../lib/display/table.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { convertTraces } from "../../lib/traces/convert.ts";
import { calls, sharedPath, tempDir, tempFile, tinyModel, user } from "../helpers.ts";
import { runScript } from "./scripts.ts";

// Keys that differ between rows, one key of two types, and a null that is meant.
const MIXED = [{ query: "a" }, { city: "b", when: 1 }, { when: "noon", x: null }].map((args) => ({
  messages: [user("U"), calls("f", args)],
  tools: [{ function: { name: "f" } }],
}));

const sources = [
  ...readdirSync(sharedPath("formats")).filter((name) => !name.startsWith("dpo_"))
    .map((name) => sharedPath(`formats/${name}`)),
  sharedPath("tool_trainer/outputs/traces.jsonl"),
  tempFile(MIXED, "mixed_arguments.jsonl"),
];
const folder = tempDir();
const outputs = sources.map((source) => join(folder, `${parse(source).name}.jsonl`));
const announced: number[][] = [];
for (const [at, source] of sources.entries()) {
  const { summary } = await convertTraces(source, { output: outputs[at], to: "openai" });
  const places = summary.notes.find(({ text }) => text.includes("may round"))?.places ?? [];
  announced.push(places.map((place) => Number(place.match(/\d+/)![0])));
}

await ensurePython("worker", "bench");
const template = sharedPath("chat_templates/Qwen-Qwen2.5-7B-Instruct.jinja");
const found = await runScript("trl_converted.py", [await tinyModel(), template, ...outputs]);
console.log(table(found));
for (const [at, file] of found.entries()) {
  assert.deepEqual(file["rows with a changed call"], announced[at], file.file);
  assert.ok(file.steps === 2 && file.loss > 0, file.file);
}
