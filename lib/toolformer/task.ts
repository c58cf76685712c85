import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { faultReport, TooltutorError } from "../base/errors.ts";
import { packagePath } from "../base/files.ts";
import { issuesOf } from "../base/json.ts";
import { importFile } from "../base/modules.ts";
import type { Project } from "../config/project.ts";
import type { Model } from "../models/model.ts";
import { isErrorResult, resultOrError, TOOL_SECONDS } from "../tools/tool.ts";
import { type InlineCall, parseInline, TOOL_NAME } from "./inline.ts";

/** What the router says of text that needs no tool. */
export const NO_TASK = "None";

export interface TaskContext {
  model: Model;
  /** The project, if there is one. */
  project?: Project;
  signal?: AbortSignal;
}

/** What a task's file exports by default. */
export interface Task {
  /** As it is written in a call: `[Name(input)]`. */
  name: string;
  /** The kind of text that it helps with. The router reads this. */
  description: string;
  /** Texts with calls written in. They teach both the router and the writer of calls. */
  examples: string[];
  /** May be async, and may throw. */
  run(input: string, context: TaskContext): unknown;
  /** True frees it from `toolSeconds`, for a task whose first run has much to prepare. */
  untimed?: boolean;
}

export interface RunOptions extends Omit<TaskContext, "model"> {
  /** How long to wait for a tool: 30 by default. */
  toolSeconds?: number;
}

const taskSchema = z.object({
  name: z.string().regex(new RegExp(`^${TOOL_NAME}$`), "use a letter, then letters, digits or _")
    .refine((name) => name.toLowerCase() !== NO_TASK.toLowerCase(), "that name means no task"),
  description: z.string().min(1),
  examples: z.array(z.string()).min(1),
  run: z.function(),
}, { error: "write `export default { name, description, examples, run }`" });

function faultsOf(exported: unknown): string[] {
  const { data, error } = taskSchema.safeParse(exported);
  if (!data) return issuesOf(error);
  return data.examples.flatMap((example, at) => {
    const { calls, unclosed } = parseInline(example);
    const fine = calls.length && !unclosed.length && calls.every((c) => c.name === data.name);
    return fine ? [] : [`examples[${at}]: write whole calls such as [${data.name}(…)] into it`];
  });
}

async function readTask(path: string): Promise<Task> {
  const { exports } = await importFile(path);
  const faults = faultsOf(exports.default);
  if (faults.length) throw faultReport(path, faults);
  return exports.default as Task;
}

async function tasksIn(folder: string): Promise<Task[]> {
  const files = readdirSync(folder).filter((name) => /^[^._].*\.[tj]s$/i.test(name)).sort();
  const tasks = await Promise.all(files.map((name) => readTask(join(folder, name))));
  for (const [at, { name }] of tasks.entries()) {
    const first = tasks.findIndex((task) => task.name === name);
    if (first === at) continue;
    const both = `${files[first]} and ${files[at]}`;
    throw new TooltutorError(`In ${folder}, ${both} both define ${name}. Rename one task.`);
  }
  return tasks;
}

/** The built-in tasks and one for each file in `folder`, which replaces any of the same name. */
export async function loadTasks(folder?: string): Promise<Task[]> {
  if (folder !== undefined && !(existsSync(folder) && Deno.statSync(folder).isDirectory)) {
    throw new TooltutorError(`There is no folder at ${folder}. Check the path of your tasks.`);
  }
  const folders = [packagePath("lib/toolformer/tasks"), ...folder === undefined ? [] : [folder]];
  const tasks = (await Promise.all(folders.map(tasksIn))).flat();
  return [...new Map(tasks.map((task) => [task.name, task])).values()];
}

/**
 * The call with its result. An unknown tool, or one that throws, hangs or returns nothing, gives
 * "Error: …".
 */
export async function runInline<Call extends Pick<InlineCall, "name" | "input">>(
  call: Call,
  tasks: Task[],
  { toolSeconds = TOOL_SECONDS, ...context }: TaskContext & RunOptions,
): Promise<Call & { result: string }> {
  const task = tasks.find(({ name }) => name === call.name);
  const run = async () => {
    const names = tasks.map(({ name }) => name).join(", ");
    if (!task) throw new Error(`there is no tool "${call.name}" (the tools are: ${names})`);
    const value = await task.run(call.input, context);
    if (value instanceof Error) throw value;
    // JSON has no NaN or Infinity, and writes them as null.
    const text = typeof value === "string" ? value : JSON.stringify(value);
    if (!text?.trim() || text === "null") throw new Error("the tool gave no result");
    return text;
  };
  const result = await resultOrError(run, task?.untimed ? Infinity : toolSeconds, context.signal);
  context.signal?.throwIfAborted();
  return { ...call, result };
}

export function failed({ result = "" }: Pick<InlineCall, "result">): boolean {
  return isErrorResult(result);
}
