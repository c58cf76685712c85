/** README.md for the Hub. It takes figures from an evaluation, and never a row or a path. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import { grid, plain } from "../eval/report/markdown.ts";
import { notesOn } from "../eval/report/notes.ts";
import { metricRows, scoreRows } from "../eval/report/tables.ts";
import { modelsOf, type ModelSummary, type Summary, withTaskFields } from "../eval/summary.ts";
import type { Tuning } from "../jobs/records.ts";
import { MOST_TOOLS } from "../jobs/trained_tools.ts";
import { isSpec } from "../models/spec.ts";
import type { ExportSettings } from "./format.ts";
import { HUB_NAME } from "./hub.ts";
import { vllmCommand } from "./vllm.ts";

const summarySchema = z.looseObject({
  format: z.literal(1),
  compared_with: z.array(z.looseObject({})),
  metrics: z.looseObject({}),
});

/** The evaluation in `folder`, cut down to this job's model and the untuned one. */
export async function evaluationOf({ job, model }: Tuning, folder: string): Promise<Summary> {
  const path = join(folder, "summary.json");
  const read = existsSync(path) ? await readJson(path, summarySchema) : undefined;
  const summary = read as unknown as Summary | undefined;
  const models = summary ? modelsOf(summary).map(withTaskFields) : [];
  // An ONNX export has its job's id too, but other weights than those that are pushed.
  const tuned = models.find((of) => of.job === job && !isSpec(of.model));
  if (!summary || !tuned) {
    throw new TooltutorError(
      `The model card is made from an evaluation of job ${job}, and ${folder} has none. Run ` +
        "`tt eval`, or name its folder with --evaluation.",
    );
  }
  // Any other model's name is a spec, which may hold a path.
  const isItsBase = (of: ModelSummary) =>
    of.model === "base" && [model.id, tuned.base_model].includes(of.base_model);
  const compared_with = models.filter(isItsBase);
  return { ...summary, ...tuned, model: "tuned", compared_with, left_out: [] };
}

export function modelCard(
  { job, model }: Tuning,
  evaluation: Summary,
  repo: string,
  settings: ExportSettings,
): string {
  const base = HUB_NAME.test(model.id) ? model.id : undefined;
  const judge = /^(hf|onnx):/.test(evaluation.judge_model ?? "")
    ? "a local model"
    : evaluation.judge_model;
  const frontMatter = stringify({
    library_name: "transformers",
    pipeline_tag: "text-generation",
    ...base && { base_model: base, base_model_relation: "finetune" },
    tags: ["tooltutor", "tool-calling", "lora"],
  });
  const tools = settings.tools.map(({ function: { name, description } }) => (
    { tool: name, description }
  ));
  const which = tools.length < MOST_TOOLS ? "tools" : `${MOST_TOOLS} commonest tools`;
  return [
    `---\n${frontMatter}---`,
    `# ${plain(repo.split("/").at(-1))}`,
    `${
      base ? plain(base) : "A local model"
    }, tuned with Tooltutor (job ${job}) to decide when to ` +
    "call a tool, and to write the call. Its LoRA adapter is merged into the weights. The base " +
    "model's licence applies.",
    ...tools.length ? [`## The ${which} that it was trained with`, grid(tools)] : [],
    "## Evaluation, with 95% intervals",
    ...notesOn({ ...evaluation, judge_model: judge }, { namesRows: false }).map(plain),
    grid(scoreRows(evaluation)),
    "Only Tooltutor applies a threshold to the chance of a call. Elsewhere, expect the figure " +
    "for greedy decoding.",
    grid(metricRows(modelsOf(evaluation))),
    "## How to use it",
    "Keep the chat template that comes with the model, pass the tools, and decode greedily.",
    `\`\`\`python
from transformers import pipeline

chat = pipeline("text-generation", "${repo}")
reply = chat(messages, tools=tools, do_sample=False)
\`\`\``,
    `\`\`\`sh\n${vllmCommand(repo, settings)}\n\`\`\``,
  ].join("\n\n") + "\n";
}
