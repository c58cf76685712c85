import { Command, Option } from "commander";
import { join } from "node:path";
import { writeJsonLines } from "../../lib/base/files.ts";
import { upTo } from "../../lib/cli/shared.ts";
import { decisionRows, evenSample } from "../../lib/data/decisions.ts";
import { exportModel } from "../../lib/export/export.ts";
import { GGUF_FILE } from "../../lib/export/gguf.ts";
import { LlamaServer } from "../../lib/export/llama_server.ts";
import { questionDigest } from "../../lib/jobs/records.ts";
import { loadData, merge, openProject } from "../../lib/mod.ts";
import { sharedPath, tt } from "../helpers.ts";
import { publicCalls } from "./public_sets.ts";

const { config, only, rows, precision, scored } = new Command("bench:export")
  .description("Checks GGUF and ONNX on balanced rows that the job did not train on.")
  .requiredOption("--config <file>", "a trained project's config")
  .addOption(new Option("--only <format>", "both by default").choices(["gguf", "onnx"]))
  .option("--rows <count>", "in all", upTo(1e6), 300)
  .option("--scored <count>", "test rows for tt eval to put to llama-server", upTo(1e6), 40)
  .option("--precision <name>", "with --only; tt export's default otherwise")
  .parse(Deno.args, { from: "user" }).opts();

const project = await openProject({ config });
const trainedOn = new Set((await merge(project)).record.origin.questions);
// The held-out splits alone have too few of the rarer classes.
const { train, validation, test } = await loadData(project);
const traces = [...test, ...validation, ...train];
const unseen = decisionRows(traces).filter((row) => !trainedOn.has(questionDigest(row.context)));
// A job that trained on the whole split leaves too few of them, so public questions make it up.
const share = rows / new Set(unseen.map((row) => row.expected)).size;
for (const [tool, spare] of Object.entries(publicCalls(sharedPath("")))) {
  const lacking = share - unseen.filter((row) => row.expected === tool).length;
  const added = spare.filter((trace) => !trainedOn.has(questionDigest(trace.messages.slice(0, 1))))
    .slice(0, Math.max(0, Math.ceil(lacking)));
  traces.push(...added);
  unseen.push(...decisionRows(added));
  console.log(`${added.length} of the rows for ${tool} are CLINC150's.`);
}
const chosen = new Set(evenSample(unseen, rows).map((row) => row.id));
const data = project.output("bench", "export_rows.jsonl");
await writeJsonLines(data, traces.filter((trace) => chosen.has(trace.id)));

async function scoreAsEndpoint({ folder, record }) {
  const { signal } = new AbortController();
  const [file, contextLength] = [join(folder, GGUF_FILE), record.context_length];
  await using server = await LlamaServer.start(file, { contextLength, signal });
  const { code, stdout, stderr } = await tt([
    ...["eval", "--config", config, "--model", "tuned", "--model", "openai:gguf"],
    ...["--limit", String(scored), "--concurrency", "1"],
    ...["--output", project.output("bench", "export_eval")],
  ], { env: { OPENAI_BASE_URL: `${server.url}/v1`, OPENAI_API_KEY: "none" } });
  console.log(code ? stderr : stdout);
  Deno.exitCode ||= code;
}

for (const format of only ? [only] : ["gguf", "onnx"]) {
  const output = project.output("bench", format);
  const began = performance.now();
  const exported = await exportModel(project, { format, output, precision, rows, data });
  console.log(exported);
  console.log(`Exported and checked in ${Math.round((performance.now() - began) / 1000)} s.\n`);
  Deno.exitCode ||= Number(exported.warnings.length > 0);
  if (format === "gguf") await scoreAsEndpoint(exported);
}
