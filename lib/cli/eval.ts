import { type Command, InvalidArgumentError } from "commander";
import { join } from "node:path";
import { openProject } from "../config/project.ts";
import { compareRuns } from "../eval/compare.ts";
import { evaluate } from "../eval/evaluate.ts";
import { notesOn } from "../eval/report/notes.ts";
import { chooseThreshold } from "../eval/threshold.ts";
import { MODEL_FORMS } from "../models/resolve.ts";
import { jsonCommand, print } from "./json.ts";
import { cacheOption, modelName, projectCommand, settingOption, upTo } from "./shared.ts";

const addModel = (name: string, earlier: string[] = []) => [...earlier, modelName(name)];

function budgetOf(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It accepts searches a question, such as 0.4.");
}

function addGradingOptions(command: Command): Command {
  return command
    .option("--limit <rows>", "at most this many rows", upTo(1e9))
    .option("--judge-model <spec>", "grades answers; match for string match")
    .addOption(settingOption("--max-cost <dollars>", "generation.max_cost"))
    .option("--curve", "answer each row with and without a call, for a curve of answer accuracy");
}

export function addEval(tt: Command): void {
  addGradingOptions(projectCommand(tt, "eval", "score models on held-out rows or a benchmark"))
    .option(
      "--model <name>",
      `${MODEL_FORMS}; repeat it to compare (default: base, tuned)`,
      addModel,
    )
    .option("--teacher-model <spec>", "the same as --model", addModel)
    .option(
      "--benchmark <name>",
      "test, validation, local:FILE, or simpleqa, browsecomp, gaia, bfcl or when2call, with or " +
        "without :PATH",
      "test",
    )
    .option("--output <folder>", "for the report (default: outputs/eval)")
    .option("--keep-seen", "also score the rows that a model was trained on")
    .option("--decisions-only", "run no tool, and stop each row once its decision is known")
    .addOption(settingOption("--loop <name>", "evaluation.loop"))
    .addOption(settingOption("--shots <count>", "evaluation.shots"))
    .addOption(settingOption("--concurrency <rows>", "evaluation.concurrency"))
    .addOption(cacheOption())
    .option("--resume", "use the replies of a finished run in the folder too")
    .option("--save-failures-only", "leave right rows out of failures.jsonl")
    .action(async ({ json, config, model = [], teacherModel = [], ...flags }) => {
      const { loop, shots, concurrency, saveFailuresOnly: save_failures_only, ...options } = flags;
      const evaluation = { loop, shots, concurrency, save_failures_only };
      const overrides = { evaluation, generation: { max_cost: flags.maxCost } };
      const models = [...teacherModel, ...model];
      const report = await evaluate(await openProject({ config, overrides }), {
        ...options,
        models: models.length ? models : undefined,
        judge: flags.judgeModel,
        cache: flags.cache === "on",
      });
      const page = `Every row is in ${join(report.folder, "report.html")}`;
      // The report's own view has said which rows were left out.
      const notes = notesOn({ ...report.summary, excluded: [] });
      print(json, report.summary, [report, ...notes, page]);
    });

  addGradingOptions(projectCommand(tt, "threshold", "choose and save the tuned model's threshold"))
    .requiredOption("--budget <searches>", "the most searches a question, on average", budgetOf)
    .option("--benchmark <name>", "validation or local:FILE", "validation")
    .action(async ({ json, config, judgeModel: judge, maxCost: max_cost, ...options }) => {
      const project = await openProject({ config, overrides: { generation: { max_cost } } });
      const choice = await chooseThreshold(project, { ...options, judge });
      print(json, choice.chosen, [choice]);
    });

  jsonCommand(tt, "compare", "set evaluations side by side, row by row")
    .argument("<folders...>", "folders that tt eval wrote; the first is the baseline")
    .action(async (folders: string[], { json }) => {
      const comparison = await compareRuns(folders);
      print(json, comparison.summary, [comparison]);
    });
}
