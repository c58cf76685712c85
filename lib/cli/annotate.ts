import type { Command } from "commander";
import { existsSync } from "node:fs";
import { TooltutorError } from "../base/errors.ts";
import { announce } from "../display/output.ts";
import { openModel } from "../models/resolve.ts";
import { loadModel } from "../models/spec.ts";
import { annotate, ANNOTATOR, MAX_TEXT_LENGTH, piecesOf } from "../toolformer/annotate.ts";
import { loadTasks } from "../toolformer/task.ts";
import { print } from "./json.ts";
import { optionalProject, projectCommand } from "./shared.ts";

/** Stops once it is over the limit, so that endless input is refused too. */
async function standardInput(): Promise<string> {
  const decoder = new TextDecoderStream("utf-8", { fatal: true });
  let text = "";
  try {
    for await (const part of Deno.stdin.readable.pipeThrough(decoder)) {
      if ((text += part).length > MAX_TEXT_LENGTH) return text;
    }
  } catch {
    throw new TooltutorError("Standard input is not UTF-8 text. Save it again as UTF-8.");
  }
  return text.trimEnd();
}

export function addAnnotate(tt: Command): void {
  projectCommand(tt, "annotate", "write tool calls into a text, and run them")
    .argument("<text>", "each line is routed alone; - reads standard input")
    .option("--model <spec>", "a spec, or in a project also base, tuned or job:ID", ANNOTATOR)
    .option("--tasks <folder>", "your own tasks, one a file (default: the project's tasks/)")
    .action(async (argument: string, { json, config, model: spec, tasks: folder }) => {
      const text = argument === "-" ? await standardInput() : argument;
      piecesOf(text); // refused before a model is fetched
      const project = await optionalProject(config);
      const own = project?.path("tasks");
      const tasks = await loadTasks(folder ?? (own && existsSync(own) ? own : undefined));
      await using model = await (project ? openModel(project, spec) : loadModel(spec));
      const annotation = await annotate(model, text, { tasks, project });
      for (const [at, { problems }] of annotation.pieces.entries()) {
        for (const problem of problems) await announce(`Line ${at + 1}: ${problem}`);
      }
      print(json, { text: annotation.text, pieces: annotation.pieces }, [annotation.text]);
    });
}
