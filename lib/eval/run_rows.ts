/** Takes one model through a benchmark's rows. */
import pMap from "p-map";
import type { Prompts } from "../agents/prompts.ts";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { Progress } from "../display/progress.ts";
import { costOf, type Role } from "../models/cached.ts";
import { LocalModel } from "../models/local/local.ts";
import type { Ask, Reply } from "../models/model.ts";
import { OutageWatch } from "../requests/outage.ts";
import { ServiceError } from "../requests/retry.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { ANSWER, type Trace } from "../traces/trace.ts";
import { attemptInStages, attemptNatively } from "./attempt.ts";
import type { Benchmark, BenchmarkRow } from "./benchmarks/benchmark.ts";
import { rankChoices } from "./benchmarks/when2call.ts";
import { firstReplies, type FirstReply, MALFORMED, outcomeOf, resultOf } from "./decide.ts";
import { grade } from "./grade.ts";
import type { Journal } from "./journal.ts";
import { answerScores, callScores, countSearches } from "./row_scores.ts";
import { isRight } from "./score.ts";
import type { Branch, ScoredRow, Usage } from "./scored_row.ts";
import { afterExamples } from "./shots.ts";
import type { Subject } from "./subject.ts";
import type { Toolbox } from "./toolbox.ts";

export interface RunSettings {
  project: Project;
  benchmark: Benchmark;
  journal: Journal;
  prompts: Prompts;
  examples: Trace[];
  /** Present where the tools are run and the answers graded. */
  toolbox?: Toolbox;
  judge?: Role;
  decisionsOnly: boolean;
  /** Answer each row both with and without a call. */
  answerCurve: boolean;
  halt: AbortController;
  signal: AbortSignal;
}

/** A role's `ask`, and the running total of what went through it. */
function metered(role: Role): { ask: Ask; add(reply: Reply): Reply; usage: Usage } {
  const { price } = role.settings;
  const usage: Usage = { tokens_in: 0, tokens_out: 0, dollars: price ? 0 : null };
  const add = (reply: Reply) => {
    usage.tokens_in += reply.usage.inputTokens;
    usage.tokens_out += reply.usage.outputTokens;
    if (usage.dollars !== null) usage.dollars += costOf(reply.usage, price);
    return reply;
  };
  return { ask: (request) => role.ask(request).then(add), add, usage };
}

class Run {
  readonly #judgeOutage = new OutageWatch();
  readonly #promptsDigest: string;

  constructor(readonly subject: Subject, readonly settings: RunSettings) {
    this.#promptsDigest = digest(settings.prompts);
  }

  #natively(ask: Ask, row: BenchmarkRow, first: Reply) {
    const { toolbox, project: { config } } = this.settings;
    const { threshold, maxNewTokens } = this.subject;
    const maxRounds = config.chat.max_tool_rounds;
    return attemptNatively(
      { ask, toolbox: toolbox!, threshold, maxRounds, maxNewTokens },
      row,
      first,
    );
  }

  async #graded(row: BenchmarkRow, answer: string): Promise<Partial<ScoredRow>> {
    const { judge, prompts, toolbox } = this.settings;
    if (!toolbox) return {};
    const meter = judge && metered(judge);
    const ask: Ask = (request) => this.#judgeOutage.over(meter!.ask(request));
    const given = await grade(row, answer, meter && { ask, prompts });
    if (!given) return {};
    const right = given.judgment === "judge_failed" ? undefined : given.judgment === "correct";
    return { ...given, right, judge_usage: meter?.usage };
  }

  async #branches(row: BenchmarkRow, first: FirstReply): Promise<ScoredRow["branches"]> {
    const { role, local } = this.subject;
    if (first.reply.callProbability === undefined || !first.opened) return undefined;
    if (!this.settings.answerCurve) {
      const { decision } = outcomeOf(first.opened, row.tools, local!.tokenizer.format);
      const branch = (decision: string): Branch => ({
        right: row.expected ? isRight({ ...row, decision }) : undefined,
        searches: Number(decision === SEARCH_TOOL),
      });
      return { call: branch(decision), answer: branch(ANSWER) };
    }
    const branch = async (threshold: number): Promise<Branch> => {
      const opening = await role.ask({ messages: row.context, tools: row.tools, threshold });
      const attempt = await this.#natively(role.ask, row, opening);
      const { right } = await this.#graded(row, attempt.answer);
      return { right, searches: answerScores(row, attempt).searches! };
    };
    return { call: await branch(-1), answer: await branch(1) };
  }

  async #native(row: BenchmarkRow, batched?: FirstReply): Promise<Partial<ScoredRow>> {
    const { toolbox, benchmark, decisionsOnly } = this.settings;
    const { ask, add, usage } = metered(this.subject.role);
    const began = performance.now() - (batched?.milliseconds ?? 0);
    const reply = batched
      ? add(batched.reply)
      : await ask({ messages: row.context, tools: row.tools });
    const attempt = toolbox && await this.#natively(ask, row, reply);
    const latency_ms = Math.round(performance.now() - began);
    const first = batched ?? { reply, greedy: reply };
    const result = resultOf(row, first, this.subject.local?.tokenizer.format);
    const canSearch = benchmark.kind !== "calls" &&
      row.tools.some((tool) => tool.function.name === SEARCH_TOOL);
    const searches = countSearches(reply.calls) || Number(result.decision === SEARCH_TOOL);
    return {
      ...result,
      ...canSearch && { searches },
      ...!decisionsOnly && callScores(row, reply, benchmark.kind === "calls"),
      ...attempt && { ...answerScores(row, attempt), ...await this.#graded(row, attempt.answer) },
      ...usage,
      latency_ms,
      branches: await this.#branches(row, first),
    };
  }

  async #staged(row: BenchmarkRow): Promise<Partial<ScoredRow>> {
    const { toolbox, prompts, project: { config } } = this.settings;
    const { ask, usage } = metered(this.subject.role);
    const maxSearches = Math.max(1, config.generation.max_search_steps);
    const began = performance.now();
    const attempt = await attemptInStages({ ask, prompts, toolbox, maxSearches }, row);
    const latency_ms = Math.round(performance.now() - began);
    const { first, searches, reason: search_reason } = attempt;
    return {
      ...first,
      greedy: first,
      ...toolbox && { ...answerScores(row, attempt), ...await this.#graded(row, attempt.answer) },
      ...{ searches, search_reason, latency_ms, ...usage },
    };
  }

  #ranked(row: BenchmarkRow): Promise<Partial<ScoredRow>> {
    const { local, identity } = this.subject;
    return this.settings.journal.once([identity, row], async () => {
      const ranked = await rankChoices(local as LocalModel, row).catch((error) => {
        throw new TooltutorError(`Row ${row.id}: ${messageOf(error)}`);
      });
      const first = { decision: ranked.chosen, reply: row.choices![ranked.chosen] };
      const ranking = {
        log_probabilities: ranked.logProbabilities,
        normalised: ranked.chosenNormalised,
        has_tools: row.tools.length > 0,
      };
      return { ...first, greedy: first, expected: row.gold, ranking };
    });
  }

  /** A row is kept whole once it is done, so that a resumed run has its true latency. */
  async score(row: BenchmarkRow, first?: FirstReply): Promise<Partial<ScoredRow>> {
    const { journal, benchmark, project: { config }, toolbox, judge, ...rest } = this.settings;
    if (benchmark.kind === "choices") return await this.#ranked(row);
    const { loop, threshold, role } = this.subject;
    const how = [loop, threshold, role.settings, judge?.settings, toolbox?.identity, first?.reply];
    const limits = [config.chat.max_tool_rounds, config.generation.max_search_steps];
    const identity = [how, limits, rest.decisionsOnly, rest.answerCurve, this.#promptsDigest, row];
    const work = () => loop === "staged" ? this.#staged(row) : this.#native(row, first);
    return await journal.once(identity, work, (done) => done.judgment !== "judge_failed");
  }
}

function checkFit({ name, loop, local }: Subject, { name: benchmark, kind }: Benchmark): void {
  if (kind === "choices" && !(local instanceof LocalModel)) {
    throw new TooltutorError(
      `${benchmark} ranks replies by log-probability, which ${name} does not give. Use a local ` +
        "model, or score an endpoint's calls with bfcl.",
    );
  }
  if (loop === "staged" && (kind === "calls" || kind === "choices")) {
    throw new TooltutorError(
      `The staged loop can only search. For ${benchmark}, use --loop native.`,
    );
  }
}

/** A user can mend a row of their own, but not a benchmark's, so one that can't be asked is counted. */
function refusalOf({ local }: Subject, { kind }: Benchmark, row: BenchmarkRow): string | undefined {
  if (kind !== "calls" && kind !== "choices") return undefined;
  try {
    local?.prompt(row.context, row.tools);
  } catch (error) {
    return messageOf(error);
  }
}

export async function runRows(subject: Subject, settings: RunSettings): Promise<ScoredRow[]> {
  const { project, benchmark, journal, examples, toolbox, decisionsOnly, halt, signal } = settings;
  checkFit(subject, benchmark);
  if (subject.loop === "staged" && toolbox && !toolbox.searcher) {
    throw new TooltutorError("The staged loop needs web_search. Add it to tool.built_in.");
  }
  const { local, name, loop, threshold, maxNewTokens, identity } = subject;
  const { concurrency: given, batch_size } = project.config.evaluation;
  const concurrency = given ?? (local ? batch_size : 1);
  const rows = benchmark.rows.map((row) =>
    loop === "native" ? { ...row, context: afterExamples(row, examples) } : row
  );
  const refusals = rows.map((row) => refusalOf(subject, benchmark, row));
  const askable = rows.filter((_, at) => !refusals[at]);
  const firsts = local && loop === "native" && benchmark.kind !== "choices"
    ? await firstReplies(journal.remembering(local, identity), askable, {
      ...{ threshold, maxNewTokens, decisionsOnly, signal },
      batchSize: concurrency,
      alsoOpened: benchmark.kind !== "calls",
    })
    : undefined;

  const firstOf = new Map(firsts?.map((first, at) => [askable[at], first]));
  const run = new Run(subject, settings);
  const hasMoreToDo = !firsts || toolbox;
  await using bar = hasMoreToDo ? new Progress(`Scoring ${name}`, rows.length) : undefined;
  const outage = new OutageWatch();
  let done = 0;
  const unanswered = { decision: MALFORMED, reply: "" };
  const scoreRow = async (row: BenchmarkRow, at: number): Promise<ScoredRow> => {
    signal.throwIfAborted();
    const problem = refusals[at];
    const scores: Partial<ScoredRow> = problem
      ? { failed: true, problem }
      : await outage.over(run.score(row, firstOf.get(row))).catch(
        (error): Partial<ScoredRow> => {
          signal.throwIfAborted();
          if (!(error instanceof ServiceError) || error.scope === "account") throw error;
          return { failed: true, problem: error.message };
        },
      );
    bar?.update(++done);
    const { id, expected, category, gold: gold_answer } = row;
    const facts = { id, question: row.context.at(-1)!.content, expected, category, gold_answer };
    return { ...facts, ...unanswered, greedy: unanswered, ...scores };
  };
  // Each row is let finish, so that none writes to the journal after it has closed.
  const scored = await pMap(rows, (row, at) => scoreRow(row, at).catch((e) => halt.abort(e)), {
    concurrency,
  });
  signal.throwIfAborted();
  if (scored.every((row) => row!.failed)) {
    throw new TooltutorError(`Every row failed. ${scored[0]!.problem}`);
  }
  return scored as ScoredRow[];
}
