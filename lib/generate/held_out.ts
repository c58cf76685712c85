import { isTaken } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { builtInSpecs } from "../tools/project.ts";
import { importTraces } from "../traces/import.ts";
import { readQuestions } from "../traces/questions.ts";
import { holdsTraces } from "../traces/read.ts";
import { subjectOf } from "../traces/trace.ts";
import { QuestionIndex } from "../data/duplicates.ts";

/** Where tool-trainer's users keep their evaluation rows. */
const USUAL_FILE = "data/eval.jsonl";

/** The questions of a file that holds either questions or traces. */
async function questionsIn(path: string): Promise<{ id: string; question: string }[]> {
  if (!await holdsTraces(path)) return await readQuestions(path);
  const { traces } = await importTraces(path, { tools: builtInSpecs() });
  return traces.map((trace) => ({ id: trace.id, question: subjectOf(trace) }));
}

/** The evaluation questions in `generation.held_out`, which must never be trained on. */
export async function heldOutQuestions(project: Project): Promise<QuestionIndex> {
  const { held_out } = project.config.generation;
  const index = new QuestionIndex();
  for (const file of held_out ?? (isTaken(project.path(USUAL_FILE)) ? [USUAL_FILE] : [])) {
    const rows = await questionsIn(project.path(file));
    for (const { id, question } of rows) index.add(question, `${id} in ${file}`);
  }
  return index;
}
