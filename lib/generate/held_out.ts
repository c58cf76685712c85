import { isTaken } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { builtInSpecs, toolSetOf } from "../tools/project.ts";
import { readQuestions } from "../traces/questions.ts";
import { holdsTraces, readTraces } from "../traces/read.ts";
import { subjectOf, type Trace } from "../traces/trace.ts";
import { QuestionIndex } from "../data/duplicates.ts";
import { questionsOf, standsAlone } from "../data/twins.ts";

/** Where tool-trainer's users keep their evaluation rows. */
const USUAL_FILE = "data/eval.jsonl";

/** Adds the last question, and each earlier one that is more than a greeting. */
export function holdOut(index: QuestionIndex, trace: Trace, where: string): void {
  for (const question of new Set([...questionsOf(trace).filter(standsAlone), subjectOf(trace)])) {
    index.add(question, `${trace.id} in ${where}`);
  }
}

/** A held-out trace may call a built-in tool that the project no longer offers. */
async function tracesIn(project: Project, path: string): Promise<Trace[]> {
  const { specs } = await toolSetOf(project);
  const names = specs.map((spec) => spec.function.name);
  const others = builtInSpecs().filter((spec) => !names.includes(spec.function.name));
  return await readTraces(path, [...specs, ...others]);
}

/** The evaluation questions in `generation.held_out`, which must never be trained on. */
export async function heldOutQuestions(project: Project): Promise<QuestionIndex> {
  const { held_out } = project.config.generation;
  const index = new QuestionIndex();
  for (const file of held_out ?? (isTaken(project.path(USUAL_FILE)) ? [USUAL_FILE] : [])) {
    const path = project.path(file);
    if (await holdsTraces(path)) {
      for (const trace of await tracesIn(project, path)) holdOut(index, trace, file);
    } else {
      for (const { id, question } of await readQuestions(path)) {
        index.add(question, `${id} in ${file}`);
      }
    }
  }
  return index;
}
