/** Rows from a file of questions, which may also give each one's answer, tool and arguments. */
import { faultReport } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Project } from "../../config/project.ts";
import { labelNamed, NO_SEARCH } from "../../data/decisions.ts";
import { tracesIfAny } from "../../data/pairs.ts";
import { announce } from "../../display/output.ts";
import { toolSetOf } from "../../tools/project.ts";
import { SEARCH_TOOL } from "../../tools/web_search.ts";
import { callFault } from "../../traces/check.ts";
import { literalIn } from "../../traces/literal.ts";
import { type Question, readQuestions } from "../../traces/questions.ts";
import { plainName } from "../../traces/row.ts";
import { ANSWER, type Message, type ToolCall, type ToolSpec } from "../../traces/trace.ts";
import { propertiesOf } from "../arguments.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";

/** Each column's names, as `plainName` spells them. */
const COLUMNS = {
  tool: ["tool", "toolname", "expectedtool", "function", "functionname"],
  arguments: ["arguments", "args", "toolarguments", "toolargs", "expectedarguments", "parameters"],
  decision: ["decision", "expecteddecision"],
  category: ["category", "kind"],
  system: ["system"],
  /** `tt questions` writes this, and beside it the tool that a question is about. */
  writtenAs: ["writtenas"],
};
const NO_TOOL = /^(none|no[ _]?(tool|call)|null|n\/?a|-)$/i;

function cellOf({ metadata }: Question, names: string[]): unknown {
  return Object.entries(metadata).find(([key]) => names.includes(plainName(key)))?.[1];
}

function textOf(question: Question, column: keyof typeof COLUMNS): string | undefined {
  const cell = cellOf(question, COLUMNS[column]);
  return typeof cell === "string" && cell.trim() || undefined;
}

const nameOf = (tool: ToolSpec) => tool.function.name;
const toolNamed = (tools: ToolSpec[], name: string) =>
  tools.find((tool) => nameOf(tool) === name) ??
    tools.find((tool) => plainName(nameOf(tool)) === plainName(name));

/** The project's tools. If the sheet names others, the list in the project's traces that has them. */
async function toolsFor(project: Project, named: string[]): Promise<ToolSpec[]> {
  const { specs } = await toolSetOf(project);
  const found = (tools: ToolSpec[]) => named.filter((name) => toolNamed(tools, name)).length;
  if (found(specs) === named.length) return specs;
  const lists = (await tracesIfAny(project))?.train.map((trace) => trace.tools) ?? [];
  return lists.reduce((best, tools) => found(tools) > found(best) ? tools : best, specs);
}

/** From one column of JSON, or else from a column for each argument. */
function argumentsOf(question: Question, tool: ToolSpec): unknown {
  const cell = cellOf(question, COLUMNS.arguments);
  if (typeof cell === "string") return cell.trim() ? literalIn(cell) : {};
  return cell ?? Object.fromEntries(
    Object.entries(propertiesOf(tool)).flatMap(([name, schema]) => {
      const value = cellOf(question, [plainName(name)]);
      const isTyped = typeof value === "string" && Object(schema).type !== "string";
      const literal = isTyped &&
        literalIn(value.replace(/^(true|false)$/i, (w) => w.toLowerCase()));
      return value == null ? [] : [[name, isTyped ? literal ?? value : value]];
    }),
  );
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
    if (named && !NO_TOOL.test(named)) {
      return `there is no tool "${named}". Use ${sheet.tools.map(nameOf).join(", ")}, ask, ` +
        "decline or an empty cell, or add the tool with tool.module";
    }
    if (!named && /\w/.test(textOf(question, "arguments") ?? "")) {
      return "it has arguments but no tool; name the tool, or empty them";
    }
    const { requiresSearch } = question;
    if (requiresSearch !== undefined) return { expected: requiresSearch ? SEARCH_TOOL : NO_SEARCH };
    return { expected: sheet.hasTools || named ? ANSWER : undefined };
  }
  const expected = nameOf(tool);
  if (!sheet.hasArguments) return { expected };
  const args = argumentsOf(question, tool);
  if (!isRecord(args)) {
    return 'the arguments are not a JSON object; write them as {"name": "value"}, with straight quotes';
  }
  const call: ToolCall = { type: "function", function: { name: expected, arguments: args } };
  const fault = callFault(call, sheet.tools);
  return fault ? `${fault}; mend the row or the tool` : { expected, steps: [{ call, round: 0 }] };
}

export async function questionRows(
  project: Project,
  path: string,
): Promise<Pick<Benchmark, "rows" | "leftOut">> {
  const questions = await readQuestions(path);
  const named = new Set(questions.flatMap((question) => textOf(question, "tool") ?? []));
  const tools = await toolsFor(
    project,
    [...named].filter((n) => !NO_TOOL.test(n) && !labelNamed(n)),
  );
  const parameters = named.size ? tools.flatMap((tool) => Object.keys(propertiesOf(tool))) : [];
  const ofArguments = [...COLUMNS.arguments, ...parameters.map(plainName)];
  const columns = [...new Set(questions.flatMap(({ metadata }) => Object.keys(metadata)))];
  const hasArguments = columns.some((name) => ofArguments.includes(plainName(name)));

  const hasTools = columns.some((name) => COLUMNS.tool.includes(plainName(name)));

  const faults: string[] = [];
  const rows = questions.flatMap((question): BenchmarkRow[] => {
    const labels = labelsOf(question, { tools, hasTools, hasArguments });
    if (typeof labels === "string") return faults.push(`${question.place}: ${labels}`), [];
    const system = textOf(question, "system");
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
