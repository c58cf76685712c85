import { existsSync } from "node:fs";
import { once } from "../../base/once.ts";
import type { Project } from "../../config/project.ts";
import { openLocalSearch } from "../../tools/project.ts";
import type { Tool } from "../../tools/tool.ts";
import { sourcesIn } from "../../traces/view.ts";
import type { Task } from "../task.ts";

const opened = new WeakMap<Project, () => Promise<Tool>>();

/** Never the service in `tool.provider`, since a query is made from text that may be private. */
async function openCorpus(project: Project): Promise<Tool> {
  const folder = project.path(project.config.tool.corpus);
  if (!existsSync(folder)) {
    throw new Error(
      `Search reads only the project's corpus, and there is none at ${folder}. Put documents ` +
        "there, or set tool.corpus.",
    );
  }
  return await openLocalSearch(project);
}

export default {
  name: "Search",
  description: "news, a price, a score or anything else that changes",
  examples: [
    "The latest census puts the population of Lagos at [Search(Lagos population)] 17 million.",
    "A litre of diesel currently costs [Search(diesel price)] 1.62 euros.",
    "Last night's cup final was won by [Search(cup final winner)] the visitors.",
    "The ferry to Mull is reported to be [Search(Mull ferry status)] cancelled.",
  ],
  untimed: true,
  async run(query, { project }) {
    if (!project) throw new Error("searching needs a project's corpus; make one with `tt init`");
    if (!opened.has(project)) opened.set(project, once(() => openCorpus(project)));
    const search = await opened.get(project)!();
    const [best] = sourcesIn(await search.run({ query }))!;
    if (!best) throw new Error("nothing was found");
    return `${best.snippet} (${best.url})`;
  },
} satisfies Task as Task;
