import { resourceUsage } from "node:process";
import { Command } from "commander";
import { jsonLines, packagePath } from "../../lib/base/files.ts";
import { openProject, table } from "../../lib/mod.ts";
import { fetchBaseModel } from "../../lib/runtime/hub.ts";
import { createJobFolder } from "../../lib/trainer/create_job.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { newProject, run } from "../helpers.ts";

const { sizes, config } = new Command("bench:tokenize")
  .description("Times the way from a file of traces to a job folder, each size in a new process.")
  .option("--sizes <traces...>", "how many traces", [10_000, 100_000])
  .option("--config <file>", "measure this project instead, and print JSON")
  .parse(Deno.args, { from: "user" }).opts();

async function measure(config) {
  const project = await openProject({ config });
  const model = await fetchBaseModel(project, false);
  const began = performance.now();
  const prepared = await prepare(project);
  await createJobFolder(project, prepared, model);
  return {
    "traces": prepared.traces.length,
    "examples": prepared.examples.length,
    "seconds": (performance.now() - began) / 1000,
    "peak memory, GB": resourceUsage().maxRSS * 1024 / 1e9,
  };
}

/** The starter traces over and over, with a number in each turn so that no text comes twice. */
function* distinctTraces(count) {
  const rows = Deno.readTextFileSync(packagePath("data/traces.jsonl")).trim().split("\n");
  for (let id = 0; id < count; id++) {
    const trace = JSON.parse(rows[id % rows.length]);
    for (const message of trace.messages) {
      if (message.content) message.content += ` ${id}`;
    }
    yield { ...trace, id };
  }
}

if (config) console.log(JSON.stringify(await measure(config)));
else {
  const rows = [];
  for (const size of sizes) {
    const { project, config } = await newProject({
      data: { validation_share: 0, test_share: 0 },
      training: { max_traces: null, validation_traces: 0 },
    });
    const traces = project.path(project.config.data.traces);
    Deno.writeTextFileSync(traces, jsonLines([...distinctTraces(Number(size))]));
    const ran = await run(Deno.execPath(), ["run", "-A", import.meta.filename, "--config", config]);
    if (ran.code) throw new Error(ran.stderr);
    rows.push(JSON.parse(ran.stdout));
  }
  console.log(table(rows));
}
