import type { ToolCall, ToolSpec } from "../traces/trace.ts";
import { nameOf, runCall, type Tool } from "./tool.ts";

export interface CallContext {
  /** How many messages come before the result. The same call may give another result later on. */
  position: number;
  signal?: AbortSignal;
}

/** The tools of one conversation, as the tool loop needs them. */
export interface Toolbox {
  /** What the model is told. */
  specs: ToolSpec[];
  /** False for a call that someone else must run, such as a server's client. */
  canRun(call: ToolCall): boolean;
  /** What the model reads next. A tool's own failure is such a result, and is not thrown. */
  run(call: ToolCall, context: CallContext): Promise<string>;
  /** The tool that searches the user's documents, if one does. */
  documents?: { tool: string; covers(question: string): Promise<boolean> };
}

/**
 * Runs every call but those of tools with no function. One that names no tool, or has bad arguments,
 * gets an error to read.
 */
export function toolboxOf(tools: Tool[], seconds?: number): Toolbox {
  const search = tools.find((tool) => tool.covers);
  return {
    specs: tools.map((tool) => tool.spec),
    canRun: ({ function: { name } }) =>
      !tools.some((tool) => tool.hasNoFunction && nameOf(tool) === name),
    run: (call, { signal }) => runCall(call, tools, seconds, signal),
    documents: search && { tool: nameOf(search), covers: search.covers! },
  };
}
