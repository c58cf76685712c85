/** Whether a final answer is right: by the benchmark's rule, a model judge, or its words. */
import { fillPrompt, type Prompts } from "../agents/prompts.ts";
import { plainWord, readForm } from "../models/form.ts";
import type { Ask } from "../models/model.ts";
import { ServiceError } from "../requests/retry.ts";
import { admitsNotFinding } from "../tools/support.ts";
import { statesAnswer } from "./answers.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";
import type { Judgment } from "./scored_row.ts";

/** In the order of the prompt's A, B and C. */
const JUDGMENTS = ["correct", "incorrect", "not_attempted"] as const;
const FORM = { judgment: JUDGMENTS, reason: "text" } as const;
const REMINDER = '\n\nReply with one JSON object and nothing else, with "judgment" and "reason".';
const DECLINES = /\b(not sure|no idea|(do not|don['’]t) have (access|enough|that|any|the))\b/i;
const MAX_QUOTED = 200;

export interface Grade {
  judgment: Judgment;
  reason: string;
}

export interface Judge {
  ask: Ask;
  prompts: Prompts;
}

/** The JSON that was asked for, or a reply that is one verdict and nothing else. */
export function readGrade(text: string): Grade | undefined {
  const filled = readForm(text, FORM) ?? readForm(text, { judgment: JUDGMENTS });
  if (filled) return { reason: "", ...filled };
  const word = text.trim().replace(/^\W*(answer|grade|judgment|verdict)\W*:|^\W+|\W+$/gi, "")
    .trim();
  const judgment = JUDGMENTS.find((name, at) => word === "ABC"[at] || name === plainWord(word));
  return judgment && { judgment, reason: "" };
}

async function byJudge({ ask, prompts }: Judge, row: BenchmarkRow, answer: string): Promise<Grade> {
  // As JSON strings, so that no answer can end its own quotation.
  const prompt = fillPrompt(prompts, "grader", {
    question: JSON.stringify(row.context.at(-1)!.content),
    gold_answer: JSON.stringify(row.gold),
    answer: JSON.stringify(answer),
  });
  let said = "";
  for (const content of [prompt, prompt + REMINDER]) {
    try {
      said = (await ask({ messages: [{ role: "user", content }], form: FORM })).text;
    } catch (error) {
      if (!(error instanceof ServiceError) || error.scope === "account") throw error;
      return { judgment: "judge_failed", reason: error.message };
    }
    const grade = readGrade(said);
    if (grade) return grade;
  }
  const reason = `The judge twice gave no verdict. It said: ${said.slice(0, MAX_QUOTED)}`;
  return { judgment: "judge_failed", reason };
}

function byWords(gold: string, answer: string): Grade {
  if (statesAnswer(answer, gold)) return { judgment: "correct", reason: "It has the gold words." };
  return admitsNotFinding(answer) || DECLINES.test(answer)
    ? { judgment: "not_attempted", reason: "It says that it has no answer." }
    : { judgment: "incorrect", reason: "It lacks the gold words." };
}

/** Undefined for a row with no gold answer. */
export async function grade(
  row: BenchmarkRow,
  answer: string,
  judge?: Judge,
): Promise<Grade | undefined> {
  if (!row.gold) return undefined;
  if (!answer.trim()) return { judgment: "not_attempted", reason: "There is no answer." };
  const ruled = row.checkAnswer?.(answer);
  if (ruled) return { judgment: ruled.right ? "correct" : "incorrect", reason: ruled.reason };
  return judge ? await byJudge(judge, row, answer) : byWords(row.gold, answer);
}
