import { existsSync } from "node:fs";
import { cp, readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { readJson, withLock, writeJson } from "../base/files.ts";
import { checkOutput, isUncheckedOutput, writeOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import { FILES } from "../jobs/folder.ts";
import { baseModelOf, tuningOf, tuningSchema } from "../jobs/records.ts";
import { copyThreshold } from "../jobs/threshold_file.ts";
import { ModelHost } from "../launchers/model_host.ts";
import { Worker } from "../runtime/worker.ts";
import { readTokenizer } from "../tokenize/files.ts";
import type { Job } from "./job.ts";
import { failForWantOfAdapter, finishedJob, warnIfStale } from "./tuned.ts";

export const RECORD_FILE = "tooltutor.json";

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
  /** `host` is the SSH host that holds the folder, where that is not this machine. */
  constructor(readonly folder: string, readonly record: MergeRecord, readonly host?: string) {
    super();
  }

  view(): View {
    const { job, model, base, dtype, check } = this.record;
    const rows = {
      "folder": this.host ? `${this.folder} on ${this.host}` : this.folder,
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

/** Has a worker merge and check the weights. The paths are on the worker's machine. */
async function mergeWith(
  worker: Worker,
  job: Job,
  dtype: string,
  paths: { weights: string; adapter: string; output: string },
): Promise<MergeRecord> {
  const four_bit = job.spec.settings.load_in_4bit;
  const tokenizer = await readTokenizer(join(job.folder, FILES.tokenizer));
  await using bar = new Progress("Merging", 1);
  bar.update(0);
  const { held_whole, ...check } = await worker.callUntilStopped("merge", {
    ...paths,
    four_bit,
    dtype,
    end_token: tokenizer.endToken.id,
    ids: tokenizer.prompt([{ role: "user", content: "Will it rain in Lisbon tomorrow?" }]),
  }, checkSchema.extend({ held_whole: z.boolean() }));
  bar.update(1);
  if (held_whole) await announce("This architecture can't be read in parts, so it was held whole.");
  const base = four_bit ? "dequantized" : "original";
  return { format: 1, base, dtype, check, ...await tuningOf(job) };
}

async function writeMerged(job: Job, dtype: string, folder: string): Promise<void> {
  await checkOutput(folder, "merge", {
    isFolder: true,
    inputs: [(await baseModelOf(job, false)).folder],
    keepsCopy: await isUncheckedOutput(join(folder, RECORD_FILE), recordSchema, "merge"),
    cure: "Move it, then merge again.",
  });
  const { folder: weights } = await baseModelOf(job);
  await using worker = await Worker.start();
  await writeOutput(folder, "merge", async (draft) => {
    const paths = { weights, adapter: resolve(job.adapter), output: resolve(draft) };
    const record = await mergeWith(worker, job, dtype, paths);
    await cp(join(job.folder, FILES.tokenizer), draft, { recursive: true });
    await copyThreshold(job, draft);
    await writeJson(join(draft, RECORD_FILE), record);
  });
}

/** Merges on the SSH host, unless that has been done. The weights never come to this machine. */
export function mergeOnHost(project: Project, job: Job, host: ModelHost): Promise<MergedModel> {
  const { dtype } = project.config.merge;
  const folder = host.ssh.path("merged", `${job.id}-${dtype}`);
  return withLock(project.output(".merge.lock"), async () => {
    const path = `${folder}/${RECORD_FILE}`;
    const old = await host.ssh.ask("read", { path }, z.string().nullable());
    if (old) return new MergedModel(folder, recordSchema.parse(JSON.parse(old)), host.ssh.name);
    const [adapter, draft] = [await host.adapter(job.id, job.adapter), `${folder}.draft`];
    await using worker = await host.startWorker();
    const record = await mergeWith(worker, job, dtype, {
      weights: host.weights,
      adapter,
      output: draft,
    });
    const copies = (await readdir(join(job.folder, FILES.tokenizer))).map((n) => `${adapter}/${n}`);
    const texts = { [RECORD_FILE]: JSON.stringify(record, null, 2) };
    await host.ssh.ask("publish", { draft, folder, copies, texts }, z.null());
    return new MergedModel(folder, record, host.ssh.name);
  });
}

/** Merges the project's adapter into its base model, unless that has been done. */
export async function merge(project: Project): Promise<MergedModel> {
  const folder = project.output("merged");
  const recordPath = join(folder, RECORD_FILE);
  const { dtype } = project.config.merge;
  const job = await finishedJob(project);
  if (project.config.launcher.inference === "remote") {
    if (!job) return failForWantOfAdapter(project);
    return mergeOnHost(project, job, await ModelHost.open(project, await baseModelOf(job, false)));
  }
  return withLock(project.output(".merge.lock"), async () => {
    const old = existsSync(recordPath) ? await readJson(recordPath, recordSchema) : undefined;
    if (old && (!job || (old.job === job.id && old.dtype === dtype))) {
      if (!job) await warnIfStale(project, old);
      return new MergedModel(folder, old);
    }
    if (!job) return failForWantOfAdapter(project);
    await writeMerged(job, dtype, folder);
    return new MergedModel(folder, await readJson(recordPath, recordSchema));
  });
}
