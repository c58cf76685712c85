/** An episode by the staged prompts, for a model that tool-trainer taught no native calls. */
import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { answerInStages, routeQuestion, type Stages } from "../agents/staged_search.ts";
import { UnusableReply } from "../agents/stages.ts";
import type { Episode } from "../agents/tool_loop.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import type { ResolvedModel } from "../models/resolve.ts";
import { ServiceError } from "../requests/retry.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { ANSWER, type Message } from "../traces/trace.ts";
import { MALFORMED, type Outcome } from "./decision.ts";

export type Loop = "native" | "staged";

const STAGE_PROMPTS = ["router", "query_writer", "critique", "answerer"];

/** Its metadata is at the top, and so one folder up from an epoch's checkpoint. */
async function isToolTrainers(folder: string): Promise<boolean> {
  const top = /checkpoint-\d+$/.test(resolve(folder)) ? join(folder, "..") : folder;
  const mark = z.object({ tool_trainer_version: z.string() });
  return await readJson(join(top, "metadata.json"), mark).then(() => true, () => false);
}

export async function loopFor(project: Project, { name, folder }: ResolvedModel): Promise<Loop> {
  const { loop } = project.config.evaluation;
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
      `${prompts} lacks ${missing.join(", ")}, so Tooltutor's wording is used. The adapter never ` +
        "saw that, and may score lower. Copy the prompts that it was trained on there.",
    );
  }
  return "staged";
}

/** With `decisionOnly`, it ends with the router's decision. */
export async function stagedEpisode(
  stages: Stages,
  context: Message[],
  decisionOnly: boolean,
): Promise<{ first: Outcome; episode: Episode; reason?: string }> {
  const question = context.filter(({ role }) => role !== "tool").map((m) => m.content).join("\n\n");
  const episode: Episode = { messages: [], replies: [], answer: "", handedOver: false };
  let first: Outcome | undefined;
  try {
    const routing = await routeQuestion(stages, question);
    first = { decision: routing.search ? SEARCH_TOOL : ANSWER, reply: JSON.stringify(routing) };
    if (!decisionOnly) {
      episode.messages = (await answerInStages(stages, question, routing)).messages.slice(1);
      episode.answer = episode.messages.at(-1)!.content;
    }
    return { first, episode, reason: routing.reason };
  } catch (error) {
    const wasRejected = error instanceof ServiceError && error.scope === "request";
    if (!wasRejected && !(error instanceof UnusableReply)) throw error;
    const message = error.message.replace("teacher.max", "evaluation.max")
      .replace("stronger teacher", "stronger model");
    episode.problem = { kind: wasRejected ? "rejected" : "malformed", message };
    return { first: first ?? { decision: MALFORMED, reply: "", fault: message }, episode };
  }
}
