import { existsSync } from "node:fs";
import type { Project } from "../config/project.ts";
import { builtInSpecs } from "../tools/project.ts";
import { importTraces } from "../traces/import.ts";
import { readQuestions } from "../traces/questions.ts";
import { holdsTraces } from "../traces/read.ts";
import { subjectOf } from "../traces/trace.ts";
import { Filters } from "./filters.ts";

/** Where tool-trainer's users keep their evaluation rows. */
const USUAL_FILE = "data/eval.jsonl";

/** The questions of a file that holds either questions or traces. */
async function questionsIn(path: string): Promise<{ id: string; question: string }[]> {
  if (!await holdsTraces(path)) return await readQuestions(path);
  const { traces } = await importTraces(path, { tools: builtInSpecs() });
  return traces.map((trace) => ({ id: trace.id, question: subjectOf(trace) }));
}

/** The questions of the project's held-out files. */
export async function heldOutRows(project: Project): Promise<{ name: string; question: string }[]> {
  const { held_out } = project.config.generation;
  const files = held_out ?? (existsSync(project.path(USUAL_FILE)) ? [USUAL_FILE] : []);
  const rows = await Promise.all(files.map(async (file) =>
    (await questionsIn(project.path(file)))
      .map(({ id, question }) => ({ name: `${id} in ${file}`, question }))
  ));
  return rows.flat();
}

/** The filters as the project sets them, knowing its evaluation rows. */
export async function openFilters(project: Project): Promise<Filters> {
  return new Filters(await heldOutRows(project), project.config.generation.skip_filters ?? []);
}
