/** A model under evaluation, with all that decides how it is asked. */
import { digest } from "../base/digest.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { CachedModel, settingsFor } from "../models/cached.ts";
import type { LocalModel } from "../models/local/local.ts";
import { openStoredReplies } from "../models/local/stored_replies.ts";
import type { Constrain } from "../models/model.ts";
import type { ResolvedModel } from "../models/resolve.ts";
import { isHosted } from "../models/spec.ts";
import { thresholdInForce } from "../models/threshold.ts";
import type { RequestClient } from "../requests/client.ts";
import { bestJob } from "../trainer/tuned.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";
import { replyLimit } from "./reply_limit.ts";
import { type Loop, loopFor } from "./staged.ts";

export interface Subject extends ResolvedModel, AsyncDisposable {
  model: CachedModel;
  /** Gives the chance of a call, which an endpoint does not. */
  local?: LocalModel;
  /** True if its replies are those that a job brought back from another machine. */
  isFromJob: boolean;
  loop: Loop;
  threshold: number;
  /** Unset where calls are not constrained, so that those replies keep their keys in a cache. */
  constrain?: Exclude<Constrain, "none">;
}

/** The first replies that the finished job brought back, if they cover these rows. */
async function storedReplies(project: Project, name: string, rows: BenchmarkRow[]) {
  const { launcher, evaluation: { shots, loop } } = project.config;
  if (name !== "base" && name !== "tuned") return undefined;
  const job = launcher.evaluate && !shots && loop !== "staged" && (await bestJob(project))?.job;
  const model = job ? await openStoredReplies(project, job, name, rows) : undefined;
  if (job && model) {
    const base = job.spec.settings.load_in_4bit ? ", from the 4-bit base that it trained on" : "";
    await announce(`Scoring the ${name} replies that job ${job.id} brought back${base}.`);
  }
  return model;
}

export async function openSubject(
  project: Project,
  resolved: ResolvedModel,
  client: RequestClient,
  { rows, decisionsOnly }: { rows: BenchmarkRow[]; decisionsOnly: boolean },
): Promise<Subject> {
  const [{ config }, { name }] = [project, resolved];
  const loop = await loopFor(project, resolved);
  const threshold = await thresholdInForce(project, resolved.savedThreshold);
  const settings = settingsFor(config, resolved);
  const facts = { ...resolved, loop, threshold };
  if (isHosted(name)) {
    // An endpoint's hidden reasoning is paid from the same budget as its reply.
    const maxNewTokens = replyLimit(config, rows, config.teacher.max_new_tokens);
    const model = new CachedModel({ ...settings, maxNewTokens }, client);
    await model.prepare();
    return {
      ...facts,
      model,
      isFromJob: false,
      [Symbol.asyncDispose]: () => model[Symbol.asyncDispose](),
    };
  }

  const stored = decisionsOnly ? await storedReplies(project, name, rows) : undefined;
  const local = stored ?? await resolved.open({ wholeContext: true }) as LocalModel;
  const countTokens = (text: string) => local.tokenizer.encode(text).length;
  const arithmetic = digest([config.training.bf16, config.project.today, Boolean(stored)]);
  const model = new CachedModel({
    ...settings,
    identity: `${resolved.identity} ${arithmetic}`,
    temperature: 0,
    maxNewTokens: replyLimit(config, rows, config.chat.max_new_tokens, countTokens),
    open: () => Promise.resolve(local),
  }, client);
  return {
    ...facts,
    model,
    local,
    // Stored replies were written freely, and have no other tokens to choose from.
    constrain: stored || config.chat.constrain === "none" ? undefined : config.chat.constrain,
    isFromJob: Boolean(stored),
    [Symbol.asyncDispose]: () => local.close(),
  };
}
