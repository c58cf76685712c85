import type { Command } from "commander";
import { existsSync } from "node:fs";
import { text as readAll } from "node:stream/consumers";
import process from "node:process";
import { openProject } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { loadModel } from "../models/spec.ts";
import { annotate, piecesOf } from "../toolformer/annotate.ts";
import { loadTasks } from "../toolformer/task.ts";
import { DEFAULT_CONFIG, print, projectCommand } from "./shared.ts";

export const ANNOTATOR = "hf:HuggingFaceTB/SmolLM2-360M-Instruct";

export function addAnnotate(tt: Command): void {
  projectCommand(tt, "annotate", "write tool calls into a text, and run them")
    .argument("<text>", "each line is routed alone; - reads standard input")
    .option("--model <spec>", "local or hosted", ANNOTATOR)
    .option("--tasks <folder>", "your own tasks, one a file (default: the project's tasks/)")
    .action(async (argument: string, { json, config, model: spec, tasks: folder }) => {
      const text = argument === "-" ? (await readAll(process.stdin)).trimEnd() : argument;
      piecesOf(text); // refused before a model is fetched
      const hasProject = config !== DEFAULT_CONFIG || existsSync(config);
      const project = hasProject ? await openProject({ config }) : undefined;
      const own = project?.path("tasks");
      const tasks = await loadTasks(folder ?? (own && existsSync(own) ? own : undefined));
      const { device, bf16 } = project?.config.training ?? {};
      await using model = await loadModel(spec, { device, bf16 });
      const annotation = await annotate(model, text, { tasks, project });
      for (const [at, { problems }] of annotation.pieces.entries()) {
        for (const problem of problems) await announce(`Line ${at + 1}: ${problem}`);
      }
      print(json, { text: annotation.text, pieces: annotation.pieces }, [annotation.text]);
    });
}
