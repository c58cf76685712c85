/** Rows from a file of questions, which may also give each one's answer, tool and arguments. */
import { faultReport } from "../../base/errors.ts";
import type { Project } from "../../config/project.ts";
import { labelNamed, NO_SEARCH } from "../../data/decisions.ts";
import { tracesIfAny } from "../../data/pairs.ts";
import { announce } from "../../display/output.ts";
import { toolSetOf } from "../../tools/project.ts";
import { SEARCH_TOOL } from "../../tools/web_search.ts";
import { COLUMNS as SHEET_COLUMNS } from "../../traces/columns.ts";
import { RowLog } from "../../traces/formats/log.ts";
import { type Question, readQuestions } from "../../traces/questions.ts";
import { plainName } from "../../traces/row.ts";
import {
  ARGUMENTS_WITHOUT_TOOL,
  callIn,
  NO_TOOL,
  parameterNames,
  toolNamed,
  unknownTool,
} from "../../traces/sheet_calls.ts";
import { ANSWER, type Message, type ToolSpec } from "../../traces/trace.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";

/** Each column's names, as `plainName` spells them. */
const COLUMNS = {
  tool: SHEET_COLUMNS.tool,
  arguments: SHEET_COLUMNS.arguments,
  decision: ["decision", "expecteddecision"],
  category: ["category", "kind"],
  system: SHEET_COLUMNS.system,
  /** `tt questions` writes this, and beside it the tool that a question is about. */
  writtenAs: ["writtenas"],
};

function cellOf({ metadata }: Question, names: string[]): unknown {
  return Object.entries(metadata).find(([key]) => names.includes(plainName(key)))?.[1];
}

function textOf(question: Question, column: keyof typeof COLUMNS): string | undefined {
  const cell = cellOf(question, COLUMNS[column]);
  return typeof cell === "string" && cell.trim() || undefined;
}

/** The project's tools. If the sheet names others, the list in the project's traces that has them. */
async function toolsFor(project: Project, specs: ToolSpec[], named: string[]): Promise<ToolSpec[]> {
  const found = (tools: ToolSpec[]) => named.filter((name) => toolNamed(tools, name)).length;
  if (found(specs) === named.length) return specs;
  const lists = (await tracesIfAny(project))?.train.map((trace) => trace.tools) ?? [];
  return lists.reduce((best, tools) => found(tools) > found(best) ? tools : best, specs);
}

interface Sheet {
  tools: ToolSpec[];
  hasTools: boolean;
  hasArguments: boolean;
}

/** The right decision and call, or what is wrong with the row. */
function labelsOf(
  question: Question,
  sheet: Sheet,
): Pick<BenchmarkRow, "expected" | "steps"> | string {
  const [inColumn, decision, kind] = (["tool", "decision", "writtenAs"] as const)
    .map((column) => textOf(question, column));
  // A decision that is no label must be a tool's name, or it would go unread.
  const named = inColumn ?? (labelNamed(decision) ? undefined : decision);
  if (kind && kind !== "call") return { expected: labelNamed(kind) ?? ANSWER };
  const tool = named && toolNamed(sheet.tools, named);
  if (!tool) {
    const label = labelNamed(decision) ?? labelNamed(named);
    if (label) return { expected: label };
    if (named && !NO_TOOL.test(named)) return unknownTool(named, sheet.tools);
    if (!named && /\w/.test(textOf(question, "arguments") ?? "")) return ARGUMENTS_WITHOUT_TOOL;
    const { requiresSearch } = question;
    if (requiresSearch !== undefined) return { expected: requiresSearch ? SEARCH_TOOL : NO_SEARCH };
    return { expected: sheet.hasTools || named ? ANSWER : undefined };
  }
  const expected = tool.function.name;
  if (!sheet.hasArguments) return { expected };
  const log = new RowLog();
  const call = callIn(question.metadata, tool, log, question.question);
  return call ? { expected, steps: [{ call, round: 0 }] } : log.faults[0];
}

export async function questionRows(
  project: Project,
  path: string,
): Promise<Pick<Benchmark, "rows" | "leftOut">> {
  const { specs } = await toolSetOf(project);
  const questions = await readQuestions(path, specs.flatMap(parameterNames));
  const named = new Set(questions.flatMap((question) => textOf(question, "tool") ?? []));
  const tools = await toolsFor(
    project,
    specs,
    [...named].filter((n) => !NO_TOOL.test(n) && !labelNamed(n)),
  );
  const parameters = named.size ? tools.flatMap(parameterNames) : [];
  const ofArguments = [...COLUMNS.arguments, ...parameters.map(plainName)];
  const columns = [...new Set(questions.flatMap(({ metadata }) => Object.keys(metadata)))];
  const hasArguments = columns.some((name) => ofArguments.includes(plainName(name)));

  const hasTools = columns.some((name) => COLUMNS.tool.includes(plainName(name)));

  const faults: string[] = [];
  const rows = questions.flatMap((question): BenchmarkRow[] => {
    const labels = labelsOf(question, { tools, hasTools, hasArguments });
    if (typeof labels === "string") return faults.push(`${question.place}: ${labels}`), [];
    const isArgument = !cellOf(question, COLUMNS.arguments) && parameters.includes("system");
    const system = isArgument ? undefined : textOf(question, "system");
    const context: Message[] = [{ role: "user", content: question.question }];
    if (system) context.unshift({ role: "system", content: system });
    const category = textOf(question, "category") ?? (named.size ? labels.expected : undefined);
    return [{ id: question.id, context, tools, gold: question.answer, category, ...labels }];
  });
  if (faults.length) throw faultReport(path, faults);

  const read = [...Object.values(COLUMNS).flat(), ...ofArguments];
  const unread = columns.filter((name) => !read.includes(plainName(name)));
  if (unread.length) await announce(`${path}: evaluation does not read ${unread.join(", ")}.`);
  return {
    rows,
    leftOut: unread.length ? [`Columns that are not read: ${unread.join(", ")}.`] : [],
  };
}
