import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { Dataset } from "../traces/dataset.ts";
import { readTraces } from "../traces/read.ts";
import { splitTraces } from "../traces/split.ts";
import type { ToolSpec } from "../traces/trace.ts";
import { calculator } from "./calculator.ts";
import { calendar } from "./calendar.ts";
import type { Tool } from "./tool.ts";
import { localSearch, searchTool } from "./web_search.ts";

/** What the model is told about the built-in tools. Training on it needs no corpus. */
export function builtInSpecs(): ToolSpec[] {
  return [searchTool(() => []), calculator, calendar()].map((tool) => tool.spec);
}

/** The project's tools, ready to run. */
export async function openTools(project: Project): Promise<Tool[]> {
  const { provider, corpus, max_results } = project.config.tool;
  if (provider !== "local") {
    throw new TooltutorError(
      `This version can't search with ${provider}. Set tool.provider to local, and tool.corpus ` +
        "to a folder of documents.",
    );
  }
  const search = await localSearch(project.path(corpus), { maxResults: max_results });
  return [search, calculator, calendar({ today: project.config.project.today })];
}

/** Reads, checks and splits the project's traces. Those without `tools` get the built-in ones. */
export async function loadData(project: Project): Promise<Dataset> {
  const { data } = project.config;
  const splits = splitTraces(await readTraces(project.path(data.traces), builtInSpecs()), data);
  if (splits.repeated.length) {
    await announce(
      "These held-out traces repeat a question from another split, so they are left out: " +
        splits.repeated.map((trace) => trace.id).join(", "),
    );
  }
  return new Dataset(splits);
}
