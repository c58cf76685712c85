import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { packagePath } from "../lib/base/files.ts";
import { program } from "../lib/cli/program.ts";
import { SETTINGS } from "../lib/config/parse.ts";
import { exportSchema } from "../lib/export/record.ts";
import { stateSchema } from "../lib/generate/output.ts";
import { resultSchema } from "../lib/launchers/result.ts";
import { runSchema } from "../lib/launchers/run.ts";
import { repliesSchema } from "../lib/trainer/cargo.ts";
import { eventSchema } from "../lib/trainer/events.ts";
import { jobSpecSchema } from "../lib/trainer/job_folder.ts";
import { recordSchema } from "../lib/trainer/merge.ts";
import { thresholdSchema } from "../lib/trainer/threshold_file.ts";

const read = (path) => Deno.readTextFileSync(packagePath(path));
const LAYERS =
  "base display config requests runtime traces tools data tokenize launchers trainer models agents eval toolformer generate export serve cli"
    .split(" ");

Deno.test("each folder of lib imports only from those above it", () => {
  const files = readdirSync(packagePath("lib"), { recursive: true }).filter((f) =>
    /\/.*\.ts$/.test(f)
  );
  assert.deepEqual([...new Set(files.map((file) => file.split("/")[0]))].sort(), LAYERS.toSorted());
  for (const file of files) {
    for (const [, path] of read(`lib/${file}`).matchAll(/from "(\.\.\/(?!\.\.\/deno)[^"]+)"/g)) {
      const [folder] = join(dirname(file), path).split("/");
      const above = LAYERS.slice(0, LAYERS.indexOf(file.split("/")[0]) + 1);
      assert.ok(above.includes(folder), `${file} imports from ${folder}`);
    }
  }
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
