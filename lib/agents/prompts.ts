import { readdirSync } from "node:fs";
import { join } from "node:path";
import { faultReport } from "../base/errors.ts";
import { packagePath, readText, unreadable } from "../base/files.ts";
import { isTaken } from "../config/outputs.ts";
import { announce } from "../display/output.ts";

const MAX_PROMPT_BYTES = 1e6;
const PLACEHOLDER = /\{\{|\}\}|\{(\w+)\}|[{}]/g;

/** Each prompt's placeholders: first the required ones, then the optional ones. */
const FIELDS = {
  router: [["question"], []],
  query_writer: [["question"], ["reason", "earlier_queries"]],
  critique: [["results_block"], ["question", "query"]],
  answerer: [["question", "results_block"], []],
  tool_user: [[], []],
  arguments: [["question"], ["tool"]],
  question_writer: [["kind"], ["tools", "count", "earlier_questions"]],
  agreement: [["reference", "reply"], ["question"]],
  grader: [["gold_answer", "answer"], ["question"]],
} as const;

export type PromptName = keyof typeof FIELDS;
export type Prompts = Record<PromptName, string>;
type FieldsOf<Name extends PromptName> = Record<typeof FIELDS[Name][number][number], string>;

/** Fills all fields in one pass, so that braces in a question or a web page are left alone. */
export function fillPrompt<Name extends PromptName>(
  prompts: Prompts,
  name: Name,
  fields: FieldsOf<Name>,
): string {
  const values: Record<string, string> = fields;
  return prompts[name].replace(PLACEHOLDER, (mark, field) => field ? values[field] : mark[0]);
}

function faultsOf(name: PromptName, text: string): string[] {
  const known: string[] = FIELDS[name].flat();
  const cure = `Its fields are: ${known.join(", ") || "none"}. For a brace, write two.`;
  const used = [...text.matchAll(PLACEHOLDER)].filter(([mark]) => mark !== "{{" && mark !== "}}");
  const lineAt = (index: number) => text.slice(0, index).split("\n").length;
  return [
    ...used.filter(([, field]) => !known.includes(field)).slice(0, 20)
      .map(({ 0: mark, index }) => `line ${lineAt(index)}: ${mark} is not a field. ${cure}`),
    ...FIELDS[name][0].filter((field) => !used.some(([, found]) => found === field))
      .map((field) => `it lacks {${field}}, so the teacher would not see that. Put it back.`),
  ];
}

async function readPrompt(name: PromptName, path: string): Promise<string> {
  const text = (await readText(path, MAX_PROMPT_BYTES)).replace(/\r\n?/g, "\n");
  const faults = faultsOf(name, text);
  if (faults.length) throw faultReport(path, faults);
  return text.trim();
}

function filesIn(folder: string): string[] {
  try {
    return isTaken(folder) ? readdirSync(folder).filter((name) => !name.startsWith(".")) : [];
  } catch (error) {
    throw unreadable(folder, error);
  }
}

/** Each prompt from `NAME.txt` in `folder`, or the built-in one where there is no such file. */
export async function loadPrompts(folder: string): Promise<Prompts> {
  const files = filesIn(folder);
  const unread = new Set(files);
  const prompts = {} as Prompts;
  for (const name of Object.keys(FIELDS) as PromptName[]) {
    const own = files.findLast((file) => file.toLowerCase() === `${name}.txt`);
    if (own) unread.delete(own);
    const path = own ? join(folder, own) : packagePath(`prompts/${name}.txt`);
    prompts[name] = await readPrompt(name, path);
  }
  if (unread.size) {
    await announce(
      `Nothing reads ${[...unread].join(", ")} in ${folder}. The prompts are: ` +
        `${Object.keys(FIELDS).map((name) => `${name}.txt`).join(", ")}.`,
    );
  }
  return prompts;
}
