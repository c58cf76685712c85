import { digest } from "../base/digest.ts";
import type { Project } from "../config/project.ts";
import { Cache } from "../requests/cache.ts";
import { RequestClient } from "../requests/client.ts";
import { Recording } from "../requests/recorder.ts";
import { openSearcher, type Searcher } from "../tools/cached_search.ts";
import { toolSetOf } from "../tools/project.ts";
import { runCall, TOOL_SECONDS } from "../tools/tool.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { callFault } from "../traces/check.ts";
import type { ToolCall } from "../traces/trace.ts";

/** The project's tools, for an evaluation. Unlike in chat, a search service's fault is thrown. */
export interface Toolbox extends Disposable {
  /** Changes whenever a result could. */
  identity: string;
  searcher?: Searcher;
  run(call: ToolCall): Promise<string>;
}

/** With `shared`, searches go through the project's cache, and otherwise through the run's own. */
export async function openToolbox(
  project: Project,
  own: RequestClient,
  shared: boolean,
): Promise<Toolbox> {
  const { tool, project: { today } } = project.config;
  const { specs, ready, searches, version } = await toolSetOf(project);
  using opened = new DisposableStack();
  const cache = shared && searches && opened.use(new Cache(project.path(tool.cache_path)));
  const client = cache
    ? new RequestClient(new Recording(cache), own.meter, own.retries, own.signal)
    : own;
  const searcher = searches ? await openSearcher(project, client, { open: true }) : undefined;
  const kept = opened.move();
  return {
    identity: digest([tool, today, version, searcher?.version]),
    searcher,
    async run(call) {
      const { name, arguments: { query } } = call.function;
      const fault = callFault(call, specs);
      if (fault) return `Error: ${fault}`;
      if (name !== SEARCH_TOOL || !searcher) return await runCall(call, ready, TOOL_SECONDS);
      return JSON.stringify((await searcher.search(String(query))).found);
    },
    [Symbol.dispose]: () => kept.dispose(),
  };
}
