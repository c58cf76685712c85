/** Runs every call in the starter traces again and writes the results back: `deno task data`. */
import { jsonLines, packagePath, writeText } from "../lib/base/files.ts";
import { calculator } from "../lib/tools/calculator.ts";
import { calendar } from "../lib/tools/calendar.ts";
import { readCorpus } from "../lib/tools/corpus.ts";
import { builtInSpecs } from "../lib/tools/project.ts";
import { SearchIndex } from "../lib/tools/search_index.ts";
import { runCall } from "../lib/tools/tool.ts";
import { searchTool } from "../lib/tools/web_search.ts";
import { readTraces } from "../lib/traces/read.ts";
import { callsOf } from "../lib/traces/trace.ts";

const TRACES = packagePath("data/traces.jsonl");
const RESULTS_PER_SEARCH = 2;

/** The starter file as the tools would write it today. */
export async function withFreshResults(): Promise<string> {
  const pages = Map.groupBy(await readCorpus(packagePath("data/corpus")), ({ url }) => url);
  // Each trace searches its own topic's page, so no held-out passage reaches a training trace.
  const indexes = new Map([...pages].map(([url, passages]) => [url, new SearchIndex(passages)]));
  const traces = await readTraces(TRACES, builtInSpecs());
  for (const { messages, metadata } of traces) {
    const index = indexes.get(`invented/${metadata.topic}.md`)!;
    const tools = [
      searchTool((query) => index.search(query, RESULTS_PER_SEARCH)),
      calculator,
      calendar({ today: metadata.today as string | undefined }),
    ];
    for (const [turn, message] of messages.entries()) {
      for (const [at, call] of callsOf(message).entries()) {
        messages[turn + 1 + at].content = await runCall(call, tools);
      }
    }
  }
  return jsonLines(traces.map(({ id, messages, metadata }) => ({ id, messages, metadata })));
}

if (import.meta.main) await writeText(TRACES, await withFreshResults());
