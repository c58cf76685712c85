/** `--labels student`: a trace searches when the model to be trained doesn't know the answer. */
import { fillPrompt } from "../agents/prompts.ts";
import {
  answerInStages,
  type Routing,
  type StagedRun,
  type Stages,
} from "../agents/staged_search.ts";
import { askForm } from "../agents/stages.ts";
import type { Project } from "../config/project.ts";
import { statesAnswer } from "../eval/answers.ts";
import { type ModelSettings, settingsFor } from "../models/cached.ts";
import type { Ask } from "../models/model.ts";
import { configuredBase, resolveModel } from "../models/resolve.ts";
import { isSpec } from "../models/spec.ts";
import type { Question } from "../traces/questions.ts";
import { metadataOf } from "./input.ts";

const REPLY_TOKENS = 64;

/** By default the model that training would start from, even if another has been tuned here. */
export async function studentSettings(project: Project): Promise<ModelSettings> {
  const { generation: { student }, training } = project.config;
  const model = student ? await resolveModel(project, student) : configuredBase(project);
  const revision = training.revision === "main" ? "" : `@${training.revision}`;
  // Cached by its name, not its files, so that a machine without the weights can replay the cache.
  const spec = student ?? `hf:${training.base_model}${revision}`;
  const identity = isSpec(spec) ? spec : model.identity;
  const settings = settingsFor(project.config, model);
  return { ...settings, identity, temperature: 0, maxNewTokens: REPLY_TOKENS };
}

export function routingFor(search: boolean): Routing {
  return { search, reason: search ? "beyond_parametric" : "parametric_ok" };
}

/** A row may list several answers, any of which is right. */
function answersOf(row: Question): string[] {
  return [metadataOf(row).answer].flat().filter((one) =>
    one !== undefined && typeof one !== "object"
  )
    .map(String).filter((one) => one.trim());
}

/** If the question contains an answer, matching proves nothing, so the teacher judges instead. */
export function canMatchAnswer(row: Question): boolean {
  const answers = answersOf(row);
  return answers.length > 0 && !answers.some((answer) => statesAnswer(row.question, answer));
}

/**
 * Searches where the student, asked closed-book, does not know. `reply` is what it said. `routing`
 * is the router's, for a row whose answer can't be matched.
 */
export async function answerForStudent(
  stages: Stages,
  student: Ask,
  row: Question,
  routing?: Routing,
): Promise<StagedRun & { reply: string }> {
  const [{ question }, answers] = [row, answersOf(row)];
  const content = `Answer in one short sentence. ${question}`;
  const { content: reply } = await student({ messages: [{ role: "user", content }] });
  const answered = async (knows: boolean) => ({
    ...await answerInStages(stages, question, routingFor(!knows)),
    reply,
  });
  if (!routing) return await answered(answers.some((answer) => statesAnswer(reply, answer)));

  const draft = await answerInStages(stages, question, routing);
  // Whatever the student knows, changing facts need a search and arithmetic does not.
  if (draft.reason === "freshness" || draft.reason === "arithmetic") return { ...draft, reply };
  const reference = answers[0] ?? draft.messages.at(-1)!.content;
  const prompt = fillPrompt(stages.prompts, "agreement", { question, reference, reply });
  const form = { verdict: ["knows", "does_not_know", "no_fact"] } as const;
  const { verdict } = await askForm(stages.ask, "agreement", prompt, form);
  const draftIsRight = verdict === "no_fact" || draft.search === (verdict === "does_not_know");
  return draftIsRight ? { ...draft, reply } : await answered(verdict === "knows");
}
