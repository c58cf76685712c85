/** The turns of a generated trace. Every result comes from running the call. */
import { parseConfig } from "../../lib/config/parse.ts";
import { calling, saying } from "../../lib/data/made/maker.ts";
import { passagesOf } from "../../lib/tools/passages.ts";
import { SearchIndex } from "../../lib/tools/search_index.ts";
import { runCall, type Tool } from "../../lib/tools/tool.ts";
import { SEARCH_TOOL, searchTool } from "../../lib/tools/web_search.ts";
import { callsOf, type Message, type Trace } from "../../lib/traces/trace.ts";

/** A row of the starter file. With no `tools`, it is offered the project's. */
export type Row = Omit<Trace, "tools"> & Partial<Pick<Trace, "tools">>;

export const NOT_FOUND = "I couldn't find that.";

export const user = (content: string): Message => ({ role: "user", content });
export const reply = saying;
export const queryFor = (question: string): string => question.replace(/\?$/, "");
/** A search that is not run, for a trace that teaches only the decision and the query. */
export const searching = (query: string): Message =>
  calling({ name: SEARCH_TOOL, arguments: { query } });

/** The search tool, as the default settings give it, over one page. */
export function searchOf(page: string, url: string): Tool {
  const { max_results, max_result_tokens } = parseConfig("").config.tool;
  const index = new SearchIndex(passagesOf(page, url));
  return searchTool((query) => index.search(query, max_results), max_result_tokens);
}

export async function called(tool: Tool, args: Record<string, unknown>): Promise<Message[]> {
  const { name } = tool.spec.function;
  const turn = calling({ name, arguments: args });
  return [turn, { role: "tool", content: await runCall(callsOf(turn)[0], [tool]), name }];
}

/** A call that fails. Its weight is 0, so the model learns only to mend it. */
export async function failed(tool: Tool, args: Record<string, unknown>): Promise<Message[]> {
  const [call, result] = await called(tool, args);
  return result.content.startsWith("Error:") ? [{ ...call, weight: 0 } as Message, result] : [];
}
