import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { checkAdapterFolder } from "../../lib/jobs/adapter_folder.ts";
import { refusal, tempDir, tempFile } from "../helpers.ts";
import { finish, storedJob } from "./stored_job.ts";

const WEIGHTS = "adapter_model.safetensors";

Deno.test("saving replaces our adapter, keeps other files, and spares another's", async () => {
  const folder = dirname(tempFile("mine", "notes.txt"));
  const read = (name) => Deno.readTextFileSync(join(folder, name));
  const [{ job }, { job: other }] = [await storedJob(), await storedJob()];
  assert.match(await refusal(() => job.saveAdapter(folder)), /no adapter to save/);
  finish(job, "first");
  finish(other, "second");

  await Promise.all([job.saveAdapter(folder), job.saveAdapter(folder)]);
  Deno.removeSync(join(folder, "adapter_config.json")); // as a kill between two renames leaves it
  await other.saveAdapter(folder);
  const names = [
    ".tooltutor-checksums",
    "adapter_config.json",
    WEIGHTS,
    "metadata.json",
    "notes.txt",
    "origin.json",
  ];
  assert.deepEqual(readdirSync(folder).sort(), names);
  assert.deepEqual([read(WEIGHTS), read("notes.txt")], ["second", "mine"]);
  const { data_path, training_config } = JSON.parse(read("metadata.json"));
  assert.deepEqual([data_path, training_config.lora_r], ["data/traces.jsonl", 16]);

  Deno.writeTextFileSync(join(folder, WEIGHTS), "trained further by another program");
  assert.match(
    await refusal(() => job.saveAdapter(folder)),
    /adapter_model\.safetensors was edited/,
  );
  assert.match(read(WEIGHTS), /another program/);
});

Deno.test("a folder is checked without being made", async () => {
  const [parent, file] = [tempDir(), tempFile("")];
  await checkAdapterFolder(join(parent, "new/adapter"));
  assert.deepEqual(readdirSync(parent), []);
  Deno.symlinkSync(join(parent, "gone"), join(parent, "link"));
  for (
    const path of [file, join(file, "below"), join(parent, "link"), join(parent, "x".repeat(300))]
  ) {
    assert.match(await refusal(() => checkAdapterFolder(path)), /can't be written/);
  }
  assert.ok(!existsSync(join(parent, "gone")));
  const theirs = dirname(tempFile('{"tool_trainer_version": "0.4.1"}', "metadata.json"));
  assert.match(await refusal(() => checkAdapterFolder(theirs)), /metadata\.json is not an earlier/);
});
