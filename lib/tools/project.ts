import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { Dataset } from "../traces/dataset.ts";
import { maskNames } from "../traces/mask.ts";
import { withholdTools } from "../traces/withhold.ts";
import { readTraces } from "../traces/read.ts";
import { joinSplits, splitTraces } from "../traces/split.ts";
import type { ToolSpec, Trace } from "../traces/trace.ts";
import { calculator } from "./calculator.ts";
import { calendar } from "./calendar.ts";
import { readOwnTools } from "./own_tools.ts";
import type { Tool } from "./tool.ts";
import { liveSearch, localSearch, SEARCH_TOOL, searchServiceOf, searchTool } from "./web_search.ts";

export const SEARCH_SPEC: ToolSpec = searchTool(() => []).spec;

/** What the model is told about the built-in tools. Training on it needs no corpus. */
export function builtInSpecs(): ToolSpec[] {
  return [SEARCH_SPEC, calculator.spec, calendar().spec];
}

export interface ToolSet {
  /** What the model is offered, in order. */
  specs: ToolSpec[];
  /** All but the built-in search, which needs a corpus or a key to open. */
  ready: Tool[];
  searches: boolean;
  /** A digest of the user's module. */
  version?: string;
}

/** The tools that `tool.built_in` and `tool.module` name. */
export async function toolSetOf(project: Project): Promise<ToolSet> {
  const { module, built_in } = project.config.tool;
  const own = module === null ? undefined : await readOwnTools(project.path(module));
  const isOffered = (name: string) => built_in?.some((listed) => listed === name) ?? !own;
  const twin = own?.tools.find(({ spec }) => isOffered(spec.function.name));
  if (twin) {
    throw new TooltutorError(
      `${module} and tool.built_in both have ${twin.spec.function.name}. Take it out of one.`,
    );
  }
  const builtIn = [calculator, calendar({ today: project.config.project.today })];
  const ready = [
    ...builtIn.filter(({ spec }) => isOffered(spec.function.name)),
    ...own?.tools ?? [],
  ];
  const searches = isOffered(SEARCH_TOOL);
  const specs = [...searches ? [SEARCH_SPEC] : [], ...ready.map((tool) => tool.spec)];
  return { specs, ready, searches, version: own?.version };
}

export function openSearch(project: Project): Promise<Tool> {
  const { tool } = project.config;
  const service = searchServiceOf(tool);
  const limits = { maxResults: tool.max_results, maxTokens: tool.max_result_tokens };
  return service ? liveSearch(service, tool) : localSearch(project.path(tool.corpus), limits);
}

/** The project's tools, ready to run. */
export async function openTools(project: Project): Promise<Tool[]> {
  const { ready, searches } = await toolSetOf(project);
  return searches ? [await openSearch(project), ...ready] : ready;
}

/** The traces of `data.traces` and of `data.more_traces`, file by file. */
async function readTraceFiles(project: Project): Promise<Trace[][]> {
  const { traces, more_traces } = project.config.data;
  const { specs } = await toolSetOf(project);
  const paths = [traces, ...more_traces ?? []].map((file) => project.path(file));
  const twice = paths.find((path, index) => paths.indexOf(path) < index);
  if (twice) {
    throw new TooltutorError(`${twice} would be read twice. Take it out of data.more_traces.`);
  }
  const files: Trace[][] = [];
  const pathOfId = new Map<string, string>();
  for (const path of paths) {
    const file = await readTraces(path, specs);
    const twin = file.find(({ id }) => pathOfId.has(id));
    if (twin) {
      throw new TooltutorError(
        `${pathOfId.get(twin.id)} and ${path} both have a trace with the id "${twin.id}". Give ` +
          'each row an "id" that no other file uses; a row without one is named after its place.',
      );
    }
    for (const { id } of file) pathOfId.set(id, path);
    files.push(file);
  }
  return files;
}

/** Reads, checks and splits the project's traces. Those without `tools` get the project's. */
export async function loadData(project: Project): Promise<Dataset> {
  const { data } = project.config;
  // Each file is split alone, so that adding one moves no topic of another.
  const splits = joinSplits((await readTraceFiles(project)).map((file) => splitTraces(file, data)));
  if (splits.repeated.length) {
    await announce(
      "These held-out traces repeat a question from another split, so they are left out: " +
        splits.repeated.map((trace) => trace.id).join(", "),
    );
  }
  const withTwins = withholdTools(splits.train, data.withhold_tools, data.split_seed);
  const train = maskNames(withTwins, data.mask_names, data.split_seed);
  return new Dataset({ ...splits, train });
}
