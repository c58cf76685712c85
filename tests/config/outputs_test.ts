import assert from "node:assert/strict";
import { cpSync, linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeText } from "../../lib/base/files.ts";
import { linkLibrary } from "../../lib/config/deno_config.ts";
import { checkOutput, writeOutput } from "../../lib/config/outputs.ts";
import { announced, refusal, tempDir, tempFile } from "../helpers.ts";

const read = (path) => readFileSync(path, "utf8");
const write = (path, text) => writeOutput(path, "convert", (draft) => writeText(draft, text));
const refused = (path, check, step = "convert") => refusal(() => checkOutput(path, step, check));

Deno.test("a step replaces its own output, wherever the folder has moved", async () => {
  const [folder, moved] = [tempDir(), tempDir()];
  await write(join(folder, 'a "b".jsonl'), "first");
  cpSync(folder, moved, { recursive: true });
  const [path, list] = ['a "b".jsonl', ".tooltutor-checksums"].map((name) => join(moved, name));
  Deno.writeTextFileSync(list, `<<<<<<< HEAD\n${read(list)}`.replaceAll("\n", "\r\n")); // as git may
  await checkOutput(path, "convert");
  await write(path, "second");
  assert.deepEqual(readdirSync(moved).sort(), [".tooltutor-checksums", 'a "b".jsonl']);
  assert.equal(read(path), "second");
  await checkOutput(tempFile(""), "convert"); // as mktemp leaves it
});

Deno.test("another step's output, a copy and an edit of the same size are refused", async () => {
  const path = join(tempDir(), "rows.jsonl");
  await write(path, "first");
  assert.match(await refused(path, {}, "filter"), /not an earlier output.*Move it/);
  cpSync(path, `${path}.kept`);
  assert.match(await refused(`${path}.kept`), /not an earlier output/);
  Deno.writeTextFileSync(path, "First");
  assert.match(await refused(path), /rows\.jsonl was edited/);
});

Deno.test("an input is known by any of its names, and by its folder", async () => {
  const folder = tempDir();
  const [input, link] = [join(folder, "in/rows.jsonl"), join(folder, "link")];
  await write(input, "ours, and so replaceable if it were not read");
  symlinkSync(dirname(input), link);
  linkSync(input, join(folder, "hard"));
  const names = [`${folder}/in/../in/rows.jsonl`, join(link, "rows.jsonl"), join(folder, "hard")];
  for (const path of [...names, link, folder]) {
    assert.match(await refused(path, { inputs: [input] }), /is read by this step/);
  }
  assert.match(await refused(join(link, "new"), { inputs: [dirname(input)] }), /is read by/);
  await checkOutput(`${input}2`, "convert", { inputs: [input] });
});

Deno.test("what is no ordinary file is never replaced", async () => {
  const folder = tempDir();
  symlinkSync(join(folder, "gone"), join(folder, "broken"));
  assert.match(await refused(join(folder, "broken")), /not an earlier output/);
  for (const path of [folder, `${folder}/new/`]) assert.match(await refused(path), /is a folder/);
  assert.match(await refused(join(tempFile("mine"), "below")), /is a file/);
  assert.match(await refused(" "), /is empty/);
});

Deno.test("a file that appears during the work is kept, however often that happens", async () => {
  const path = join(tempDir(), "rows.jsonl");
  for (const edit of ["one", "two"]) {
    Deno.writeTextFileSync(path, edit);
    assert.match(await announced(() => write(path, "ours")), /is kept as .*\.bak/);
  }
  assert.deepEqual([path, `${path}.bak`, `${path}.bak2`].map(read), ["ours", "one", "two"]);
});

Deno.test("a folder is replaced whole only while every file in it is ours", async () => {
  const path = join(tempDir(), "model");
  const fill = (name) => writeOutput(path, "export", (to) => writeText(join(to, name), name));
  mkdirSync(path);
  await checkOutput(path, "export", { isFolder: true });
  await fill("onnx/first");
  await checkOutput(path, "export", { isFolder: true });
  await fill("onnx/second");
  assert.deepEqual(readdirSync(dirname(path)), ["model"]);
  await writeText(join(path, "onnx/notes"), "mine");
  assert.match(await refused(path, { isFolder: true }, "export"), /onnx\/notes is not/);
});

Deno.test("a user's own version of an import is kept in a copy of deno.json", async () => {
  const own = '{"imports": {"zod": "npm:zod@3"}}';
  const folder = dirname(tempFile(own, "deno.json"));
  await linkLibrary(folder);
  await linkLibrary(folder);
  assert.deepEqual(readdirSync(folder).sort(), ["deno.json", "deno.json.bak", "deno.lock"]);
  assert.equal(read(join(folder, "deno.json.bak")), own);
});
