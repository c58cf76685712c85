/** Rows from a file of questions, which may also give each one's answer, tool and arguments. */
import { isText } from "../../base/json.ts";
import type { Project } from "../../config/project.ts";
import { labelNamed, NO_SEARCH } from "../../data/decisions.ts";
import { tracesIfAny } from "../../data/pairs.ts";
import { announce } from "../../display/output.ts";
import { toolSetOf } from "../../tools/project.ts";
import { SEARCH_TOOL } from "../../tools/web_search.ts";
import { columnNamed, COLUMNS } from "../../traces/columns.ts";
import { RowLog } from "../../traces/formats/log.ts";
import { type Question, readQuestionSheet } from "../../traces/questions.ts";
import { allItems, parseRows } from "../../traces/read_rows.ts";
import { plainName, withoutNulls } from "../../traces/row.ts";
import {
  callIn,
  NO_TOOL,
  noCallFault,
  parameterNames,
  type Sheet,
  sheetOf,
  toolNamed,
  withoutPlaceholders,
} from "../../traces/sheet_calls.ts";
import { ANSWER, type Message, type ToolSpec } from "../../traces/trace.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";

/** The columns that training does not read, as `plainName` spells them. */
const DECISION = ["decision", "expecteddecision"];
const CATEGORY = ["category", "kind"];
/** `tt questions` writes this, and beside it a `kind` and the tool that a question is about. */
const WRITTEN_AS = ["writtenas"];

/** The project's tools. If the sheet names others, the list in the project's traces that has them. */
async function toolsFor(
  project: Project,
  specs: ToolSpec[],
  questions: Question[],
): Promise<ToolSpec[]> {
  const cells = questions.map(({ metadata }) =>
    metadata[columnNamed(Object.keys(metadata), COLUMNS.tool) ?? ""]
  );
  const named = [...new Set(cells)].filter(isText).filter((n) =>
    !NO_TOOL.test(n) && !labelNamed(n)
  );
  const found = (tools: ToolSpec[]) => named.filter((name) => toolNamed(tools, name)).length;
  if (found(specs) === named.length) return specs;
  const lists = (await tracesIfAny(project))?.train.map((trace) => trace.tools) ?? [];
  return lists.reduce((best, tools) => found(tools) > found(best) ? tools : best, specs);
}

/** The row's own names come first, since each row of JSON may spell them in its own way. */
function sheetFor({ metadata }: Question, columns: string[], tools: ToolSpec[]): Sheet {
  const own = Object.keys(withoutNulls(metadata)).filter((name) => columns.includes(name));
  return sheetOf([...own, ...columns], tools);
}

/** Whether a row, or any row of a sheet, fills these columns. */
interface Filled {
  tool: boolean;
  arguments: boolean;
}

const asText = (cell: unknown) =>
  cell == null ? "" : typeof cell === "string" ? cell.trim() : JSON.stringify(cell);

function filledIn({ metadata, question }: Question, sheet: Sheet): Filled {
  const named = asText(metadata[sheet.columns.tool ?? ""]);
  const tool = toolNamed(sheet.tools, named);
  const cells = withoutPlaceholders(metadata, tool, question, new RowLog());
  const json = asText(cells[sheet.columns.arguments ?? ""]);
  return {
    tool: named !== "",
    arguments: json ? !NO_TOOL.test(json) : sheet.ofArguments.some((name) => asText(cells[name])),
  };
}

function rowOf(
  question: Question,
  sheet: Sheet,
  anyRow: Filled,
  log: RowLog,
): BenchmarkRow | undefined {
  const { id, question: request, answer: gold, requiresSearch } = question;
  const written = withoutNulls(question.metadata);
  const { tools } = sheet;
  const ours = Object.keys(written).filter((name) => !sheet.ofArguments.includes(name));
  const textOf = (column = "", cells = written) => {
    const cell = cells[column] ?? "";
    if (typeof cell === "string") return cell.trim() || undefined;
    return log.fault(`its ${column} is not text; write it as one string, or leave it out`);
  };
  const inColumn = textOf(sheet.columns.tool);
  const cells = withoutPlaceholders(written, toolNamed(tools, inColumn ?? ""), request, log);
  const [system, decision, kind] = [COLUMNS.system, DECISION, WRITTEN_AS]
    .map((names) => textOf(columnNamed(ours, names), cells));
  if (log.faults.length) return;

  const context: Message[] = [{ role: "user", content: request }];
  if (system) context.unshift({ role: "system", content: system });
  const given = asText(cells[columnNamed(ours, CATEGORY) ?? ""]);
  const expecting = (expected?: string): BenchmarkRow => {
    const category = given || (sheet.columns.tool && expected);
    return { id, context, tools, gold, category, expected };
  };
  if (kind && kind !== "call") return expecting(labelNamed(kind) ?? ANSWER);
  // A decision that is no label must be a tool's name, or it would go unread.
  const named = inColumn ?? (labelNamed(decision) ? undefined : decision) ?? "";
  const tool = toolNamed(tools, named);
  if (tool) {
    const row = expecting(tool.function.name);
    if (!sheet.columns.arguments && !sheet.ofArguments.length) return row;
    if (!anyRow.arguments) {
      log.note("No row gives arguments, so only the choice of tool is scored");
      return row;
    }
    const call = callIn(cells, tool, sheet, log);
    return call && { ...row, steps: [{ call, round: 0 }] };
  }
  const label = labelNamed(decision) ?? labelNamed(named);
  const fault = noCallFault(label ? "" : named, cells, sheet);
  if (fault) return log.fault(fault);
  if (label) return expecting(label);
  if (requiresSearch !== undefined) return expecting(requiresSearch ? SEARCH_TOOL : NO_SEARCH);
  if (sheet.columns.tool && !anyRow.tool && !named) {
    log.note(
      `The column "${sheet.columns.tool}" is empty throughout, so no call is expected; remove it ` +
        "to leave the choice unscored",
    );
  }
  return expecting(sheet.columns.tool || named ? ANSWER : undefined);
}

export async function questionRows(
  project: Project,
  path: string,
): Promise<Pick<Benchmark, "rows" | "leftOut">> {
  const { specs } = await toolSetOf(project);
  const { questions, emptyColumns } = await readQuestionSheet(path, specs.flatMap(parameterNames));
  const tools = await toolsFor(project, specs, questions);
  const filled = [...new Set(questions.flatMap(({ metadata }) => Object.keys(metadata)))];
  // The `kind` that `tt questions` wrote is no tool's argument.
  const isWritten = columnNamed(filled, WRITTEN_AS);
  const columns = [...filled, ...emptyColumns].filter((name) => !isWritten || name !== "kind");
  const sheets = questions.map((question) => sheetFor(question, columns, tools));
  const byRow = questions.map((question, index) => filledIn(question, sheets[index]));
  const anyRow = {
    tool: byRow.some((row) => row.tool),
    arguments: byRow.some((row) => row.arguments),
  };
  const report = parseRows(
    questions.map(({ place, metadata }) => ({ place, value: metadata })),
    (_, log, { index }) => rowOf(questions[index], sheets[index], anyRow, log),
  );
  const rows = await allItems(path, report);

  const read = [COLUMNS.tool, COLUMNS.arguments, COLUMNS.system, DECISION, CATEGORY, WRITTEN_AS]
    .flat();
  const { ofArguments } = sheetOf(columns, tools);
  const unread = filled.filter((name) =>
    !read.includes(plainName(name)) && !ofArguments.includes(name)
  );
  if (unread.length) await announce(`${path}: evaluation does not read ${unread.join(", ")}.`);
  return {
    rows,
    leftOut: unread.length ? [`Columns that are not read: ${unread.join(", ")}.`] : [],
  };
}
