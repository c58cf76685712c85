import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { manifestSchema } from "../lib/app/manifest.ts";
import { packagePath } from "../lib/base/files.ts";
import { program } from "../lib/cli/program.ts";
import { SETTINGS } from "../lib/config/parse.ts";
import { exportSchema } from "../lib/export/record.ts";
import { stateSchema } from "../lib/generate/output.ts";
import { eventSchema } from "../lib/jobs/events.ts";
import { jobSpecSchema } from "../lib/jobs/records.ts";
import { repliesSchema } from "../lib/jobs/replies.ts";
import { thresholdSchema } from "../lib/jobs/threshold_file.ts";
import { resultSchema } from "../lib/launchers/result.ts";
import { runSchema } from "../lib/launchers/run.ts";
import { recordSchema } from "../lib/trainer/merge.ts";

const read = (path) => Deno.readTextFileSync(packagePath(path));
const LAYERS =
  "base display config requests runtime traces tools data tokenize jobs launchers trainer models agents eval toolformer generate app export serve cli"
    .split(" ");

const FILES = readdirSync(packagePath("lib"), { recursive: true }).filter((f) => f.endsWith(".ts"));

/** The files of lib that a file imports or re-exports, statically or dynamically. */
const importsOf = (file) =>
  [...read(`lib/${file}`).matchAll(/(?:from |import |import\(\s*)"(\.\.?\/[^"]+\.ts)"/g)]
    .map(([, path]) => join(dirname(file), path));

Deno.test("each folder of lib imports only from those above it", () => {
  const files = FILES.filter((file) => file.includes("/"));
  const folderOf = (file) => file.split("/")[0];
  assert.deepEqual([...new Set(files.map(folderOf))].sort(), LAYERS.toSorted());
  for (const file of files) {
    const above = LAYERS.slice(0, LAYERS.indexOf(folderOf(file)) + 1);
    for (const imported of importsOf(file)) {
      assert.ok(above.includes(folderOf(imported)), `${file} imports ${imported}`);
    }
  }
});

Deno.test("no files of lib import each other in a circle, even for types", () => {
  const cleared = new Set();
  const visit = (file, importers) => {
    assert.ok(!importers.includes(file), `An import circle: ${[...importers, file].join(" → ")}`);
    if (cleared.has(file)) return;
    for (const imported of importsOf(file)) visit(imported, [...importers, file]);
    cleared.add(file);
  };
  for (const file of FILES) visit(file, []);
});

/** Every path through a JSON Schema, with its type. */
function fields(schema, path) {
  const parts = schema.oneOf ?? schema.anyOf;
  if (parts) return parts.flatMap((part) => fields(part, path));
  if (schema.items) return fields(schema.items, `${path}[]`);
  if (!schema.properties) return [`${path}: ${schema.const ?? schema.enum ?? schema.type}`];
  return Object.entries(schema.properties).flatMap(([key, part]) => fields(part, `${path}.${key}`));
}

const commands = (parent, path) =>
  parent.commands.flatMap((command) => [
    `${path} ${command.name()} ${command.options.map((option) => option.flags).join(" ")}`.trim(),
    ...commands(command, `${path} ${command.name()}`),
  ]);

Deno.test("the public surface is the one on record", () => {
  const exported = [...read("lib/mod.ts").matchAll(/\{([^}]*)\}/g)]
    .flatMap(([, names]) => names.replaceAll("type ", "").match(/\w+/g));
  const stored = {
    "job.json": jobSpecSchema,
    "events.jsonl": eventSchema,
    "tooltutor.json": recordSchema,
    "run.json": runSchema.omit({ launcher: true }),
    "replies.json": repliesSchema,
    "result.json": resultSchema,
    "OUTPUT.run/run.json": stateSchema,
    "threshold.json": thresholdSchema,
    "export.json": exportSchema,
    "runtime.json": manifestSchema,
  };
  const surface = [
    ...exported.sort().map((name) => `export ${name}`),
    ...commands(program(), "tt"),
    ...[...SETTINGS].map(([key, schema]) => `setting ${key}: ${schema.unwrap().description}`),
    ...Object.entries(stored).flatMap(([file, schema]) =>
      fields(z.toJSONSchema(schema), `${file} `)
    ),
  ].join("\n") + "\n";
  const path = packagePath("tests/public_surface.txt");
  if (Deno.env.get("UPDATE_SURFACE")) Deno.writeTextFileSync(path, surface);
  assert.equal(
    surface,
    Deno.readTextFileSync(path),
    "If this adds to it, run with UPDATE_SURFACE=1.",
  );
});

Deno.test("the manual names every setting", () => {
  const page = read("docs/config.md");
  const missing = [...SETTINGS.keys()].filter((key) => !page.includes(`\`${key}\``));
  assert.deepEqual(missing, []);
});
