import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../config/errors.ts";
import { readJson, withLock, writeJson, writeWhole } from "../config/files.ts";
import type { Project } from "../config/project.ts";
import { Progress } from "../display/progress.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import { Worker } from "../runtime/worker.ts";
import { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { Job } from "./job.ts";
import {
  baseWeightsOf,
  failForWantOfAdapter,
  finishedJob,
  tuningOf,
  tuningSchema,
  warnIfStale,
} from "./tuning.ts";

const RECORD_FILE = "tooltutor.json";

const checkSchema = z.object({
  /** The largest gap between the merged logits and those of base plus adapter. */
  difference: z.number(),
  tolerance: z.number(),
  difference_from_base: z.number(),
});

export const recordSchema = tuningSchema.extend({
  format: z.literal(1),
  /** A QLoRA adapter is added to the rounded weights that it was fitted to. */
  base: z.enum(["original", "dequantized"]),
  dtype: z.string(),
  check: checkSchema,
});
export type MergeRecord = z.output<typeof recordSchema>;

/** A folder that plain transformers can load, and the record of where it came from. */
export class MergedModel extends Viewable {
  constructor(readonly folder: string, readonly record: MergeRecord) {
    super();
  }

  view(): View {
    const { job, model, base, dtype, check } = this.record;
    const rows = {
      "folder": this.folder,
      "job": job,
      "base": `${model.id} (${base} weights)`,
      "precision": dtype,
      "largest logit gap to base + adapter": check.difference.toPrecision(2),
      "gap allowed": check.tolerance.toPrecision(2),
      "largest logit gap to the base": check.difference_from_base.toPrecision(3),
    };
    return table(Object.entries(rows).map(([name, value]) => ({ "merged model": name, value })));
  }
}

async function writeMerged(job: Job, dtype: string, folder: string): Promise<void> {
  const { settings } = job.spec;
  const weights = await baseWeightsOf(job);
  const tokenizerFolder = join(job.folder, "tokenizer");
  const tokenizer = await ChatTokenizer.fromFolder(tokenizerFolder);
  await using bar = new Progress("Merging", 1);
  bar.update(0);
  await using worker = await Worker.start();
  await writeWhole(folder, async (draft) => {
    const check = await worker.call("merge", {
      weights,
      adapter: resolve(job.adapter),
      output: resolve(draft),
      four_bit: settings.load_in_4bit,
      dtype,
      end_token: tokenizer.endToken.id,
      ids: tokenizer.prompt([{ role: "user", content: "Will it rain in Lisbon tomorrow?" }]),
    }, checkSchema);
    await cp(tokenizerFolder, draft, { recursive: true });
    const record: MergeRecord = {
      format: 1,
      base: settings.load_in_4bit ? "dequantized" : "original",
      dtype,
      check,
      ...await tuningOf(job),
    };
    await writeJson(join(draft, RECORD_FILE), record);
  });
  bar.update(1);
}

/** Folds the project's adapter into its base model, unless that has been done. */
export async function merge(project: Project): Promise<MergedModel> {
  const folder = project.output("merged");
  const recordPath = join(folder, RECORD_FILE);
  const { dtype } = project.config.merge;
  const job = await finishedJob(project);
  return withLock(project.output(".merge.lock"), async () => {
    const old = existsSync(recordPath) ? await readJson(recordPath, recordSchema) : undefined;
    if (old && (!job || (old.job === job.id && old.dtype === dtype))) {
      if (!job) await warnIfStale(project, old);
      return new MergedModel(folder, old);
    }
    if (!job) return failForWantOfAdapter(project);
    if (!old && existsSync(folder)) {
      throw new TooltutorError(`${folder} was not made by Tooltutor. Move it, then merge again.`);
    }
    await writeMerged(job, dtype, folder);
    return new MergedModel(folder, await readJson(recordPath, recordSchema));
  });
}
