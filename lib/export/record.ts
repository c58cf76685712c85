/** export.json: what an export came from, and how it did in the check. */
import { readdir } from "node:fs/promises";
import { basename, isAbsolute, join, relative } from "node:path";
import { z } from "zod";
import { type Tuning, tuningSchema } from "../jobs/records.ts";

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
  /** Only an older export has its `disagreements` here. They quote held-out rows. */
  agreement: agreementSchema.partial({ disagreements: true }),
});
export type ExportRecord = z.output<typeof exportSchema> & { agreement: Agreement };

/** An export may be published, so it names a local base model by its folder's name alone. */
export function withoutPath(model: Tuning["model"]): Tuning["model"] {
  return isAbsolute(model.id) ? { ...model, id: basename(model.id) } : model;
}

export async function filesIn(folder: string): Promise<ExportRecord["files"]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => !entry.isDirectory())
    .map((entry) => join(entry.parentPath, entry.name)).sort();
  const sized = paths.map(async (path) => [relative(folder, path), (await Deno.lstat(path)).size]);
  return Object.fromEntries(await Promise.all(sized));
}
