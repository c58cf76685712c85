/** The default teacher has changed, and what was paid for under the former one stays usable. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { announceFormerDefault, teacherName, withTeacher } from "../models/cached.ts";
import { DEFAULT_MODELS, FORMER_DEFAULT } from "../models/defaults.ts";
import type { Cache } from "../requests/cache.ts";
import { RequestClient } from "../requests/client.ts";
import { Replaying } from "../requests/recorder.ts";
import type { Question } from "../traces/questions.ts";
import { type Mode, type Output, stateSchema } from "./output.ts";
import { TraceMaker } from "./trace_maker.ts";

/** How many replies the cache has for these questions, with this project's teacher. */
async function countCached(project: Project, cache: Cache, rows: Question[]): Promise<number> {
  if (!cache.holdsModelReplies()) return 0;
  const [recorder, { signal }] = [new Replaying(cache), new AbortController()];
  const client = new RequestClient(recorder, { max_cost: null, retries: 0 }, signal);
  await using traceMaker = await TraceMaker.open(project, client, { open: false });
  for (const row of rows) {
    await traceMaker.trace(row).catch((error) => {
      if (!(error instanceof TooltutorError)) throw error;
    });
  }
  return recorder.reused;
}

async function teacherOf({ folder }: Output): Promise<unknown> {
  const path = join(folder, "run.json");
  if (existsSync(path)) return (await readJson(path, stateSchema)).settings?.["teacher.model"];
}

/**
 * Names the teacher of a config that leaves it to the default: the former default if it wrote the
 * file that is being resumed, or if more of these questions' replies in the cache are its own.
 * `CachedModel` would decide at the first request, which is too late: a run's settings name the teacher.
 */
export async function withRecordedTeacher(
  project: Project,
  { cache, rows, output, mode, limit }: {
    cache: Cache;
    rows: Question[];
    output: Output;
    mode: Mode;
    limit?: number;
  },
): Promise<Project> {
  const { config } = project;
  if (config.teacher.model || teacherName(config) !== DEFAULT_MODELS.openai) return project;
  const [former, current] = [FORMER_DEFAULT, DEFAULT_MODELS.openai]
    .map((name) => withTeacher(project, name));
  const hasMoreCached = async () => {
    const asked = rows.slice(0, limit);
    const found = await countCached(former, cache, asked);
    return found > 0 && found > await countCached(current, cache, asked);
  };
  const begunBy = mode === "resume" && await teacherOf(output);
  if (!(begunBy ? begunBy === FORMER_DEFAULT : await hasMoreCached())) return current;
  await announceFormerDefault("teacher.model");
  return former;
}
