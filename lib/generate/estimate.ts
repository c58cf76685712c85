/** What a run would cost, worked out with no request and no key. */
import { existsSync } from "node:fs";
import pMap from "p-map";
import { UnusableReply } from "../agents/stages.ts";
import type { Project } from "../config/project.ts";
import { count, dollars, duration } from "../display/format.ts";
import { table } from "../display/table.ts";
import { prose, stack, type View, Viewable } from "../display/view.ts";
import { costOf } from "../models/cached.ts";
import { Cache } from "../requests/cache.ts";
import { RequestClient } from "../requests/client.ts";
import type { Spending } from "../requests/meter.ts";
import { CacheMiss, Recording, Replaying } from "../requests/recorder.ts";
import { ServiceError } from "../requests/retry.ts";
import { estimateTokens } from "../tools/fit.ts";
import type { Question } from "../traces/questions.ts";
import { openFilters } from "./filters.ts";
import { type GenerateOptions, modeOf } from "./generate.ts";
import { readInput } from "./input.ts";
import { inputsOf, Output } from "./output.ts";
import { withRecordedTeacher } from "./recorded_teacher.ts";
import { chooseRows, redoStaleRows } from "./rows.ts";
import { TraceMaker } from "./trace_maker.ts";

/** Assumed lengths of a stage's JSON or a call, and of an answer. */
const REPLY_TOKENS = { short: 30, answer: 120 };

export interface EstimateSummary {
  teacher: string;
  priced: boolean;
  /** Counts of questions: still to be paid for, fully cached, and removed by filters. */
  rows: number;
  cached: number;
  filtered: number;
  /** If no question needs a tool, if each needs one call, and if each takes every round. */
  least: Spending;
  oneCall: Spending;
  most: Spending;
  /** The least time that the rate limits allow for `oneCall`. */
  seconds: number;
}

export class Estimate extends Viewable {
  constructor(readonly summary: EstimateSummary) {
    super();
  }

  view(): View {
    const { teacher, priced, rows, cached, filtered, least, oneCall, most, seconds } = this.summary;
    const cases = { "no tool is needed": least, "one call each": oneCall, "every round": most };
    return stack([
      prose([
        `${count(rows)} questions for ${teacher}. ${count(cached)} more are in the cache, and ` +
        `filters remove ${count(filtered)}. Nothing was sent.`,
        ...priced
          ? []
          : ["The cost leaves out the teacher: set teacher.input_price and output_price."],
        ...seconds
          ? [`With one call each, the rate limits make it ${duration(seconds)} at least.`]
          : [],
      ]),
      table(
        Object.entries(cases).map(([name, spent]) => ({
          if: name,
          "teacher calls": spent.modelCalls,
          searches: spent.searches,
          "tokens in": spent.inputTokens,
          "tokens out": spent.outputTokens,
          cost: dollars(spent.dollars),
        })),
      ),
    ]);
  }
}

/** The prompt of each teacher call for one question, in tokens, less the question itself. */
function promptSizes(
  { prompts, tools, usesToolLoop, maxRounds, project }: TraceMaker,
  rounds: number,
) {
  const size = (name: keyof typeof prompts, results = 0) =>
    estimateTokens(prompts[name]) + results * project.config.tool.max_result_tokens;
  const each = (times: number) => Array.from({ length: times }, (_, round) => round);
  const listed = estimateTokens(JSON.stringify(tools.specs));
  if (usesToolLoop) return each(rounds + 1).map((round) => size("tool_user", round) + listed);
  const mayTryOtherTools = rounds === maxRounds && tools.ready.length > 0;
  return [
    size("router"),
    ...mayTryOtherTools ? [size("tool_user") + listed] : [],
    ...each(rounds).map(() => size("query_writer")),
    ...each(Math.min(rounds, maxRounds - 1)).map((round) => size("critique", round + 1)),
    size("answerer", rounds),
  ];
}

function spendingOn(rows: Question[], traceMaker: TraceMaker, rounds: number): Spending {
  const sizes = promptSizes(traceMaker, rounds);
  const asked = rows.reduce((total, row) => total + estimateTokens(row.question), 0);
  const usage = {
    inputTokens: rows.length * sizes.reduce((a, b) => a + b) + sizes.length * asked,
    outputTokens: rows.length * ((sizes.length - 1) * REPLY_TOKENS.short + REPLY_TOKENS.answer),
  };
  const searches = traceMaker.searcher ? rows.length * rounds : 0;
  const dollars = costOf(usage, traceMaker.teacher.settings.price) +
    searches * (traceMaker.searcher?.dollarsPerSearch ?? 0);
  return { modelCalls: rows.length * sizes.length, searches, ...usage, dollars };
}

function isCached(traceMaker: TraceMaker, row: Question): Promise<boolean> {
  return traceMaker.trace(row).then(() => true, (error) => {
    if (error instanceof CacheMiss || error instanceof ServiceError) return false;
    if (error instanceof UnusableReply) return true;
    throw error;
  });
}

/** What `generate` would ask and pay for, given the same options. */
export async function estimateGeneration(
  project: Project,
  options: GenerateOptions,
): Promise<Estimate> {
  const { tool, teacher } = project.config;
  const path = project.path(tool.cache_path);
  using cache = options.cache !== false && existsSync(path)
    ? new Cache(path, { readOnly: true })
    : new Cache(":memory:");
  const { signal } = new AbortController();
  const recorder = new Replaying(cache);
  recorder.anyVersion = false;
  const client = new RequestClient(recorder, { max_cost: null, retries: 0 }, signal);
  const [questions, output] = [await readInput(options.input), new Output(options.output)];
  const [mode, { limit }] = [modeOf(options), options];
  await output.check(mode, [options.input, ...inputsOf(project)]);
  const taught = await withRecordedTeacher(project, {
    cache,
    rows: questions,
    output,
    mode,
    limit,
  });
  // A local search is free, so it is run, in case the corpus has changed.
  using searches = new Cache(":memory:");
  const search = tool.provider === "local"
    ? { open: true, recorder: new Recording(searches) }
    : { open: false };
  await using traceMaker = await TraceMaker.open(taught, client, search);
  await output.read(traceMaker.settings(), questions, mode);
  const filters = await openFilters(project);
  redoStaleRows(output, questions, filters);
  const { asked, removed } = chooseRows({
    rows: questions,
    prefilter: (row) => filters.onQuestion(row.id, row.question),
    output,
    mode,
    limit,
  });
  const cached = await pMap(asked, (row) => isCached(traceMaker, row), { concurrency: 1 });
  const rows = asked.filter((_, at) => !cached[at]);
  const [least, oneCall, most] = [0, 1, traceMaker.maxRounds].map((n) =>
    spendingOn(rows, traceMaker, n)
  );
  const minutes = Math.max(
    oneCall.modelCalls / (teacher.requests_per_minute ?? Infinity),
    oneCall.searches / (traceMaker.searcher?.requestsPerMinute ?? Infinity),
  );
  return new Estimate({
    teacher: traceMaker.teacher.settings.name,
    priced: Boolean(traceMaker.teacher.settings.price),
    rows: rows.length,
    cached: asked.length - rows.length,
    filtered: removed.length,
    least,
    oneCall,
    most,
    seconds: 60 * minutes,
  });
}
