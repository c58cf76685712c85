import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import type { ToolSpec } from "../traces/trace.ts";
import { calculator } from "./calculator.ts";
import { calendar } from "./calendar.ts";
import type { Tool } from "./tool.ts";
import { readToolList } from "./tool_list.ts";
import { openUserModule } from "./user_module.ts";
import { liveSearch, localSearch, SEARCH_TOOL, searchServiceOf, searchTool } from "./web_search.ts";

export const SEARCH_SPEC: ToolSpec = searchTool(() => []).spec;

/** The built-in tools' names and schemas, which can be listed without a corpus or a key. */
export function builtInSpecs(): ToolSpec[] {
  return [SEARCH_SPEC, calculator.spec, calendar().spec];
}

const nameOf = (tool: Tool) => tool.spec.function.name;

export interface ToolSet {
  /** What the model is offered, in order. */
  specs: ToolSpec[];
  /** Every tool except the built-in search, which needs a corpus or a key to open. */
  ready: Tool[];
  /** `ready`, with the calendar tool set to another day. */
  readyOn(today: string): Tool[];
  searches: boolean;
  /** The names of the tools in the user's module and list. */
  own?: string[];
  /** A digest of the user's module. */
  version?: string;
}

/** The tools that `tool.built_in`, `tool.module` and `tool.list` name. */
export async function toolSetOf(project: Project): Promise<ToolSet> {
  const { module, list, built_in } = project.config.tool;
  const opened = module === null ? undefined : await openUserModule(project.path(module));
  const [inModule, listed] = [
    opened?.tools ?? [],
    list === null ? [] : await readToolList(project.path(list)),
  ];
  const own = [...inModule, ...listed];
  const isOffered = (name: string) => built_in?.some((one) => one === name) ?? !own.length;
  for (const tool of own) {
    const name = nameOf(tool);
    const isInModule = inModule.some((other) => other !== tool && nameOf(other) === name);
    if (!isOffered(name) && !isInModule) continue;
    const places = [listed.includes(tool) ? list : module, isInModule ? module : "tool.built_in"];
    throw new TooltutorError(`${places.join(" and ")} both have ${name}. Take it out of one.`);
  }
  const readyOn = (today: string | null) => [
    ...[calculator, calendar({ today })].filter(({ spec }) => isOffered(spec.function.name)),
    ...own,
  ];
  const ready = readyOn(project.config.project.today);
  const searches = isOffered(SEARCH_TOOL);
  const specs = [...searches ? [SEARCH_SPEC] : [], ...ready.map((tool) => tool.spec)];
  return { specs, ready, readyOn, searches, own: own.map(nameOf), version: opened?.version };
}

export async function openSearch(project: Project): Promise<Tool> {
  const { tool } = project.config;
  const service = searchServiceOf(tool);
  const limits = { maxResults: tool.max_results, maxTokens: tool.max_result_tokens };
  return service ? liveSearch(service, tool) : await localSearch(project.path(tool.corpus), limits);
}

/** The project's tools, ready to run. */
export async function openTools(project: Project): Promise<Tool[]> {
  const { ready, searches } = await toolSetOf(project);
  return searches ? [await openSearch(project), ...ready] : ready;
}
