/** One model on one row: the episode, its verdict, and what else the report shows of it. */
import type { Prompts } from "../agents/prompts.ts";
import { type Episode, type LoopOptions, runEpisode } from "../agents/tool_loop.ts";
import type { Config } from "../config/schema.ts";
import { needsCall, offersTool } from "../data/decisions.ts";
import { type CachedModel, costOf } from "../models/cached.ts";
import { ALWAYS_CALL, type Ask, NEVER_CALL, type Reply, type Request } from "../models/model.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { stepsOf } from "../traces/steps.ts";
import { ANSWER, type Trace } from "../traces/trace.ts";
import type { Benchmark, BenchmarkRow } from "./benchmarks/benchmark.ts";
import { rankChoices } from "./benchmarks/when2call.ts";
import { isSearch } from "./calls.ts";
import { isRight, labelsProse, type Outcome, outcomeOf, type Reading } from "./decision.ts";
import { gradeAnswer } from "./grade.ts";
import { isCorrect, type Judge } from "./judge.ts";
import { answerMetrics, flagsOf } from "./row_metrics.ts";
import type { Branch, ScoredRow, Usage } from "./scored_row.ts";
import { afterExamples } from "./shots.ts";
import { stagedEpisode } from "./staged.ts";
import type { Subject } from "./subject.ts";
import type { RowTools, TaskTools } from "./task_tools.ts";
import { judgeEpisode } from "./verdict.ts";

export interface RunSettings {
  config: Config;
  benchmark: Benchmark;
  prompts: Prompts;
  /** Worked examples to put before each question. */
  examples: Trace[];
  /** Absent where only decisions are scored. */
  tools?: TaskTools;
  judge?: CachedModel;
  /** Run each row both with and without a call, for a curve of answer accuracy. */
  answerCurve: boolean;
}

export type RowScores = Omit<ScoredRow, "id" | "question">;

/** A model's `ask`, and the running total of what went through it. */
function metered(model: CachedModel): { ask: Ask; usage: Usage } {
  const { price } = model.settings;
  const usage: Usage = { tokens_in: 0, tokens_out: 0, dollars: price ? 0 : null };
  const ask: Ask = async (request) => {
    const reply = await model.ask(request);
    usage.tokens_in += reply.usage.inputTokens;
    usage.tokens_out += reply.usage.outputTokens;
    if (usage.dollars !== null) usage.dollars += costOf(reply.usage, price);
    return reply;
  };
  return { ask, usage };
}

export class RowRunner {
  /** Where only decisions are scored, how early a local model's reply may be stopped. */
  stopAt: Request["stopAt"] = "tool name";
  readonly #reading: Reading;

  constructor(readonly subject: Subject, readonly settings: RunSettings) {
    const format = subject.local?.tokenizer.format;
    this.#reading = { format, labelsProse: labelsProse(settings.benchmark.rows) };
  }

  async run(row: BenchmarkRow): Promise<RowScores> {
    if (row.choices) return await this.#ranked(row);
    const { ask, usage } = metered(this.subject.model);
    const tools = await this.settings.tools?.forRow(row);
    const began = performance.now();
    const { first, episode, reason } = await this.#attempt(row, ask, tools);
    const latency_ms = Math.round(performance.now() - began);
    const [reply] = episode.replies;
    const canSearch = !row.checkCalls && offersTool(row, SEARCH_TOOL);
    const searches = stepsOf(episode.messages).filter(isSearch).length ||
      Number(first.decision === SEARCH_TOOL);
    return {
      ...first,
      call_probability: reply?.callProbability,
      greedy: reply ? outcomeOf(await this.#greedy(row, reply), row, this.#reading) : first,
      ...canSearch && { searches, search_reason: reason },
      ...tools && await this.#task(row, first, episode, tools),
      ...usage,
      latency_ms,
      branches: reply?.callProbability === undefined || row.checkCalls
        ? undefined
        : await this.#branches(row, first, tools),
    };
  }

  #request(row: BenchmarkRow, threshold?: number): Request {
    const stopAt = this.settings.tools || !this.subject.local ? undefined : this.stopAt;
    return {
      messages: afterExamples(row, this.settings.examples),
      tools: row.tools,
      threshold,
      constrain: this.subject.constrain,
      stopAt,
    };
  }

  #episode(row: BenchmarkRow, ask: Ask, toolbox: RowTools, opening?: LoopOptions["opening"]) {
    const { model, threshold, constrain } = this.subject;
    return runEpisode(this.#request(row).messages, {
      ask: (request) => ask({ ...request, constrain }),
      toolbox,
      maxRounds: row.checkCalls ? 1 : this.settings.config.chat.max_tool_rounds,
      replyLimit: { tokens: model.settings.maxNewTokens, setting: "evaluation.max_new_tokens" },
      threshold,
      looksFirst: this.subject.local !== undefined,
      opening,
      signal: model.client.signal,
    });
  }

  async #attempt(
    row: BenchmarkRow,
    ask: Ask,
    tools?: RowTools,
  ): Promise<{ first: Outcome; episode: Episode; reason?: string }> {
    const { prompts, config, tools: taskTools } = this.settings;
    if (this.subject.loop === "staged") {
      const maxSearches = Math.max(1, config.generation.max_search_steps);
      const search = (query: string) => taskTools!.searcher!.search(query);
      return await stagedEpisode({ ask, prompts, search, maxSearches }, row.context, !tools);
    }
    const episode = tools ? await this.#episode(row, ask, tools) : {
      ...{ messages: [], answer: "", handedOver: false },
      replies: [await ask(this.#request(row, this.subject.threshold))],
    };
    return { first: outcomeOf(episode.replies[0], row, this.#reading), episode };
  }

  /** The first reply with no threshold or constraint, as other programs get it. Mostly the same. */
  async #greedy(row: BenchmarkRow, reply: Reply): Promise<Reply> {
    const { model, local } = this.subject;
    const request = { ...this.#request(row), constrain: undefined };
    if (reply.steered) return await model.ask(request);
    if (reply.callProbability === undefined) return reply;
    const { opener, format } = local!.tokenizer;
    const { text } = await model.ask({ ...request, stopAt: undefined }, opener.length);
    const opensAlike = text.startsWith(format.opener) === reply.text.startsWith(format.opener) &&
      text[0] === reply.text[0];
    return opensAlike ? reply : await model.ask(request);
  }

  #judge() {
    const { judge, prompts } = this.settings;
    return judge && { ...metered(judge), prompts };
  }

  async #task(row: BenchmarkRow, first: Outcome, episode: Episode, tools: RowTools) {
    const judge = this.#judge();
    const judged = await judgeEpisode(row, first, episode, { judge, sameResult: tools.sameResult });
    const flags = flagsOf(row, episode, {
      notRun: row.checkCalls ? [] : tools.notRun,
      argumentsRight: judged.arguments_right,
      chatLimit: this.settings.config.chat.max_new_tokens,
    });
    // An answer that is wrong because the tool broke says nothing of the model.
    const isVoid = flags.tool_failed && judged.verdict === "wrong_answer";
    return {
      ...isVoid ? { arguments_right: true } : { ...judged, ...answerMetrics(row, episode) },
      answer: episode.answer,
      trajectory: episode.messages,
      problem: episode.problem?.message,
      ...flags,
      from_memory: await this.#fromMemory(row, episode, judged.right, judge),
      judge_usage: judge?.usage,
    };
  }

  /** What it knows is graded apart from what it decides, so a local model is made to answer. */
  async #fromMemory(
    row: BenchmarkRow,
    { messages, answer }: Episode,
    right: boolean | undefined,
    judge?: Judge,
  ): Promise<ScoredRow["from_memory"]> {
    if (row.checkCalls || needsCall(row.expected) || !(row.gold ?? row.reference)) return;
    const { model, local, loop } = this.subject;
    if (stepsOf(messages).length || !answer) {
      if (!local || loop === "staged" || !row.expected) return;
      answer = (await model.ask(this.#request(row, NEVER_CALL))).content;
      right = isCorrect(await gradeAnswer(row, answer, [], judge));
    }
    return right === undefined ? undefined : { answer, right };
  }

  /** How the row goes on each side of the threshold. */
  async #branches(row: BenchmarkRow, first: Outcome, tools?: RowTools) {
    const branch = (opening: "call" | "answer") =>
      tools && this.settings.answerCurve
        ? this.#answerBranch(row, tools, opening)
        : this.#decisionBranch(row, first, opening === "call");
    return { call: await branch("call"), answer: await branch("answer") };
  }

  async #answerBranch(
    row: BenchmarkRow,
    tools: RowTools,
    opening: "call" | "answer",
  ): Promise<Branch> {
    const { messages, answer } = await this.#episode(row, this.subject.model.ask, tools, opening);
    const made = stepsOf(messages);
    const right = isCorrect(await gradeAnswer(row, answer, made, this.#judge()));
    return { right, searches: made.filter(isSearch).length };
  }

  async #decisionBranch(row: BenchmarkRow, first: Outcome, calls: boolean): Promise<Branch> {
    let decision = ANSWER;
    if (calls === first.reply.startsWith(this.#reading.format!.opener)) decision = first.decision;
    else if (calls || this.#reading.labelsProse) {
      const request = this.#request(row, calls ? ALWAYS_CALL : NEVER_CALL);
      const reply = await this.subject.model.ask({ ...request, stopAt: "tool name" });
      decision = outcomeOf(reply, row, this.#reading).decision;
    }
    const right = row.expected ? isRight({ ...row, decision }) : undefined;
    return { right, searches: Number(decision === SEARCH_TOOL) };
  }

  async #ranked(row: BenchmarkRow): Promise<RowScores> {
    const context = afterExamples(row, this.settings.examples);
    const ranked = await rankChoices(this.subject.local!, { ...row, context });
    const first = { decision: ranked.chosen, reply: row.choices![ranked.chosen] };
    const isDone = ranked.chosen === row.gold;
    return {
      ...first,
      greedy: first,
      expected: row.gold,
      verdict: isDone ? "done" : "wrong_decision",
      why: isDone ? undefined : `It ranks ${ranked.chosen} first, and ${row.gold} is right.`,
      ranking: {
        log_probabilities: ranked.logProbabilities,
        normalised: ranked.chosenNormalised,
        has_tools: row.tools.length > 0,
      },
    };
  }
}
