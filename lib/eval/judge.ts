/** A model that grades answers by their meaning. */
import { fillPrompt, type Prompts } from "../agents/prompts.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { announceFormerDefault, CachedModel, settingsAt } from "../models/cached.ts";
import { plainWord, readForm } from "../models/form.ts";
import type { Ask } from "../models/model.ts";
import type { RequestClient } from "../requests/client.ts";
import { ServiceError } from "../requests/retry.ts";

/** As a judge's name, this asks for grading by words. */
export const MATCH = "match";
/** In the order of the prompt's A, B and C. */
const JUDGMENTS = ["correct", "incorrect", "not_attempted"] as const;
const FORM = { judgment: JUDGMENTS, reason: "text" } as const;
const REMINDER = '\n\nReply with one JSON object and nothing else, with "judgment" and "reason".';
const MAX_QUOTED = 200;
/** Marks an evaluation that the former default judge began, so that one judge grades all of it. */
const KEEPS_FORMER_JUDGE = { kind: "tool", key: "keeps the former judge" } as const;

export interface Grade {
  judgment: typeof JUDGMENTS[number] | "judge_failed";
  reason: string;
}

/** Undefined where there is no grade, or the judge gave none. */
export function isCorrect(grade?: Grade): boolean | undefined {
  return grade && grade.judgment !== "judge_failed" ? grade.judgment === "correct" : undefined;
}

export interface Judge {
  ask: Ask;
  prompts: Prompts;
}

/**
 * The judge that `named` or the config names. Rows are never sent to one that the user did not name.
 * Without its key, one that is `named` is an error, and the config's gives way to grading by words.
 */
export async function openJudge(
  project: Project,
  client: RequestClient,
  named?: string,
): Promise<CachedModel | undefined> {
  const { judge_provider, judge_model, judge_temperature: temperature } = project.config.evaluation;
  const model = named ?? judge_model;
  if (model?.toLowerCase() === MATCH || !model && !judge_provider) return undefined;
  const key = "evaluation.judge_model";
  const settings = await settingsAt(project, { provider: judge_provider ?? "openai", model, key });
  const { cache } = client.recorder;
  const kept = cache.get(KEEPS_FORMER_JUDGE) ? settings.former?.settings : undefined;
  const judge = new CachedModel({ ...kept ?? settings, temperature }, client);
  judge.onFormerDefault = () => cache.put(KEEPS_FORMER_JUDGE, true);
  if (kept) await announceFormerDefault(key);
  try {
    await judge.prepare();
    return judge;
  } catch (error) {
    if (named || !(error instanceof ServiceError)) throw error;
    await announce(
      `Answers are graded by string match. The judge ${judge.settings.name} can't be used: ${error.message}`,
    );
  }
}

/** The JSON that was asked for, or a reply that is one judgment and nothing else. */
export function readGrade(text: string): Grade | undefined {
  const filled = readForm(text, FORM) ?? readForm(text, { judgment: JUDGMENTS });
  if (filled) return { reason: "", ...filled };
  const word = text.trim().replace(/^\W*(answer|grade|judgment|verdict)\W*:|^\W+|\W+$/gi, "")
    .trim();
  const judgment = JUDGMENTS.find((name, at) => word === "ABC"[at] || name === plainWord(word));
  return judgment && { judgment, reason: "" };
}

export async function askJudge(
  { ask, prompts }: Judge,
  { question, gold, answer }: Record<"question" | "gold" | "answer", string>,
): Promise<Grade> {
  // As JSON strings, so that no answer can end its own quotation.
  const prompt = fillPrompt(prompts, "grader", {
    question: JSON.stringify(question),
    gold_answer: JSON.stringify(gold),
    answer: JSON.stringify(answer),
  });
  let said = "";
  for (const content of [prompt, prompt + REMINDER]) {
    said = (await ask({ messages: [{ role: "user", content }], form: FORM })).text;
    const grade = readGrade(said);
    if (grade) return grade;
  }
  const reason = `The judge twice gave no verdict. It said: ${said.slice(0, MAX_QUOTED)}`;
  return { judgment: "judge_failed", reason };
}
