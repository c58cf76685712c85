/** A sheet's columns, and the call in a row. Training and evaluation read them alike. */
import { isRecord } from "../base/json.ts";
import { asWritten } from "./changed_values.ts";
import { callFault, schemaFault } from "./check.ts";
import { columnNamed, COLUMNS } from "./columns.ts";
import type { RowLog } from "./formats/log.ts";
import { schemaIssues } from "./json_schema.ts";
import { literalIn } from "./literal.ts";
import { plainName, type Raw, someOf } from "./row.ts";
import type { ToolCall, ToolSpec } from "./trace.ts";
import { distance } from "fastest-levenshtein";

/** What people write in place of an empty tool. */
export const NO_TOOL = /^(none|no[ _]?(tool|call)|null|n\/?a|-)$/i;
/** And in place of any other empty cell. "None" and "NA" are too often values. */
const PLACEHOLDER = /^(#?n\/a|[-–—])$/i;
/** A column such as `date` may have the name of an argument by chance. */
const OR_RENAME = ", or rename the column if it holds no argument";

export interface Sheet {
  tools: ToolSpec[];
  /** The name that this sheet has for each known column. */
  columns: Partial<Record<Exclude<keyof typeof COLUMNS, "request">, string>>;
  /** The columns that hold one argument each. */
  ofArguments: string[];
}

const nameOf = (tool: ToolSpec) => tool.function.name;

export function parameterNames({ function: { parameters } }: ToolSpec): string[] {
  return Object.keys(Object(parameters.properties));
}

export function toolNamed(tools: ToolSpec[], name: string): ToolSpec | undefined {
  return tools.find((tool) => nameOf(tool) === name) ??
    tools.find((tool) => plainName(nameOf(tool)) === plainName(name));
}

/** `all` is every column but the request's. */
export function sheetOf(all: string[], tools: ToolSpec[]): Sheet {
  const [tool, json] = [COLUMNS.tool, COLUMNS.arguments].map((names) => columnNamed(all, names));
  const parameters = tool && !json ? tools.flatMap(parameterNames).map(plainName) : [];
  // A tool's own `id` or `reply` comes before our use of that name.
  const ofArguments = all.filter((name) => name !== tool && parameters.includes(plainName(name)));
  const [id, system, reply] = [COLUMNS.id, COLUMNS.system, COLUMNS.reply]
    .map((names) => columnNamed(all.filter((name) => !ofArguments.includes(name)), names));
  return { tools, ofArguments, columns: { tool, arguments: json, id, system, reply } };
}

function unknownTool(name: string, tools: ToolSpec[]): string {
  const names = tools.map(nameOf);
  // Of a long list, only the nearest names are shown.
  if (names.length > 8) names.sort((a, b) => distance(a, name) - distance(b, name));
  return `there is no tool "${name}". Use ${someOf(names) || "none"}, ask, decline or an empty ` +
    "cell, or add the tool with tool.list or tool.module";
}

/** Whether a placeholder is this argument's value: its schema lists it, or the request says it. */
function isMeant(cell: string, column: string, tool: ToolSpec, request: string): boolean {
  const { properties, $defs } = tool.function.parameters;
  const name = columnNamed(parameterNames(tool), [plainName(column)]);
  if (!name) return false;
  const schema = Object(properties)[name];
  return JSON.stringify([schema, schema?.$ref && $defs]).includes(`"${cell}"`) ||
    request.toLowerCase().split(/[\s"'“”(),.:;?!]+/).includes(cell.toLowerCase());
}

export function isPlaceholder(cell: unknown, column: string, log: RowLog): boolean {
  if (typeof cell !== "string" || !PLACEHOLDER.test(cell)) return false;
  log.note(`A cell of "${cell}" counts as empty`, column);
  return true;
}

export function withoutPlaceholders<Cell>(
  cells: Record<string, Cell>,
  tool: ToolSpec | undefined,
  request: string,
  log: RowLog,
): Record<string, Cell> {
  return Object.fromEntries(
    Object.entries(cells).filter(([column, cell]) =>
      tool && typeof cell === "string" && isMeant(cell, column, tool, request) ||
      !isPlaceholder(cell, column, log)
    ),
  );
}

/** A cell as a number, a boolean, a list or an object, unless the schema wants its text. */
function typed(text: string, name: string, tool: ToolSpec, log: RowLog): unknown {
  const { parameters } = tool.function;
  if (Object(parameters.properties)[name]?.type === "string") return text;
  const json = text.replace(/^(true|false)$/i, (word) => word.toLowerCase());
  // The parser remembers how a number was written only inside a list or an object.
  const list = literalIn(`[${json}]`);
  if (!Array.isArray(list) || list.length !== 1 || typeof list[0] === "string") return text;
  const fits = (value: unknown) =>
    !schemaIssues(parameters, { [name]: value }).some(({ path }) => path[0] === name);
  if (!fits(list[0]) && fits(text)) return text;
  log.noteChanges(list);
  return asWritten(list)[0];
}

const filledArguments = (cells: Raw, { ofArguments }: Sheet) =>
  ofArguments.filter((name) => (cells[name] ?? "") !== "");

/** From one column of JSON, or else from a column for each argument. */
function argumentsIn(cells: Raw, tool: ToolSpec, sheet: Sheet, log: RowLog): unknown {
  const whole = cells[sheet.columns.arguments ?? ""];
  if (typeof whole === "string") return whole.trim() ? asWritten(literalIn(whole)) : {};
  return whole ?? Object.fromEntries(
    parameterNames(tool).flatMap((name) => {
      const cell = cells[columnNamed(filledArguments(cells, sheet), [plainName(name)]) ?? ""];
      if (cell == null) return [];
      return [[name, typeof cell === "string" ? typed(cell, name, tool, log) : cell]];
    }),
  );
}

/** JSON Schema allows any other name unless it says not to, but in a sheet that is a slip. */
function undeclared(names: string[], tool: ToolSpec): string[] {
  const { properties, additionalProperties: others, ...rest } = tool.function.parameters;
  const isOpen = !properties || others === true || Object.keys(Object(others)).length > 0 ||
    ["$ref", "allOf", "anyOf", "oneOf", "then", "patternProperties"].some((key) => key in rest);
  return isOpen ? [] : names.filter((name) => !parameterNames(tool).includes(name));
}

/** The call of `tool` with the arguments in these cells, if they fit its schema. */
export function callIn(
  cells: Raw,
  tool: ToolSpec,
  sheet: Sheet,
  log: RowLog,
): ToolCall | undefined {
  const unusable = schemaFault(tool);
  if (unusable) return log.fault(`${unusable}; mend the tool`);
  const args = argumentsIn(cells, tool, sheet, log);
  if (!isRecord(args)) {
    return log.fault(
      'the arguments are not a JSON object; write them as {"name": "value"}, with straight quotes',
    );
  }
  log.noteChanges(args);
  const call: ToolCall = { type: "function", function: { name: nameOf(tool), arguments: args } };
  const fault = callFault(call, [tool]);
  if (fault) {
    const isMistyped = /expected (number|integer|boolean|array), received string/.test(fault);
    const spelling = isMistyped
      ? '. Write a number as 1250.5, a boolean as true and a list as ["a"]'
      : "";
    return log.fault(`${fault}; mend the row or the tool${spelling}`);
  }
  const taken = Object.keys(args);
  const [unknown] = [
    ...undeclared(taken, tool),
    ...filledArguments(cells, sheet).filter((name) => !columnNamed(taken, [plainName(name)])),
  ];
  return unknown === undefined ? call : log.fault(
    `${nameOf(tool)} has no argument "${unknown}" (it has: ` +
      `${parameterNames(tool).join(", ") || "none"}); mend the row or the tool` +
      (sheet.ofArguments.includes(unknown) ? OR_RENAME : ""),
  );
}

/** Why a row that names none of the tools can't be read as one with no call. */
export function noCallFault(named: string, cells: Raw, sheet: Sheet): string | undefined {
  if (named && !NO_TOOL.test(named)) return unknownTool(named, sheet.tools);
  const whole = cells[sheet.columns.arguments ?? ""] ?? "";
  const json = typeof whole === "string" ? whole : JSON.stringify(whole);
  const hasJson = /\w/.test(json) && !NO_TOOL.test(json);
  const columns = hasJson ? [sheet.columns.arguments] : filledArguments(cells, sheet);
  if (!columns.length) return;
  const names = [...new Set(columns)].map((name) => `"${name}"`).join(", ");
  return `it has arguments but no tool; name the tool, or empty ${names} in this row${OR_RENAME}`;
}
