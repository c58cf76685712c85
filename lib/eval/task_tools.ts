/** The tools of an evaluation: the project's where it has them, and else a trace's own results. */
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { offersTool } from "../data/decisions.ts";
import { announce } from "../display/output.ts";
import { Cache } from "../requests/cache.ts";
import type { RequestClient } from "../requests/client.ts";
import { Recording } from "../requests/recorder.ts";
import { ServiceError } from "../requests/retry.ts";
import { cachedToolbox, openSearcher, type Searcher } from "../tools/cached_search.ts";
import { type ToolSet, unattendedToolSet } from "../tools/project.ts";
import { isErrorResult } from "../tools/tool.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { callFault } from "../traces/check.ts";
import type { Step } from "../traces/steps.ts";
import type { ToolCall, ToolSpec } from "../traces/trace.ts";
import { statesAnswer } from "./answers.ts";
import { argumentMistakes, propertiesOf } from "./arguments.ts";
import type { Benchmark, BenchmarkRow } from "./benchmarks/benchmark.ts";
import { holdsReference, isSearch, type SameResult } from "./calls.ts";
import { expectsNothingFound } from "./grade.ts";

/** How many other right calls of a tool are tried, to see if its result depends on its arguments. */
const CALLS_COMPARED = 20;

export interface RowTools extends Toolbox {
  sameResult: SameResult;
  /** The names of the row's tools that have no function here. */
  notRun: string[];
}

/** A row may come from elsewhere, with another tool under the name of one of the project's. */
function isSameTool(listed: ToolSpec, own: ToolSpec): boolean {
  const [a, b] = [listed, own].map((spec) => new Set(Object.keys(propertiesOf(spec))));
  return listed.function.name === own.function.name && (a.isSubsetOf(b) || b.isSubsetOf(a));
}

/** The same values, under one another's names. */
function isSwapped(...calls: [ToolCall, ToolCall]): boolean {
  const [a, b] = calls.map((call) =>
    Object.values(call.function.arguments).map(digest).sort().join()
  );
  return a === b;
}

export class TaskTools implements Disposable {
  /** Changes whenever a result could. */
  readonly identity: string;
  readonly #rightResults = new Map<Step, Promise<string>>();

  private constructor(
    readonly project: Project,
    readonly client: RequestClient,
    readonly rows: BenchmarkRow[],
    readonly tools: ToolSet,
    readonly searcher?: Searcher,
    readonly cache?: Cache,
  ) {
    // These bear on a result only through `version` and `held`.
    const { list: _, mcp: _m, mcp_keys: _k, only: _o, safe_to_run: _s, ...tool } =
      project.config.tool;
    const facts = [tool, project.config.project.today, tools.version, searcher?.version];
    this.identity = digest([...facts, Boolean(searcher), ...tools.held ?? []]);
  }

  /** With `shared`, searches go through the project's cache, and otherwise through the run's own. */
  static async open(
    project: Project,
    client: RequestClient,
    { kind, rows }: Benchmark,
    shared: boolean,
  ): Promise<TaskTools> {
    const none = { specs: [], ready: [], readyOn: () => [], searches: false };
    const tools = kind === "answers" ? await unattendedToolSet(project) : none;
    const searching = rows.filter((row) => offersTool(row, SEARCH_TOOL));
    if (!tools.searches || !searching.length) return new TaskTools(project, client, rows, tools);
    const cache = shared ? new Cache(project.path(project.config.tool.cache_path)) : undefined;
    try {
      const recorder = cache && new Recording(cache);
      const searcher = await openSearcher(project, client, { open: true, recorder });
      return new TaskTools(project, client, rows, tools, searcher, cache);
    } catch (error) {
      cache?.[Symbol.dispose]();
      const needsSearch = searching.some((row) => row.gold && !row.steps);
      if (!(error instanceof TooltutorError)) throw error;
      if (needsSearch) throw new TooltutorError(`${error.message}\nOr add --decisions-only.`);
      await announce(
        `No search is run. A row ends at its search, unless its trace has the results. ${error.message}`,
      );
      return new TaskTools(project, client, rows, tools);
    }
  }

  async #run(row: BenchmarkRow, call: ToolCall): Promise<string> {
    const tools = row.today ? { ...this.tools, ready: this.tools.readyOn(row.today) } : this.tools;
    const toolbox = cachedToolbox(this.project, tools, this.searcher);
    try {
      return await toolbox.run(call, { position: 0, signal: this.client.signal });
    } catch (error) {
      // A query that the service turns down is the model's own doing.
      if (!(error instanceof ServiceError) || error.scope !== "request") throw error;
      return `Error: ${error.message}`;
    }
  }

  #rightResult(row: BenchmarkRow, step: Step): Promise<string> {
    if (step.result !== undefined) return Promise.resolve(step.result);
    if (!this.#rightResults.has(step)) this.#rightResults.set(step, this.#run(row, step.call));
    return this.#rightResults.get(step)!;
  }

  /**
   * Whether an equal result shows that `made` asked the same as `wanted`. It does not from a tool
   * that says "ok" to everything, or that repeats some arguments and ignores those that differ.
   */
  async #showsArguments(
    row: BenchmarkRow,
    made: ToolCall,
    wanted: Step,
    result: string,
  ): Promise<boolean> {
    const right = wanted.call.function.arguments;
    const isRepeated = (name: string) => name in right && statesAnswer(result, String(right[name]));
    const differing = argumentMistakes(made, wanted.call, row).map(({ argument }) => argument);
    const isBareNumber = /^-?[\d.]+$/.test(result);
    if (!isBareNumber && Object.keys(right).some(isRepeated)) return differing.every(isRepeated);
    const others = this.rows.values()
      .flatMap((row) => (row.steps ?? []).map((step) => ({ row, step })))
      .filter(({ step: { call } }) =>
        call.function.name === wanted.call.function.name &&
        argumentMistakes(call, wanted.call, row).length > 0
      ).take(CALLS_COMPARED).toArray();
    for (const other of others) {
      if (await this.#rightResult(other.row, other.step) === result) return false;
    }
    return others.length > 0 || isBareNumber || /\d/.test(result) && isSwapped(made, wanted.call);
  }

  /** False where the trace's own query no longer finds its answer, as no model's could. */
  async #canFind(row: BenchmarkRow): Promise<boolean> {
    const search = row.steps?.findLast(isSearch);
    if (!search || !row.reference || expectsNothingFound(row)) return true;
    return holdsReference([{ ...search, result: await this.#run(row, search.call) }], row);
  }

  async forRow(row: BenchmarkRow): Promise<RowTools> {
    const searches = this.searcher !== undefined && await this.#canFind(row);
    const described = this.tools.ready.filter((tool) => tool.hasNoFunction).map(({ spec }) => spec);
    const runnable = this.tools.specs.filter((spec) => !described.includes(spec));
    const live = row.tools.filter((listed) => runnable.some((own) => isSameTool(listed, own)))
      .map((spec) => spec.function.name).filter((name) => searches || name !== SEARCH_TOOL);
    const isLive = (name: string) => live.includes(name);
    const covers = isLive(SEARCH_TOOL) ? this.searcher!.covers : undefined;
    const recorded = (call: ToolCall) =>
      row.steps?.findLast((step) =>
        step.call.function.name === call.function.name &&
        !argumentMistakes(call, step.call, row).length
      )?.result;
    return {
      specs: row.tools,
      notRun: row.tools.map((spec) => spec.function.name).filter((name) => !isLive(name)),
      documents: covers && { tool: SEARCH_TOOL, covers },
      canRun(call) {
        const { name } = call.function;
        const isInvented = !offersTool(row, name);
        return isLive(name) || isInvented && live.length > 0 || recorded(call) !== undefined;
      },
      run: async (call) => {
        const fault = callFault(call, row.tools);
        if (fault) return `Error: ${fault}`;
        return isLive(call.function.name) ? await this.#run(row, call) : recorded(call)!;
      },
      sameResult: async ({ call, result }, wanted) =>
        isLive(call.function.name) && result !== undefined && !isErrorResult(result) &&
        result === await this.#rightResult(row, wanted) &&
        await this.#showsArguments(row, call, wanted, result),
    };
  }

  [Symbol.dispose](): void {
    this.cache?.[Symbol.dispose]();
  }
}
