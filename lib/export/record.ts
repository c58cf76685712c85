/** export.json: what an export came from, and how it did in the check. */
import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import { tuningSchema } from "../jobs/records.ts";

export const EXPORT_FILE = "export.json";

const rateSchema = z.object({
  value: z.number(),
  interval: z.tuple([z.number(), z.number()]),
  n: z.int(),
});

export const outcomeSchema = z.object({
  decision: z.string(),
  reply: z.string(),
  fault: z.string().optional(),
});
export type Outcome = z.output<typeof outcomeSchema>;

const agreementSchema = z.object({
  /** The program that ran the export. */
  runner: z.string(),
  overall: rateSchema,
  /** Agreement for the rows of each expected decision. */
  classes: z.record(z.string(), rateSchema),
  disagreements: z.array(z.object({
    id: z.string(),
    class: z.string(),
    question: z.string(),
    merged: outcomeSchema,
    exported: outcomeSchema,
  })),
  /** Rows whose prompt the runner tokenized differently from training. Null if it uses our ids. */
  other_prompts: z.array(z.string()).nullable(),
  n_seen_in_training: z.int(),
});
export type Agreement = z.output<typeof agreementSchema>;

export const exportSchema = tuningSchema.omit({ origin: true }).extend({
  format: z.literal(1),
  /** What `--format` named. */
  kind: z.string(),
  precision: z.string(),
  merged_dtype: z.string(),
  context_length: z.int(),
  /** Bytes, by path. */
  files: z.record(z.string(), z.int()),
  agreement: agreementSchema,
});
export type ExportRecord = z.output<typeof exportSchema>;

export async function filesIn(folder: string): Promise<ExportRecord["files"]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => !entry.isDirectory())
    .map((entry) => join(entry.parentPath, entry.name)).sort();
  const sized = paths.map(async (path) => [relative(folder, path), (await Deno.lstat(path)).size]);
  return Object.fromEntries(await Promise.all(sized));
}

/** An export replaces its whole folder, so that must hold nothing but an earlier export. */
export async function checkReplaceable(folder: string): Promise<void> {
  if (!existsSync(folder)) return;
  if ((await stat(folder)).isDirectory() && !(await readdir(folder)).length) return;
  const path = join(folder, EXPORT_FILE);
  const old = await readJson(path, exportSchema).catch(() => undefined);
  if (!old) {
    throw new TooltutorError(
      `${folder} is not an export that this Tooltutor made. Move it, or name another --output.`,
    );
  }
  const added = Object.keys(await filesIn(folder))
    .find((name) => ![EXPORT_FILE, ".DS_Store", ...Object.keys(old.files)].includes(name));
  if (!added) return;
  throw new TooltutorError(
    `${join(folder, added)} is not part of the export there, and would be lost. Move it, or name ` +
      "another --output.",
  );
}
