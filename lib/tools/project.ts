import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { someOf } from "../traces/row.ts";
import type { ToolSpec } from "../traces/trace.ts";
import { calculator } from "./calculator.ts";
import { calendar } from "./calendar.ts";
import { openMcpServer } from "./mcp_server.ts";
import { nameOf, type Tool, toolWithoutFunction } from "./tool.ts";
import { readToolList } from "./tool_list.ts";
import { openUserModule } from "./user_module.ts";
import { liveSearch, localSearch, SEARCH_TOOL, searchServiceOf, searchTool } from "./web_search.ts";

export const SEARCH_SPEC: ToolSpec = searchTool(() => []).spec;

/** The built-in tools' names and schemas, which can be listed without a corpus or a key. */
export function builtInSpecs(): ToolSpec[] {
  return [SEARCH_SPEC, calculator.spec, calendar().spec];
}

export interface ToolSet {
  /** What the model is offered, in order. */
  specs: ToolSpec[];
  /** Every tool except the built-in search, which needs a corpus or a key to open. */
  ready: Tool[];
  /** `ready`, with the calendar tool set to another day. */
  readyOn(today: string): Tool[];
  searches: boolean;
  /** The names of the tools in the user's module, list and MCP server. */
  own?: string[];
  /** A digest of the user's module, and of what the MCP server lists. */
  version?: string;
  /** The names of the tools that have a function, which this run must not call. */
  held?: string[];
}

function checkNames(setting: string, names: string[] | null, tools: Tool[]): void {
  const known = tools.map(nameOf);
  const unknown = names?.filter((name) => !known.includes(name));
  if (!unknown?.length) return;
  throw new TooltutorError(
    `${setting} names ${someOf(unknown)}, which no tool of yours is called. Choose from: ` +
      `${known.join(", ") || "none; set tool.module, tool.list or tool.mcp"}.`,
  );
}

/** The tools that `tool.built_in`, `tool.module`, `tool.list` and `tool.mcp` name. */
export async function toolSetOf(project: Project): Promise<ToolSet> {
  const { module, list, mcp, built_in, only, safe_to_run } = project.config.tool;
  const opened = module === null ? undefined : await openUserModule(project.path(module));
  const served = mcp === null ? [] : await openMcpServer(project);
  const sources: [string | null, Tool[]][] = [
    [module, opened?.tools ?? []],
    [list, list === null ? [] : await readToolList(project.path(list))],
    ["tool.mcp", served],
  ];
  const all = sources.flatMap(([, tools]) => tools);
  checkNames("tool.only", only, all);
  checkNames("tool.safe_to_run", safe_to_run, all);
  const own = all.filter((tool) => only?.includes(nameOf(tool)) ?? true);
  const isOffered = (name: string) => built_in?.some((one) => one === name) ?? !all.length;
  for (const [name, { length }] of Map.groupBy(own, nameOf)) {
    if (length === 1 && !isOffered(name)) continue;
    const places = sources.filter(([, tools]) => tools.map(nameOf).includes(name))
      .map(([place]) => place).reverse();
    const [first, second = "tool.built_in"] = places;
    throw new TooltutorError(`${first} and ${second} both have ${name}. Take it out of one.`);
  }
  const readyOn = (today: string | null) => [
    ...[calculator, calendar({ today })].filter((tool) => isOffered(nameOf(tool))),
    ...own,
  ];
  const ready = readyOn(project.config.project.today);
  const searches = isOffered(SEARCH_TOOL);
  const specs = [...searches ? [SEARCH_SPEC] : [], ...ready.map((tool) => tool.spec)];
  const version = mcp === null
    ? opened?.version
    : digest([opened?.version, mcp, served.map((tool) => tool.spec)]);
  return { specs, ready, readyOn, searches, own: own.map(nameOf), version };
}

/**
 * The tools of a run over many rows, where one that sends e-mail would send hundreds. Those that are
 * not known to be safe lose their function, and are named in `held`.
 */
export async function unattendedToolSet(project: Project): Promise<ToolSet> {
  const set = await toolSetOf(project);
  const { safe_to_run } = project.config.tool;
  const held = set.ready.filter((tool) =>
    set.own!.includes(nameOf(tool)) && !tool.hasNoFunction &&
    (safe_to_run ? !safe_to_run.includes(nameOf(tool)) : tool.mayAct)
  ).map(nameOf);
  const cure = "If hundreds of calls would do no harm, list every such tool in tool.safe_to_run.";
  if (held.length) {
    await announce(
      `These tools are not run, as they are not known to be safe: ${someOf(held)}. ${cure}`,
    );
  }
  const disarmed = (tool: Tool) =>
    held.includes(nameOf(tool))
      ? toolWithoutFunction(tool.spec, `it was not run, as it is not known to be safe. ${cure}`)
      : tool;
  const readyOn = (today: string) => set.readyOn(today).map(disarmed);
  return { ...set, ready: set.ready.map(disarmed), readyOn, held };
}

/** Search over the project's corpus, whatever `tool.provider` is. */
export function openLocalSearch(project: Project): Promise<Tool> {
  const { tool } = project.config;
  const limits = { maxResults: tool.max_results, maxTokens: tool.max_result_tokens };
  return localSearch(project.path(tool.corpus), limits);
}

export async function openSearch(project: Project): Promise<Tool> {
  const { tool } = project.config;
  const service = searchServiceOf(tool);
  return service ? liveSearch(service, tool) : await openLocalSearch(project);
}

/** The project's tools, ready to run. */
export async function openTools(project: Project): Promise<Tool[]> {
  const { ready, searches } = await toolSetOf(project);
  return searches ? [await openSearch(project), ...ready] : ready;
}
