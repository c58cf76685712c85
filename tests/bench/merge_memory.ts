import { cpSync, globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { packagePath } from "../../lib/base/files.ts";
import { table, train } from "../../lib/mod.ts";
import { newProject, python, tempDir, tinyModel } from "../helpers.ts";

const { preset } = new Command("bench:merge")
  .description("Measures the peak memory of `tt merge`, on random weights in a preset's shape.")
  .option("--preset <name>", "whose shape", "t4")
  .parse(Deno.args, { from: "user" }).opts();

const model = tempDir();
const shapes = JSON.parse(Deno.readTextFileSync(packagePath("kernels/worker/shapes.json")));
await python(
  `import torch, transformers
config = transformers.AutoConfig.for_model(**data["config"])
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
result = model.save_pretrained(data["folder"])`,
  { config: shapes[preset].config, folder: model },
);
for (const name of ["tokenizer.json", "tokenizer_config.json"]) {
  cpSync(join(await tinyModel(), name), join(model, name));
}
const gigabytes = (folder) =>
  globSync(join(folder, "*.safetensors")).reduce((sum, file) => sum + statSync(file).size / 1e9, 0);

/** Notes the kernel's high-water mark for a process and its descendants. Linux only. */
function notePeaks(pid, peaks) {
  try {
    peaks.set(pid, 1024 * readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s+(\d+)/)[1]);
    for (const file of globSync(`/proc/${pid}/task/*/children`)) {
      for (const child of readFileSync(file, "utf8").match(/\d+/g) ?? []) notePeaks(child, peaks);
    }
  } catch { /* it has just ended */ }
}

const rows = [];
for (const load_in_4bit of [false, true]) {
  const oneStep = { max_traces: 1, validation_traces: 0, learning_rate: 0.01 };
  const { project, config } = await newProject({
    training: { base_model: model, load_in_4bit, ...oneStep },
  });
  await (await train(project)).watch();

  const args = ["run", "-A", packagePath("lib/cli/main.ts"), "merge", "--config", config, "--json"];
  const [began, peaks] = [Date.now(), new Map()];
  const child = new Deno.Command(Deno.execPath(), { args, stdout: "piped" }).spawn();
  const ended = child.output();
  while (!await Promise.race([ended, sleep(50)])) notePeaks(child.pid, peaks);
  if (!(await ended).success || peaks.size < 2) throw new Error("The merge was not measured.");
  rows.push({
    "trained in 4 bits": load_in_4bit,
    "base, GB": gigabytes(model),
    "merged, GB": gigabytes(project.output("merged")),
    "sum of the processes' peaks, GB": peaks.values().reduce((sum, bytes) => sum + bytes / 1e9, 0),
    "seconds": Math.round((Date.now() - began) / 1000),
  });
  Deno.removeSync(project.root, { recursive: true });
}
console.log(table(rows));
