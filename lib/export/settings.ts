/** What an export says of its model comes from the job, since the config may have changed since. */
import { existsSync } from "node:fs";
import { type Manifest, MANIFEST_FILE } from "../app/manifest.ts";
import type { Project } from "../config/project.ts";
import { loadData } from "../data/load.ts";
import { announce } from "../display/output.ts";
import { upToDateTest } from "../jobs/identity.ts";
import { readRequest, type Tuning } from "../jobs/records.ts";
import { commonestTools } from "../jobs/trained_tools.ts";
import { contextLimit } from "../models/local/checkpoint.ts";
import { savedThreshold, thresholdInForce } from "../models/threshold.ts";
import { MAX_PROSE_BEFORE_CALLS } from "../tokenize/call_format.ts";
import { readTokenizer } from "../tokenize/files.ts";
import { toolSetOf } from "../tools/project.ts";
import { someOf } from "../traces/row.ts";
import type { ToolSpec } from "../traces/trace.ts";
import type { MergedModel } from "../trainer/merge.ts";
import type { ExportSettings } from "./format.ts";

async function trainedTools(project: Project, { job, origin }: Tuning): Promise<ToolSpec[]> {
  if (origin.tools) return origin.tools;
  // An older job has no record of them, but if its data is unchanged they can be read from that.
  if ((await upToDateTest(project))(origin)) {
    const { train } = await loadData(project);
    return commonestTools(train.map(({ tools }) => tools), project.config.data.mask_names > 0);
  }
  await announce(
    `Job ${job} has no record of its tools, so the export names none. To have them, export with ` +
      "the settings and data that it was trained on, or train again.",
  );
  return [];
}

/** Room for the longest trace that the job or the config allows, and for a reply after it. */
async function contextLength(project: Project, { folder, record }: MergedModel): Promise<number> {
  const { training, chat, evaluation } = project.config;
  const job = project.output("jobs", record.job); // a merged model can outlive this folder
  const trained = existsSync(job) ? (await readRequest(job)).training_config.max_seq_length : 0;
  const longest = Math.max(Number(trained), training.max_seq_length) +
    Math.max(chat.max_new_tokens, evaluation.max_new_tokens ?? 0);
  return Math.min(longest, (await contextLimit(folder)).tokens);
}

/**
 * Traces may hold far more tools than one prompt should, so an app gets those that chat offers. A
 * model that was trained on none of those gets its traces' tools.
 */
export async function toolsForApp(project: Project, trained: ToolSpec[]): Promise<ToolSpec[]> {
  const { specs } = await toolSetOf(project);
  const versions = Map.groupBy(trained, (tool) => tool.function.name);
  const names = [...versions.keys()];
  const missing = names.filter((name) => !specs.some((spec) => spec.function.name === name));
  // If all of chat's were trained, the others are there to teach unseen tools.
  if (!missing.length || specs.every((spec) => versions.has(spec.function.name))) return specs;
  if (missing.length < names.length) {
    await announce(
      `${MANIFEST_FILE} has chat's tools, which lack these of the traces': ${someOf(missing)}. ` +
        "If your app needs them, list them in tool.list, or pass `tools` to load().",
    );
    return specs;
  }
  const repeated = names.filter((name) => versions.get(name)!.length > 1);
  if (repeated.length) {
    await announce(
      `The traces have several versions of ${someOf(repeated)}, and ${MANIFEST_FILE} has only ` +
        "the commonest. To choose another, list your tools in tool.list.",
    );
  }
  return [...versions.values()].map(([commonest]) => commonest);
}

async function manifestOf(
  project: Project,
  { job, origin }: Tuning,
  trained: ToolSpec[],
): Promise<Manifest> {
  return {
    format: 1,
    tools: await toolsForApp(project, trained),
    threshold: origin.prose_before_calls > MAX_PROSE_BEFORE_CALLS
      ? null
      : await thresholdInForce(project, await savedThreshold(project, { job })),
    constrain: project.config.chat.constrain,
    max_new_tokens: project.config.chat.max_new_tokens,
  };
}

export async function settingsFor(
  project: Project,
  merged: MergedModel,
): Promise<Omit<ExportSettings, "precision" | "signal">> {
  const { project: { name, today }, training } = project.config;
  const tools = await trainedTools(project, merged.record);
  return {
    name: name.toLowerCase().match(/[a-z0-9]+/g)?.join("-").slice(0, 60) ?? "tooltutor",
    tokenizer: await readTokenizer(merged.folder, today),
    tools,
    manifest: () => manifestOf(project, merged.record, tools),
    device: training.device,
    contextLength: await contextLength(project, merged),
  };
}
