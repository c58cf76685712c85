/** A model under evaluation: one of the project's, a checkpoint or an endpoint. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import type { SavedThreshold } from "../jobs/threshold_file.ts";
import { FREE, Role, teacherSettings, teacherSpec } from "../models/cached.ts";
import type { CarriedModel } from "../models/local/carried.ts";
import type { LocalModel } from "../models/local/local.ts";
import { folderOf, isHosted, isProjectModel, openNamed } from "../models/named.ts";
import { savedThreshold, thresholdInForce } from "../models/threshold.ts";
import type { RequestClient } from "../requests/client.ts";

export type Loop = "native" | "staged";

const STAGE_PROMPTS = ["router", "query_writer", "critique", "answerer"];
/** A call of several arguments or a whole answer needs more room than a decision. */
const LOCAL_REPLY_TOKENS = 256;

export interface Subject extends AsyncDisposable {
  name: string;
  /** Changes whenever the weights do. */
  identity: string;
  baseModel: string;
  loop: Loop;
  threshold: number;
  saved?: SavedThreshold;
  maxNewTokens: number;
  /** Gives the chance of a call, which an endpoint does not. */
  local?: LocalModel | CarriedModel;
  role: Role;
}

/** Its metadata is at the top, and so one folder up from an epoch's checkpoint. */
async function isToolTrainers(folder: string): Promise<boolean> {
  const top = /checkpoint-\d+$/.test(resolve(folder)) ? join(folder, "..") : folder;
  const mark = z.object({ tool_trainer_version: z.string() });
  return await readJson(join(top, "metadata.json"), mark).then(() => true, () => false);
}

async function loopOf(project: Project, name: string): Promise<Loop> {
  const [{ loop }, folder] = [project.config.evaluation, folderOf(name)];
  if (!folder || !await isToolTrainers(folder)) return loop === "auto" ? "native" : loop;
  if (loop === "native") {
    await announce(`tool-trainer taught ${name} no native calls, so expect a low score.`);
    return loop;
  }
  await announce(`tool-trainer trained ${name}, so it is scored by the staged loop.`);
  const prompts = project.path("prompts");
  const own = existsSync(prompts) ? readdirSync(prompts).map((file) => file.toLowerCase()) : [];
  const missing = STAGE_PROMPTS.map((stage) => `${stage}.txt`).filter((f) => !own.includes(f));
  if (missing.length) {
    await announce(
      `${prompts} lacks ${
        missing.join(", ")
      }, so Tooltutor's wording stands in. The adapter never ` +
        "saw that, and may score lower. Copy the prompts that it was trained on there.",
    );
  }
  return "staged";
}

/** A hosted model is priced and paced as the teacher is, if it is the teacher. */
export function hostedSettings({ config }: Project, spec: string) {
  const others = { input_price: null, output_price: null, requests_per_minute: null };
  const isTeacher = spec === teacherSpec(config.teacher);
  const teacher = { ...config.teacher, ...!isTeacher && others, model: spec };
  return teacherSettings({ ...config, teacher });
}

export interface Carried {
  model: CarriedModel;
  baseModel: string;
}

export interface SubjectOptions {
  /** False where only the first decision is scored. */
  needsWholeReplies: boolean;
  carried?: Carried;
}

export async function openSubject(
  project: Project,
  name: string,
  client: RequestClient,
  { needsWholeReplies, carried }: SubjectOptions,
): Promise<Subject> {
  const { evaluation, training, teacher } = project.config;
  const [loop, folder] = [await loopOf(project, name), folderOf(name)];
  const roomy = isHosted(name) ? teacher.max_new_tokens : LOCAL_REPLY_TOKENS;
  const needsRoom = needsWholeReplies || isHosted(name) || loop === "staged";
  const maxNewTokens = needsRoom && !project.given.includes("evaluation.max_new_tokens")
    ? roomy
    : evaluation.max_new_tokens;
  if (isHosted(name)) {
    const role = new Role({ ...hostedSettings(project, name), maxNewTokens }, client);
    await role.prepare();
    const { threshold } = project.config.chat;
    const close = () => role[Symbol.asyncDispose]();
    const facts = { name, identity: name, baseModel: name, loop, threshold, maxNewTokens };
    return { ...facts, role, [Symbol.asyncDispose]: close };
  }

  const local = carried?.model ?? await openNamed(project, name) as LocalModel;
  const close = () => local[Symbol.asyncDispose]();
  const job = local.tuning?.job;
  const saved = await savedThreshold(project, { job, folder })
    .catch((error) => close().then(() => Promise.reject(error)));
  const baseModel = local.tuning?.model.id ?? carried?.baseModel ??
    (isProjectModel(name) ? training.base_model : name);
  const files = folder && readdirSync(folder).map((f) => [f, statSync(join(folder, f)).mtimeMs]);
  const { revision, bf16 } = training;
  const today = project.config.project.today;
  const weights = [baseModel, revision, job, files, bf16, evaluation.load_in_4bit, today];
  const identity = `hf:${JSON.stringify(weights)}`;
  const open = () => Promise.resolve(local as LocalModel);
  const settings = { temperature: 0, maxNewTokens, requestsPerMinute: null, price: FREE, open };
  return {
    name,
    identity,
    baseModel,
    loop,
    threshold: await thresholdInForce(project, saved),
    saved,
    maxNewTokens,
    local,
    role: new Role({ spec: identity, ...settings }, client),
    [Symbol.asyncDispose]: close,
  };
}
