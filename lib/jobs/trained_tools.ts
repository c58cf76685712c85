/** The tools that a job's traces offered, which exports describe. */
import type { ToolSpec } from "../traces/trace.ts";

/** A public data set may have thousands, each in a trace or two. */
export const MOST_TOOLS = 100;

/** The lists' distinct tools, commonest first. `masked` says that some have random names. */
export function commonestTools(lists: ToolSpec[][], masked: boolean): ToolSpec[] {
  const copies = Map.groupBy(lists.flat(), (tool) => JSON.stringify(tool));
  const tools = [...copies.values()].sort((a, b) => b.length - a.length).map(([tool]) => tool);
  // Masking keeps a description, and gives each trace another name. So the true one is commonest.
  const sameTool = (tool: ToolSpec) => masked && tool.function.description || tool;
  return [...Map.groupBy(tools, sameTool).values()].map(([tool]) => tool).slice(0, MOST_TOOLS);
}
