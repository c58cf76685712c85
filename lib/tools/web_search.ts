import { z } from "zod";
import type { Config } from "../config/schema.ts";
import { pacer, withRetries } from "../requests/retry.ts";
import type { Source } from "../traces/view.ts";
import { fitResults } from "./fit.ts";
import { LiveIndex } from "./live_index.ts";
import type { SearchService } from "./search_service.ts";
import { tavily } from "./tavily.ts";
import { defineTool, type Tool } from "./tool.ts";
import { wikipedia } from "./wikipedia.ts";

export const SEARCH_TOOL = "web_search";
/** Few, since someone is waiting in a chat. */
const LIVE_RETRIES = 2;

/** The search tool over any back end. The model sees the same tool whichever it is. */
export function searchTool(
  search: (query: string) => Source[] | Promise<Source[]>,
  maxTokens = Infinity,
): Tool {
  return defineTool({
    name: SEARCH_TOOL,
    description: "Search for facts that change or are obscure.",
    parameters: z.object({ query: z.string() }),
    run: async ({ query }) => fitResults(await search(query), maxTokens),
  });
}

/** `web_search` over the documents in a folder, as they are at each call. */
export async function localSearch(
  folder: string,
  { maxResults = 2, maxTokens = Infinity } = {},
): Promise<Tool> {
  const index = new LiveIndex(folder);
  await index.refresh();
  const tool = searchTool((query) => index.search(query, maxResults), maxTokens);
  // It has no time limit, since a first search may have to download a model and embed the corpus.
  return { ...tool, runWithin: (args) => tool.run(args), covers: (text) => index.covers(text) };
}

/** The service that the settings name, or none for the local index. */
export function searchServiceOf(settings: Config["tool"]): SearchService | undefined {
  return settings.provider === "local"
    ? undefined
    : { tavily, wikipedia }[settings.provider](settings);
}

/** `web_search` over a service. It has no cache, since a chat wants today's results. */
export function liveSearch(service: SearchService, settings: Config["tool"]): Tool {
  const { send, requestsPerMinute } = service.connect();
  const waitForRateLimit = pacer(settings.requests_per_minute ?? requestsPerMinute);
  return searchTool(async (query) => {
    const paced = async () => (await waitForRateLimit(), await send(query));
    return service.sourcesOf(await withRetries(paced, LIVE_RETRIES));
  }, settings.max_result_tokens);
}
