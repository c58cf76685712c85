/** Scores decisions without the weights, from the replies that a remote job stored. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../base/digest.ts";
import { readJson } from "../../base/files.ts";
import type { Project } from "../../config/project.ts";
import type { DecisionRow } from "../../data/decisions.ts";
import { announce } from "../../display/output.ts";
import { FILES } from "../../jobs/folder.ts";
import { tuningOf } from "../../jobs/records.ts";
import { type Replies, repliesSchema } from "../../jobs/replies.ts";
import { readTokenizer } from "../../tokenize/files.ts";
import type { Job } from "../../trainer/job.ts";
import { warnIfStale } from "../../trainer/tuned.ts";
import type { Engine } from "./engine.ts";
import { LocalModel } from "./local.ts";

export type StoredReply = Replies["base"][number] & { prompt: number[] };

const startsWith = (ids: number[], start: number[]) => start.every((id, at) => ids[at] === id);

/** Plays stored replies back token by token, so that the usual decoding code runs. */
export function storedRepliesEngine(replies: StoredReply[], endToken: number): Engine {
  const longestFirst = replies.toSorted((a, b) => b.prompt.length - a.prompt.length);
  const replyTo = (ids: number[]) => longestFirst.find(({ prompt }) => startsWith(ids, prompt))!;
  return {
    likeliest(ids) {
      const { prompt, free, opened, barred } = replyTo(ids);
      const written = ids.slice(prompt.length);
      const reply = [free, opened, barred].find((tokens) => startsWith(tokens, written));
      return Promise.resolve([[reply?.[written.length] ?? endToken, 0], [barred[0], -Infinity]]);
    },
    score: ({ prompt }) => Promise.resolve([replyTo(prompt).opener_score]),
    draw: () => Promise.reject(new Error("Stored replies can't be sampled.")),
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
}

/** Undefined unless the job has a reply to each of these rows. */
export async function openStoredReplies(
  project: Project,
  job: Job,
  name: "base" | "tuned",
  rows: DecisionRow[],
): Promise<LocalModel | undefined> {
  const path = join(job.folder, FILES.replies);
  if (!existsSync(path)) return undefined;
  const { label, [name]: stored } = await readJson(path, repliesSchema);
  const tokenizer = await readTokenizer(join(job.folder, FILES.tokenizer));
  const byPrompt = new Map(label.prompts.map((key, at) => [key, stored[at]]));
  const prompts = rows.map(({ context, tools }) => tokenizer.prompt(context, tools));
  if (!prompts.every((prompt) => byPrompt.has(digest(prompt)))) {
    return void await announce(
      `Job ${job.id} brought replies, but not these, so the weights are run.`,
    );
  }
  const tuning = name === "tuned" ? await tuningOf(job) : undefined;
  if (tuning) await warnIfStale(project, tuning);
  const replies = prompts.map((prompt) => ({ prompt, ...byPrompt.get(digest(prompt))! }));
  const limit = { tokens: project.config.training.max_seq_length, isSetting: true };
  return new LocalModel(
    name,
    tokenizer,
    tuning,
    storedRepliesEngine(replies, tokenizer.endToken.id),
    limit,
  );
}
