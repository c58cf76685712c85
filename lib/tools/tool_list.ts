/** The tools of `tool.list`: a file that describes them, as MCP or OpenAI does, with no functions. */
import { faultReport, messageOf, TooltutorError } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { isRecord, parseBounded } from "../base/json.ts";
import type { RowLog } from "../traces/formats/log.ts";
import { toolsOf } from "../traces/formats/tools.ts";
import { parseRows } from "../traces/read_rows.ts";
import { faultLines } from "../traces/report.ts";
import type { Raw } from "../traces/row.ts";
import type { ToolSpec } from "../traces/trace.ts";
import { checkedSpec, nameClashes, type Tool, toolWithoutFunction } from "./tool.ts";

const MAX_LIST_BYTES = 10e6;
const CURE = "Save the result of MCP's tools/list, or a list of tools as OpenAI's API takes it.";

/** The list may be bare, under `tools`, or in a whole JSON-RPC response. */
function itemsIn(text: string, path: string): unknown[] {
  let file: unknown;
  try {
    file = parseBounded(text);
  } catch (error) {
    throw new TooltutorError(`${path} is not usable JSON (${messageOf(error)}). ${CURE}`);
  }
  const { tools, nextCursor } = isRecord(file) ? Object(file.result ?? file) : { tools: file };
  if (!Array.isArray(tools) || !tools.length) {
    throw new TooltutorError(`${path} lists no tools. ${CURE}`);
  }
  if (!nextCursor) return tools;
  throw new TooltutorError(
    `${path} is one page of a longer list. Add the other pages' tools, and remove "nextCursor".`,
  );
}

function specOf(item: Raw, log: RowLog): ToolSpec | undefined {
  const [read] = toolsOf([item], log);
  if (log.faults.length) return;
  if (!read) return log.fault(`a tool of type "${item.type}" has no schema to learn; remove it`);
  // An import renames a tool with an odd name, but here the app must know the name in each call.
  const { name } = Object(item.function ?? item);
  try {
    return checkedSpec(name, read.function.description, read.function.parameters);
  } catch (error) {
    return log.fault(messageOf(error));
  }
}

/** The tools that MCP's or OpenAI's descriptions stand for, or else an error with every fault. */
export function listedTools(items: unknown[], source: string): Tool[] {
  const rows = items.map((value, at) => ({
    place: `tool ${at + 1}`,
    value,
    fault: isRecord(value) ? undefined : "this is not an object; give it a name and parameters",
  }));
  const { items: specs, rejected } = parseRows(rows, specOf);
  const tools = specs.map((spec) => toolWithoutFunction(spec));
  const faults = [...faultLines(rejected), ...nameClashes(tools)];
  if (faults.length) throw faultReport(source, faults);
  return tools;
}

export async function readToolList(path: string): Promise<Tool[]> {
  return listedTools(itemsIn(await readText(path, MAX_LIST_BYTES), path), path);
}
