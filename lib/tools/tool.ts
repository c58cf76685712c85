import pTimeout from "p-timeout";
import { z } from "zod";
import { withPlainNumbers } from "../base/big_integer.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { issuesOf } from "../base/json.ts";
import { count } from "../display/format.ts";
import { callFault, schemaFault } from "../traces/check.ts";
import { type ToolCall, type ToolSpec, toolSpecSchema } from "../traces/trace.ts";

/** The default time limit of a tool. */
export const TOOL_SECONDS = 30;
/** About 25,000 tokens, which is more than a small model can read or a teacher should be paid for. */
const MAX_RESULT_LENGTH = 100_000;

export interface ToolDefinition<Schema extends z.ZodObject> {
  name: string;
  description: string;
  parameters: Schema;
  /** May be async. A result that is not a string reaches the model as JSON. */
  run(args: z.output<Schema>): unknown;
}

export interface Tool {
  /** What the model is told. */
  readonly spec: ToolSpec;
  /** Checks the arguments, runs the tool, and returns what the model would read. */
  run(args: Record<string, unknown>): Promise<string>;
  /** Like `run`, for a tool that sees to its own time limit, as one in another process does. */
  runWithin?(args: Record<string, unknown>, seconds: number, signal?: AbortSignal): Promise<string>;
  /** Whether the documents that it searches are about a question. */
  covers?(question: string): Promise<boolean>;
  /** True of a tool that is only described. A turn ends at its call, which is the app's to run. */
  readonly hasNoFunction?: boolean;
  /** True of a tool that may write or send, which a run over many rows calls only if told to. */
  readonly mayAct?: boolean;
}

export const nameOf = (tool: Tool): string => tool.spec.function.name;

/** One fault for each name that several tools have. */
export function nameClashes(tools: Tool[]): string[] {
  return [...Map.groupBy(tools, nameOf)].filter(([, { length }]) => length > 1)
    .map(([name, { length }]) => `${length} tools are called ${name}. Rename them.`);
}

/** The spec of a tool whose parameters are a JSON Schema. It throws if no call could be checked. */
export function checkedSpec(name: unknown, description: unknown, schema: object): ToolSpec {
  const { $schema: _, ...parameters } = schema as Record<string, unknown>;
  const { data, error } = toolSpecSchema.safeParse({ function: { name, description, parameters } });
  const fault = error ? issuesOf(error).join("; ") : schemaFault(data);
  if (fault) throw new Error(fault);
  return data!;
}

/** A result that is not a string reaches the model as JSON. */
export function resultText(result: unknown): string {
  return typeof result === "string" ? result : JSON.stringify(result ?? null);
}

export function toolWithoutFunction(
  spec: ToolSpec,
  why = `${spec.function.name} has no function. To run it, give it one in tool.module.`,
): Tool {
  return { spec, hasNoFunction: true, run: () => Promise.reject(new TooltutorError(why)) };
}

/** Makes a tool. Its schema is both shown to the model and used to check the model's arguments. */
export function defineTool<Schema extends z.ZodObject>(definition: ToolDefinition<Schema>): Tool {
  const { name, description, parameters: schema } = definition;
  // Without `io: "input"`, a field with a default would be listed as required.
  const { $schema: _, ...parameters } = z.toJSONSchema(schema, { io: "input" });
  return {
    spec: toolSpecSchema.parse({ function: { name, description, parameters } }),
    run: async (args) => resultText(await definition.run(schema.parse(withPlainNumbers(args)))),
  };
}

export const isErrorResult = (result: string): boolean => result.startsWith("Error:");

/** Also true of `{"error": …}`, which is what many tools return in place of throwing. */
export function reportsError(result: string): boolean {
  try {
    return isErrorResult(result) || Boolean(JSON.parse(result).error);
  } catch {
    return false;
  }
}

/**
 * What a tool gives, or "Error: …" if it throws, takes too long or gives too much. Only Stop is
 * thrown. A result that comes after the time limit or Stop is ignored.
 */
export async function resultOrError(
  run: () => string | Promise<string>,
  seconds = TOOL_SECONDS,
  signal?: AbortSignal,
): Promise<string> {
  const message = `the tool gave no result within ${seconds} s`;
  const limits = { milliseconds: seconds * 1000, message, signal };
  const result = await pTimeout(Promise.try(run), limits).catch((error) => {
    signal?.throwIfAborted();
    return `Error: ${messageOf(error)}`;
  });
  if (result.length <= MAX_RESULT_LENGTH) return result;
  return `Error: the tool gave ${count(result.length)} characters, over the limit of ` +
    `${count(MAX_RESULT_LENGTH)}; it must give less`;
}

/** A model's bad call is a result for it to read, not an exception. */
export async function runCall(
  call: ToolCall,
  tools: Tool[],
  seconds = TOOL_SECONDS,
  signal?: AbortSignal,
): Promise<string> {
  const fault = callFault(call, tools.map((tool) => tool.spec));
  if (fault) return `Error: ${fault}`;
  const { name, arguments: args } = call.function;
  const tool = tools.find((tool) => nameOf(tool) === name)!;
  if (!tool.runWithin) return await resultOrError(() => tool.run(args), seconds, signal);
  return await resultOrError(() => tool.runWithin!(args, seconds, signal), Infinity, signal);
}
