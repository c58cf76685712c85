import { digest, sha256 } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import type { Cache } from "../requests/cache.ts";
import type { RequestClient } from "../requests/client.ts";
import type { Recorder } from "../requests/recorder.ts";
import { pacer, ServiceError } from "../requests/retry.ts";
import { callFault } from "../traces/check.ts";
import type { Source } from "../traces/view.ts";
import { listCorpus } from "./corpus.ts";
import { fitResults, type FittedResults } from "./fit.ts";
import { openIndex } from "./kept_index.ts";
import type { ToolSet } from "./project.ts";
import { INDEX_VERSION, SearchIndex } from "./search_index.ts";
import type { SearchService } from "./search_service.ts";
import { runCall, type Tool } from "./tool.ts";
import type { Toolbox } from "./toolbox.ts";
import { SEARCH_TOOL, searchServiceOf } from "./web_search.ts";
import { WordIndex } from "./word_index.ts";
import { keywordsOf } from "./words.ts";

/** The share of their keywords that two queries must have in common to count as one. */
const REWORDING_OVERLAP = 0.6;
const REWORDING_CANDIDATES = 20;

export interface Searcher {
  /** A digest of the local corpus. */
  version?: string;
  dollarsPerSearch: number;
  requestsPerMinute: number | null;
  search(query: string): Promise<{ query: string; found: FittedResults }>;
  /** Only a local corpus can be looked at for nothing. */
  covers?: Tool["covers"];
}

type Backend = Omit<Searcher, "search"> & { sources(query: string): Promise<Source[]> };

const named = (query: string) => `search for ${JSON.stringify(query)}`;

async function localBackend(
  project: Project,
  recorder: Recorder,
  open: boolean,
): Promise<Backend> {
  const { corpus, max_results } = project.config.tool;
  const folder = project.path(corpus);
  const index = open ? await openIndex(folder, listCorpus(folder)) : new SearchIndex([]);
  const version = open ? digest([INDEX_VERSION, index.passages.map(digest)]) : undefined;
  const search = (query: string) =>
    index.search(query, max_results).catch((error) => {
      // A bad query fails its own row, but without the embedding model every row would.
      throw new ServiceError(
        messageOf(error),
        error instanceof TooltutorError ? "account" : "request",
      );
    });
  return {
    version,
    dollarsPerSearch: 0,
    requestsPerMinute: null,
    covers: (question) => index.covers(question),
    sources(query) {
      const key = sha256(JSON.stringify(["local search", query, max_results]));
      return recorder.through(
        { kind: "tool", key, version },
        named(query),
        () => search(query),
      );
    },
  };
}

async function webBackend(
  project: Project,
  service: SearchService,
  client: RequestClient,
  recorder: Recorder,
  open: boolean,
): Promise<Backend> {
  const { params, dollarsPerSearch } = service;
  const connection = await Promise.try(service.connect).catch((error) =>
    open ? Promise.reject(error) : undefined
  );
  const requestsPerMinute = project.config.tool.requests_per_minute ??
    connection?.requestsPerMinute ?? null;
  const waitForRateLimit = pacer(requestsPerMinute, client.signal);
  return {
    dollarsPerSearch,
    requestsPerMinute,
    sources: async (query) =>
      service.sourcesOf(
        await client.fetch({ kind: "search", query, params }, named(query), {
          kind: "searches",
          maxCost: dollarsPerSearch,
          waitForRateLimit,
          send: () => connection!.send(query, client.signal),
          bill: () => ({ dollars: dollarsPerSearch }),
        }, recorder),
      ),
  };
}

/** Maps a query to the most similar recorded one, or to itself if none is close. */
export function nearestRecordedQuery(recorded: string[]): (query: string) => string {
  const exact = new Set(recorded);
  const index = WordIndex.of(recorded.map((snippet) => ({ title: "", url: "", snippet })));
  const overlap = (a: Set<string>, b: Set<string>) => {
    // One word in place of another, such as Spain for France, asks about something else.
    const isSwapped = !a.isSubsetOf(b) && !b.isSubsetOf(a);
    const differsInNumber = a.symmetricDifference(b).values().some((word) => /\d/.test(word));
    return isSwapped || differsInNumber ? 0 : a.intersection(b).size / a.union(b).size;
  };
  return (query) => {
    if (exact.has(query)) return query;
    const words = new Set(keywordsOf(query));
    const [best] = [...index.best([...words].slice(0, 32), REWORDING_CANDIDATES).keys()]
      .map((at) => recorded[at])
      .map((snippet) => ({ snippet, share: overlap(words, new Set(keywordsOf(snippet))) }))
      .sort((a, b) => b.share - a.share);
    return best?.share >= REWORDING_OVERLAP ? best.snippet : query;
  };
}

export interface SearcherOptions {
  /** False where only a cache will be read, so that no key or corpus is needed. */
  open: boolean;
  /** Swaps each query for the nearest in this cache, as a live teacher seldom repeats its words. */
  recordedQueries?: Cache;
  /** Where searches are cached, if not with the run's other replies. */
  recorder?: Recorder;
}

/** The project's search, through the run's cache. */
export async function openSearcher(
  project: Project,
  client: RequestClient,
  { open, recordedQueries, recorder = client.recorder }: SearcherOptions,
): Promise<Searcher> {
  const { tool } = project.config;
  const service = searchServiceOf(tool);
  const { sources, ...facts } = service
    ? await webBackend(project, service, client, recorder, open)
    : await localBackend(project, recorder, open);
  const recorded = service && recordedQueries &&
    nearestRecordedQuery(recordedQueries.queries(service.params));
  return {
    ...facts,
    async search(written) {
      const query = recorded?.(written) ?? written;
      return { query, found: fitResults(await sources(query), tool.max_result_tokens) };
    },
  };
}

/**
 * The project's tools for a run over many rows. Unlike in chat, a search service's failure is
 * thrown, since it is no fault of the model's and the row can be tried again.
 */
export function cachedToolbox(project: Project, tools: ToolSet, searcher?: Searcher): Toolbox {
  return {
    specs: tools.specs,
    canRun: () => true,
    async run(call, { signal }) {
      const { name, arguments: { query } } = call.function;
      const fault = callFault(call, tools.specs);
      if (fault) return `Error: ${fault}`;
      if (name === SEARCH_TOOL && searcher) {
        return JSON.stringify((await searcher.search(String(query))).found);
      }
      return await runCall(call, tools.ready, project.config.tool.timeout_seconds, signal);
    },
  };
}
