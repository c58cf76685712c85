import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { readJson, withLock, writeJson, writeJsonLines, writeText } from "../base/files.ts";
import { checkOutput, isUncheckedOutput, writeOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { notePush } from "../runtime/hub.ts";
import { merge } from "../trainer/merge.ts";
import { Check, chooseRows } from "./agreement.ts";
import type { ExportSettings, Format } from "./format.ts";
import { gguf } from "./gguf.ts";
import { hub, HUB_NAME, HubRepo } from "./hub.ts";
import { evaluationOf, modelCard } from "./model_card.ts";
import { onnx } from "./onnx.ts";
import { defaultPrecision } from "./precision.ts";
import { type Agreement, EXPORT_FILE, exportSchema, filesIn, withoutPath } from "./record.ts";
import { settingsFor } from "./settings.ts";
import { ExportedModel } from "./view.ts";
import { vllm } from "./vllm.ts";

export const FORMATS = { gguf, onnx, vllm, hub } satisfies Record<string, Format>;
export type ExportFormat = keyof typeof FORMATS;
export const DEFAULT_ROWS = 300;

export interface ExportOptions {
  format: ExportFormat;
  /** The folder to write: `outputs/export/FORMAT` by default. */
  output?: string;
  /**
   * For gguf: q8_0, f16, bf16, f32 or q4_k_m. For onnx: q8, fp32 or q4. The default is 8 bits, or
   * 32 for a very small model.
   */
  precision?: string;
  /** The most rows to check it on: 300 by default. */
  rows?: number;
  /** A file of traces or questions to check it on, in place of the held-out ones. */
  data?: string;
  /** For hub: OWNER/NAME. */
  repo?: string;
  /** For hub: lets anyone see the model. */
  public?: boolean;
  /** For hub: writes the folder and its card, and pushes nothing. */
  dryRun?: boolean;
  /** For hub: the report that the card is made from, `outputs/eval` by default. */
  evaluation?: string;
  signal?: AbortSignal;
}

const HUB_OPTIONS = {
  repo: "--repo",
  public: "--public",
  dryRun: "--dry-run",
  evaluation: "--evaluation",
} as const;

function problemWith(project: Project, options: ExportOptions): string | undefined {
  const { format, precision, rows = DEFAULT_ROWS, repo, dryRun } = options;
  if (!Object.hasOwn(FORMATS, format)) {
    return `There is no format "${format}". Use ${Object.keys(FORMATS).join(", ")}.`;
  }
  const { precisions } = FORMATS[format];
  if (precision !== undefined && !precisions.includes(precision)) {
    return precisions.length > 1
      ? `${format} has no precision "${precision}". Use ${precisions.join(", ")}.`
      : `${format} keeps the merged model's precision. Set merge.dtype in place of --precision.`;
  }
  if (!Number.isInteger(rows) || rows < 1) return `rows is ${rows}. Use a whole number from 1 up.`;
  const misplaced = Object.entries(HUB_OPTIONS).find(([key]) =>
    options[key as keyof ExportOptions]
  );
  if (format !== "hub" && misplaced) {
    return `${misplaced[1]} is only for the format hub. Leave it out.`;
  }
  if (format === "hub" && (repo === undefined ? !dryRun : !HUB_NAME.test(repo))) {
    return "Name the Hub repository with --repo OWNER/NAME, in letters, digits, dots, _ and -.";
  }
  if (project.config.launcher.inference === "remote") {
    return "An export is made on this machine, and launcher.inference is remote. Set that to " +
      "local: the adapter is here already, and is then merged here.";
  }
}

async function run(project: Project, options: ExportOptions, signal: AbortSignal) {
  const { format: kind, output = project.output("export", kind), repo, dryRun } = options;
  const format = FORMATS[kind];
  const { evaluation = project.output("eval") } = options;
  // Bad input is found first, before the slow steps.
  await checkOutput(output, "export", {
    isFolder: true,
    inputs: [project.output("merged"), project.output("jobs"), options.data, evaluation],
    keepsCopy: await isUncheckedOutput(join(output, EXPORT_FILE), exportSchema, "export"),
  });
  const target = repo && !dryRun ? HubRepo.named(repo, options.public ?? false) : undefined;
  const rows = await chooseRows(project, options.rows ?? DEFAULT_ROWS, options.data);
  const merged = await merge(project);
  const precision = options.precision ?? await defaultPrecision(format, merged);
  const settings: ExportSettings = { ...await settingsFor(project, merged), precision, signal };
  const check = new Check(project, merged, rows, settings);
  if (check.leftOut) await announce(check.leftOut);
  const scores = kind === "hub" && await evaluationOf(merged.record, evaluation);
  const card = scores && modelCard(merged.record, scores, repo ?? "OWNER/NAME", settings);

  let agreement!: Agreement;
  await writeOutput(output, "export", async (draft) => {
    await mkdir(draft);
    await format.write(resolve(merged.folder), draft, settings);
    if (card) await writeText(join(draft, "README.md"), card);
    // First, so that one model is in memory at a time.
    const reference = await check.reference(format.constrain);
    await using runner = await format.open(draft, settings);
    agreement = await check.compare(reference, runner);
    const { job, model, dtype } = merged.record;
    await writeJson(join(draft, EXPORT_FILE), {
      format: 1,
      kind,
      precision,
      job,
      model: withoutPath(model),
      merged_dtype: dtype,
      context_length: settings.contextLength,
      agreement: { ...agreement, disagreements: undefined },
      files: await filesIn(draft),
    });
    signal.throwIfAborted();
  });
  // These quote held-out rows, so they are kept outside the folder that users publish.
  await writeOutput(
    project.output("disagreements", `${kind}.jsonl`),
    "export",
    (draft) => writeJsonLines(draft, agreement.disagreements),
  );
  const record = { ...await readJson(join(output, EXPORT_FILE), exportSchema), agreement };
  const pushed = await target?.push(output, record, signal);
  if (pushed) await notePush(repo!, pushed.commit);
  return new ExportedModel(output, record, format.usage(target?.name ?? output, settings), pushed);
}

/** Writes the tuned model in another format, and checks that it decides as the merged one does. */
export async function exportModel(
  project: Project,
  options: ExportOptions,
): Promise<ExportedModel> {
  const problem = problemWith(project, options ?? {});
  if (problem) throw new TooltutorError(problem);
  const exported = await withLock(project.output(".export.lock"), () =>
    interruptible(
      (signal) =>
        run(project, options, signal).catch((error) => {
          signal.throwIfAborted(); // Ctrl-C also kills child processes, which is no failure
          throw error;
        }),
      options.signal,
    ));
  for (const warning of exported.warnings) await announce(warning);
  return exported;
}
