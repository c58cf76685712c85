/** The decision threshold that was chosen for a tuned model, and is kept with it. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readJson, writeJson } from "../base/files.ts";
import { writeOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { type SavedThreshold, THRESHOLD_FILE, thresholdSchema } from "../jobs/threshold_file.ts";

export const DEFAULT_THRESHOLD = 0.5;

/** Where a job's model may be. The merged folder may hold another job's. */
function foldersOf(project: Project, job: string): string[] {
  return [project.output("jobs", job), project.output("merged")];
}

export async function saveThreshold(project: Project, saved: SavedThreshold): Promise<void> {
  const [job, merged] = foldersOf(project, saved.job);
  const write = (path: string) => writeJson(path, saved);
  if (existsSync(job)) await write(join(job, THRESHOLD_FILE));
  // As the merge's own file, which the next merge may replace.
  if (existsSync(merged)) await writeOutput(join(merged, THRESHOLD_FILE), "merge", write);
}

/** `folder` is an adapter's or a merged model's, for a model that is not the project's. */
export async function savedThreshold(
  project: Project,
  { job, folder }: { job?: string; folder?: string },
): Promise<SavedThreshold | undefined> {
  for (const place of [...job ? foldersOf(project, job) : [], ...folder ? [folder] : []]) {
    const path = join(place, THRESHOLD_FILE);
    const saved = existsSync(path) ? await readJson(path, thresholdSchema) : undefined;
    if (saved && (!job || saved.job === job)) return saved;
  }
}

/** The config's if it sets one, else the model's own, else the default. */
export async function thresholdInForce(project: Project, saved?: SavedThreshold): Promise<number> {
  const { threshold } = project.config.chat;
  if (saved) {
    const own = `the threshold saved with this model, ${saved.threshold.toPrecision(3)}`;
    await announce(
      threshold === null ? `Using ${own}.` : `chat.threshold (${threshold}) overrules ${own}.`,
    );
  }
  return threshold ?? saved?.threshold ?? DEFAULT_THRESHOLD;
}
