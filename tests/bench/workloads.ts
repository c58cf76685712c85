import { execFileSync } from "node:child_process";
import { packagePath } from "../../lib/base/files.ts";
import { readTraces } from "../../lib/mod.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { traceFaults } from "../../lib/traces/check.ts";
import { traceSchema } from "../../lib/traces/trace.ts";
import { calls, result, says, sharedPath, tempFile, user } from "../helpers.ts";

const read = (path) => Deno.readTextFileSync(sharedPath(path));
const asTool = (spec) => ({ type: "function", function: spec });

/** The traces and tools of release 0.1.0, so that speeds stay comparable as the starter data grows. */
function starter() {
  const git = ["show", "dab99cd:data/traces.jsonl"];
  const text = execFileSync("git", git, { cwd: packagePath(""), encoding: "utf8", maxBuffer: 1e7 });
  const [search, calculator, { function: calendar }] = builtInSpecs();
  const description = "Look up today or a date ([YYYY-]MM-DD), plus any days.";
  return readTraces(tempFile(text), [search, calculator, asTool({ ...calendar, description })]);
}

async function eightTools() {
  const added = read("bfcl/BFCL_v4_simple_python.json").split("\n").slice(0, 5)
    .map((line) => JSON.parse(line).function[0])
    // BFCL says "dict" where JSON Schema says "object".
    .map((spec) => asTool({ ...spec, parameters: { ...spec.parameters, type: "object" } }));
  return (await starter()).map((trace) => ({ ...trace, tools: [...trace.tools, ...added] }));
}

function unshared() {
  const call = (json) => calls(JSON.parse(json).name, JSON.parse(json).arguments);
  const turns = { human: user, gpt: says, observation: result, function_call: call };
  const traces = JSON.parse(read("formats/sharegpt_glaive_toolcall.json")).map((row, id) =>
    traceSchema.parse({
      id,
      tools: JSON.parse(row.tools).map(asTool),
      messages: row.conversations.map(({ from, value }) => turns[from](value)),
    })
  );
  const sound = traces.filter((trace) => !traceFaults(trace).length);
  console.error(`unshared: ${sound.length} of ${traces.length} rows pass the checks on traces.`);
  return sound;
}

/** Today's starter data, of which the bench's project takes the default preset's mix. */
const defaultData = () => readTraces(packagePath("data/traces.jsonl"), builtInSpecs());

/** Each gives its traces. */
export const WORKLOADS = { starter, eight_tools: eightTools, unshared, default: defaultData };
