/** Writes a prepared job to its folder. */
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { digest } from "../base/digest.ts";
import { withLock, writeJson, writeJsonLines, writeText, writeWhole } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import type { Config } from "../config/schema.ts";
import { decisionRows } from "../data/decisions.ts";
import { namesTopic, topicOf } from "../data/split.ts";
import { questionsOf } from "../data/twins.ts";
import { FILES } from "../jobs/folder.ts";
import { dataPathOf, inputsDigest, jobId } from "../jobs/identity.ts";
import {
  type JobRequest,
  type JobSpec,
  jobSpecSchema,
  type Origin,
  questionDigest,
} from "../jobs/records.ts";
import { commonestTools } from "../jobs/trained_tools.ts";
import { withWordings, wordingDigests } from "../jobs/wordings.ts";
import type { ModelFiles } from "../runtime/hub.ts";
import { saveTokenizer } from "../tokenize/files.ts";
import { subjectOf } from "../traces/trace.ts";
import { listJobs } from "./job.ts";
import { groupedByTools } from "./plan.ts";
import type { Prepared } from "./prepare.ts";

/** Text that JavaScript's and Rust's regular expressions have been known to split differently. */
export const AWKWARD_TEXTS = ["שלום", "2023", "I'LL", "a\r\nb", "a\u00a0b", "👩‍👩‍👧"];
const SAMPLED_QUESTIONS = 8;

/** What the job meets, with all that the job which it goes on from met. */
async function metBy({ traces, validation, start }: Prepared, keepsBest: boolean) {
  const before = start?.origin && await withWordings(start.origin, join(start.weights, "..", ".."));
  const asked = traces.flatMap(({ messages }) =>
    messages.flatMap(({ role }, at) => role === "user" ? [messages.slice(0, at + 1)] : [])
  );
  const wordings = traces.flatMap(questionsOf).map((one) => wordingDigests(one).join(" "));
  const topics = traces.filter(namesTopic).map((trace) => digest(topicOf(trace)));
  const chosenOn = keepsBest ? decisionRows(validation).map((r) => questionDigest(r.context)) : [];
  const joined = (earlier: string[] = [], now: string[]) => [...new Set([...earlier, ...now])];
  return {
    questions: joined(before?.questions, asked.map(questionDigest)),
    wordings: joined(before?.wordings, wordings),
    topics: joined(before?.topics, topics),
    chosen_on: joined(before?.chosen_on, chosenOn),
    unknown_start: start && (!before || before.unknown_start),
  };
}

async function originOf(project: Project, prepared: Prepared): Promise<Origin> {
  const { training, data } = project.config;
  const { traces, start, proseShare } = prepared;
  const lists = [start?.origin?.tools ?? [], ...traces.map((trace) => trace.tools)];
  return {
    format: 2,
    inputs: await inputsDigest(project),
    prose_before_calls: proseShare,
    tools: commonestTools(lists, data.mask_names > 0),
    ...await metBy(prepared, training.keep_best),
  };
}

function requestOf(project: Project, { traces, examples }: Prepared): JobRequest {
  const { training } = project.config;
  const trained = new Set(traces.map((trace) => trace.id));
  return {
    format: 1,
    data_path: dataPathOf(project, training.method),
    training_config: training,
    n_trajectories: trained.size,
    n_sft_rows: examples.filter((example) => trained.has(example.trace)).length,
  };
}

/** A feature that is off leaves no key, so that its settings can't change the job's name. */
function settingsFor(training: Config["training"], { start }: Prepared): JobSpec["settings"] {
  const { method, keep_best, dpo_beta: beta, dpo_sft_weight: sft_weight, ...rest } = training;
  return {
    ...rest,
    ...start && { lora_r: start.lora_r, lora_alpha: start.lora_alpha, start: start.sha256 },
    // With dropout, the model would differ from the reference before it had learned anything.
    ...method === "dpo" && { lora_dropout: 0, dpo: { beta, sft_weight } },
    ...keep_best && { keep_best },
    ...training.optimizer === "muon" && { muon: true },
  };
}

/** Writes the job's folder unless it exists, and returns its path. */
export async function createJobFolder(
  project: Project,
  prepared: Prepared,
  { id, revision }: ModelFiles,
): Promise<string> {
  const { tokenizer, examples, traces, start, decisions } = prepared;
  const plan = groupedByTools(prepared.plan, traces);
  const texts = [...AWKWARD_TEXTS, ...traces.slice(0, SAMPLED_QUESTIONS).map(subjectOf)];
  const spec = jobSpecSchema.parse({
    format: 1,
    model: { id, revision },
    settings: settingsFor(project.config.training, prepared),
    steps: plan.steps.length,
    control_tokens: tokenizer.addedTokens([tokenizer.endToken.id, ...tokenizer.opener]),
    samples: texts.map((text) => ({ text, ids: tokenizer.encode(text) })),
  });
  // With keep_best, the decision prompts choose which adapter is kept, so they count in the name.
  const rows = spec.settings.keep_best && decisions ? [...examples, decisions] : examples;
  // A local model's path is in the name, so a job from before the project moved has its old one.
  const moved = (isAbsolute(id) ? await listJobs(project) : []).find((
    { id: name, spec: { model } },
  ) =>
    model.revision === revision && !existsSync(model.id) &&
    name === jobId({ ...spec, model }, plan, rows)
  );
  const folder = project.output("jobs", moved?.id ?? jobId(spec, plan, rows));
  // Other settings or files can give the same tokens, so an existing job gets these two afresh.
  const writeOrigin = async (into: string) => {
    await writeJson(join(into, FILES.origin), await originOf(project, prepared));
    await writeJson(join(into, FILES.request), requestOf(project, prepared));
  };
  await withLock(project.output("jobs", ".lock"), () => {
    if (existsSync(folder)) return writeOrigin(folder);
    return writeWhole(folder, async (draft) => {
      await writeJson(join(draft, FILES.spec), spec);
      await writeOrigin(draft);
      await writeText(join(draft, FILES.plan), JSON.stringify(plan));
      await writeText(join(draft, FILES.events), "");
      await writeJsonLines(join(draft, FILES.examples), examples);
      if (decisions) await writeText(join(draft, FILES.decisions), JSON.stringify(decisions));
      if (start) await copyFile(start.weights, join(draft, FILES.startAdapter));
      await saveTokenizer(tokenizer, join(draft, FILES.tokenizer));
    });
  });
  return folder;
}
