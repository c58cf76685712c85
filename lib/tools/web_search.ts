import { z } from "zod";
import type { Source } from "../traces/view.ts";
import { readCorpus } from "./corpus.ts";
import { SearchIndex } from "./search_index.ts";
import { defineTool, type Tool } from "./tool.ts";

export const SEARCH_TOOL = "web_search";

/** The search tool over any back end. The model sees the same tool whichever it is. */
export function searchTool(search: (query: string) => Source[]): Tool {
  return defineTool({
    name: SEARCH_TOOL,
    description: "Search for facts that change or are obscure.",
    parameters: z.object({ query: z.string() }),
    run: ({ query }) => ({ results: search(query) }),
  });
}

/** `web_search` over the Markdown and text files in a folder. */
export async function localSearch(folder: string, { maxResults = 2 } = {}): Promise<Tool> {
  const index = new SearchIndex(await readCorpus(folder));
  return searchTool((query) => index.search(query, maxResults));
}
