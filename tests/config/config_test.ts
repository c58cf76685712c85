import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { packagePath, writeWhole } from "../../lib/base/files.ts";
import { linkLibrary } from "../../lib/config/deno_config.ts";
import { PRESET_NAMES } from "../../lib/config/schema.ts";
import { initProject, openProject, parseConfig } from "../../lib/mod.ts";
import {
  newProject,
  refusal,
  sharedPath,
  tempDir,
  tempFile,
  testWithSharedData,
} from "../helpers.ts";

Deno.test("a key comes from the overrides, else the file, else the preset", () => {
  const { config, warnings } = parseConfig("preset: t4\ntraining: {epochs: 3, seed: 1}", {
    overrides: { training: { seed: 2 } },
  });
  const { epochs, seed, load_in_4bit } = config.training;
  assert.deepEqual([epochs, seed, load_in_4bit, warnings], [3, 2, true, []]);
});

Deno.test("every wrong setting is reported with its key and what it accepts", async () => {
  const yaml = "preset: huge\nchat: 3\ntraining: {epochs: 1.5, device: gpu, bf16: maybe, seed: }";
  const message = await refusal(() => parseConfig(yaml, { source: "c.yaml" }));
  assert.match(message, /c\.yaml has 6 faults/);
  assert.match(message, /preset is "huge", but it accepts one of: quick, cpu, t4, 7b/);
  assert.match(message, /training\.epochs is 1\.5, but it accepts a whole number from 1 to 100/);
  assert.match(message, /training\.bf16 is "maybe", but it accepts true or false/);
  assert.match(message, /chat is a section/);
});

Deno.test("an unknown key gets a warning with the nearest known one", () => {
  const { warnings } = parseConfig("training: {lerning_rate: 1}\nepochs: 3\ntrainng: {seed: 1}");
  assert.deepEqual(
    warnings.map((warning) => warning.match(/: (\S+) is unknown.* mean (\S+)\?/).slice(1)),
    [
      ["training.lerning_rate", "training.learning_rate"],
      ["epochs", "training.epochs"],
      ["trainng", "training"],
    ],
  );
});

Deno.test("a setting that nothing reads says so", () => {
  assert.match(
    parseConfig("generation: {search_budget: 2}").warnings[0],
    /search_budget has no effect/,
  );
  assert.match(
    parseConfig("tool: {search_depth: advanced}").warnings[0],
    /unless tool.provider is tavily/,
  );
});

Deno.test("a config reads the same as people save it", async () => {
  const clean =
    "preset: cpu\nproject: {today: 2026-03-31}\ntraining: {bf16: false, learning_rate: 0.0002}";
  const saved = '\uFEFF# mine\r\nPreset: CPU\r\nproject:\r\n  today: "2026-03-31"\r\n\r\n' +
    "Training:\r\n  BF16: no\r\n  learning_rate: 2e-4\r\nchat:\r\n";
  const project = await openProject({ config: tempFile(saved, "config.yaml") });
  assert.deepEqual(project.config, parseConfig(clean).config);
  assert.equal(project.config.project.today, "2026-03-31");
});

Deno.test("a config that can't be read names the cause", async () => {
  assert.match(await refusal(() => parseConfig("training:\n\tepochs: 1")), /[Tt]abs.*line 2/);
  assert.match(await refusal(() => parseConfig("preset: cpu\npreset: t4")), /unique.*line 2/);
  assert.match(await refusal(() => parseConfig("- a")), /must hold settings/);
  assert.match(await refusal(() => parseConfig("version: 2")), /newer Tooltutor/);
  const utf16 = tempFile(new Uint8Array([0xff, 0xfe, 97, 0]), "config.yaml");
  assert.match(await refusal(() => openProject({ config: utf16 })), /not UTF-8/);
  assert.match(
    await refusal(() => openProject({ config: "absent.yaml" })),
    /absent\.yaml.*tt init/,
  );
});

Deno.test("each preset's file holds its values, and its shape is on record", async () => {
  const shapes = JSON.parse(Deno.readTextFileSync(packagePath("kernels/worker/shapes.json")));
  for (const preset of PRESET_NAMES) {
    const yaml = Deno.readTextFileSync((await initProject({ path: tempDir(), preset })).config);
    const uncommented = parseConfig(yaml.replaceAll("  # ", "  "));
    assert.deepEqual(uncommented, { config: parseConfig(yaml).config, warnings: [] });
    assert.equal(uncommented.config.training.base_model, shapes[preset].id);
  }
});

Deno.test("init keeps what is there, and refuses to ignore another preset", async () => {
  const path = tempDir();
  await initProject({ path });
  Deno.writeTextFileSync(join(path, "data/traces.jsonl"), "mine");
  assert.deepEqual((await initProject({ path })).created, []);
  assert.equal(Deno.readTextFileSync(join(path, "data/traces.jsonl")), "mine");
  assert.match(await refusal(() => initProject({ path, preset: "cpu" })), /has the preset quick/);
});

Deno.test("init adds no starter data to a project with traces of its own, unless asked", async () => {
  const path = dirname(tempFile("data: {traces: mine.csv}", "config.yaml"));
  assert.deepEqual((await initProject({ path })).created, [join(path, ".gitignore")]);
  const { created } = await initProject({ path, template: "starter" });
  assert.ok(created.includes(join(path, "data/corpus")));
});

Deno.test("init run again adds no starter data to a minimal project", async () => {
  const path = tempDir();
  await initProject({ path, template: "minimal" });
  assert.deepEqual((await initProject({ path })).created, []);
});

Deno.test("text is read as it was typed, and a day that doesn't exist is refused", async () => {
  const { config } = parseConfig(
    "project: {name: 2026}\ntool: {provider: wikipedia, language: no}\n" +
      "training: {start_from: 123456e78901, bf16: no}",
  );
  assert.deepEqual(
    [config.project.name, config.tool.language, config.training.start_from, config.training.bf16],
    ["2026", "no", "123456e78901", false],
  );
  for (const day of ["2026-31-03", "2026-02-30"]) {
    assert.match(await refusal(() => parseConfig(`project: {today: ${day}}`)), RegExp(day));
  }
});

Deno.test("~ in a path is the home folder", async () => {
  const project = await openProject({
    config: tempFile("version: 1\nproject: {output_dir: ~/runs}", "c.yaml"),
  });
  assert.equal(resolve(project.output("jobs")), join(homedir(), "runs/jobs"));
  assert.equal(resolve(project.path("~/a.csv")), join(homedir(), "a.csv"));
});

Deno.test("a comment in the project's deno.json is named, and the folder is not blamed", async () => {
  const folder = dirname(tempFile('// mine\n{"imports": {"tooltutor": "x"}}', "deno.json"));
  assert.match(
    await refusal(() => linkLibrary(folder)),
    /deno\.json can't be read\. .* no comments/,
  );
});

Deno.test("a method that goes on from a tuned model takes smaller steps than SFT", () => {
  const rateOf = (yaml) => parseConfig(yaml).config.training.learning_rate;
  assert.equal(rateOf(""), 1e-3);
  assert.equal(rateOf("training: {method: rft}"), 3e-4);
  assert.equal(rateOf("training: {method: dpo}"), 2e-4);
  assert.equal(rateOf("{preset: t4, training: {method: grpo}}"), 4e-5);
  assert.equal(rateOf("training: {method: dpo, learning_rate: 0.001}"), 1e-3);
});

Deno.test("paths start at the working directory, or at the config that init wrote", async () => {
  const plain = await openProject({ config: tempFile("", "config.yaml") });
  assert.equal(resolve(plain.output()), resolve("outputs"));
  const path = tempDir();
  const made = await openProject(await initProject({ path }));
  assert.equal(resolve(made.output()), join(path, "outputs"));
});

Deno.test({
  name: "a full disk says what to do, and leaves the old file whole",
  ignore: Deno.build.os !== "linux",
  async fn() {
    const path = tempFile("old");
    const write = () => writeWhole(path, () => Deno.writeTextFile("/dev/full", "new"));
    assert.match(await refusal(write), /The disk is full.*Free some space/);
    assert.equal(Deno.readTextFileSync(path), "old");
    assert.deepEqual(readdirSync(dirname(path)), ["rows.jsonl"]);
  },
});

testWithSharedData("tool-trainer's config opens with no unknown key", () => {
  const { config, warnings } = parseConfig(
    Deno.readTextFileSync(sharedPath("tool_trainer/config.yaml")),
  );
  assert.deepEqual(warnings.filter((warning) => warning.includes("unknown")), []);
  assert.equal(config.tool.max_results, 5);
});

Deno.test("bare carriage returns and a quoted version read as a clean file does", () => {
  assert.deepEqual(
    parseConfig('version: "1"\rtraining:\r  epochs: 2\r'),
    parseConfig("training: { epochs: 2 }"),
  );
});

Deno.test("a launcher is one word or a section, and a host name can't be an option", async () => {
  const launcherIn = (yaml) => parseConfig(yaml).config.launcher;
  assert.deepEqual(launcherIn("Launcher: Colab"), launcherIn("launcher: {type: colab}"));
  assert.deepEqual(launcherIn("launcher: {type: ssh, host: 'me@a, b'}").host, ["me@a", "b"]);
  assert.match(await refusal(() => launcherIn("launcher: ssh")), /launcher\.host is not set/);
  assert.match(await refusal(() => launcherIn("launcher: aws")), /local, manual, ssh/);
  for (const host of ["-oProxyCommand=x", "a b", "a;b", "$(x)", "me@-x", "a\nb", "`x`", ""]) {
    const yaml = JSON.stringify({ launcher: { type: "ssh", host } });
    assert.match(await refusal(() => launcherIn(yaml)), /launcher\.host/);
  }
});

Deno.test("Muon is the default only where it was measured, and can be asked for anywhere", () => {
  const optimizerOf = (yaml) => parseConfig(yaml).config.training.optimizer;
  const own = "training: {base_model: models/smollm2-360m}";
  for (const yaml of ["", "preset: cpu", own, "{preset: t4, training: {optimizer: muon}}"]) {
    assert.equal(optimizerOf(yaml), "muon", yaml);
  }
  for (const yaml of ["preset: t4", "training: {base_model: a/b}", "training: {method: dpo}"]) {
    assert.equal(optimizerOf(yaml), "adamw", yaml);
  }
});

Deno.test("the table of settings spells out a mapping", async () => {
  const { project } = await newProject({ training: { mix: { sums: 3, dates: 1 } } });
  assert.match(String(project.view("training")), /training\.mix +│ \{"sums":3, "dates":1\}/);
});

Deno.test("a project made for logs has a sheet's defaults, whatever the method", async () => {
  const settingsFor = async (examples, method) => {
    const own = { tool: { list: "tools.json" }, examples };
    const { config } = await initProject({ path: tempDir(), own });
    const overrides = { training: { method } };
    const { data, training } = parseConfig(Deno.readTextFileSync(config), { overrides }).config;
    return { ...data, ...training, traces: undefined };
  };
  const expected = {
    sft: ["muon", null],
    dpo: ["adamw", 1],
    rft: ["adamw", 1],
    grpo: ["adamw", 1],
  };
  for (const [method, values] of Object.entries(expected)) {
    const ofLogs = await settingsFor("logs.jsonl", method);
    assert.deepEqual([ofLogs.optimizer, ofLogs.epochs], values);
    assert.deepEqual(ofLogs, await settingsFor("rows.csv", method));
  }
});
