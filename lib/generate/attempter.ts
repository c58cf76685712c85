/** Has the student attempt a trace's question in the tool loop, and gives each episode its verdict. */
import { UnusableReply } from "../agents/stages.ts";
import { type Episode, runEpisode } from "../agents/tool_loop.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { needsCall } from "../data/decisions.ts";
import type { BenchmarkRow } from "../eval/benchmarks/benchmark.ts";
import { traceRows } from "../eval/benchmarks/traces.ts";
import { isSearch } from "../eval/calls.ts";
import { outcomeOf } from "../eval/decision.ts";
import { expectsNothingFound } from "../eval/grade.ts";
import type { RowTools, TaskTools } from "../eval/task_tools.ts";
import { judgeEpisode } from "../eval/verdict.ts";
import { CachedModel, settingsFor } from "../models/cached.ts";
import type { LocalModel } from "../models/local/local.ts";
import { hasTunedModel, type ResolvedModel, resolveModel } from "../models/resolve.ts";
import { isHosted } from "../models/spec.ts";
import { thresholdInForce } from "../models/threshold.ts";
import type { RequestClient } from "../requests/client.ts";
import { estimateTokens } from "../tools/fit.ts";
import { isErrorResult } from "../tools/tool.ts";
import { ANSWER, callsOf, type Message, scorablePart, type Trace } from "../traces/trace.ts";
import type { Attempt, AttemptGroup } from "../trainer/attempts.ts";
import { sampledModel } from "./sampled_model.ts";

/** The tuned model by default, or the base where there is none yet. */
export async function studentOf(project: Project): Promise<ResolvedModel> {
  const { student } = project.config.generation;
  return await resolveModel(project, student ?? (await hasTunedModel(project) ? "tuned" : "base"));
}

function describe({ name, job, baseModel }: ResolvedModel): string {
  if (job) return `the tuned model of job ${job}`;
  return name === "base" ? `the base model, ${baseModel}` : name;
}

function toolsFor(row: BenchmarkRow, tools: RowTools): RowTools {
  if (!needsCall(row.expected)) return { ...tools, canRun: () => false };
  const found = row.steps?.findLast(isSearch)?.result;
  if (found === undefined || !expectsNothingFound(row)) return tools;
  // Every query gets the trace's results, or a bad one would be an easy way to rightly give up.
  return {
    ...tools,
    run: (call, at) => isSearch({ call, round: 0 }) ? Promise.resolve(found) : tools.run(call, at),
  };
}

/** A done episode may hold a call that failed, or an answer that nothing could check. */
function worthLearning({ messages, handedOver }: Episode, isChecked: boolean): Message[] {
  const turns = messages.map((turn, at): Message =>
    turn.role === "assistant" && isErrorResult(messages[at + 1]?.content ?? "")
      ? { ...turn, weight: 0 }
      : turn
  );
  return isChecked || handedOver ? turns : turns.slice(0, turns.findLastIndex(isCall) + 1);
}

const isCall = (turn: Message) => callsOf(turn).length > 0;

/** The loop keeps only the text of a reply that ends it with a problem. */
function asWritten({ messages, replies, problem }: Episode): Omit<Attempt, "verdict"> {
  if (!problem) return { turns: messages };
  const { text, content, calls, malformed, finish } = replies.at(-1)!;
  const last: Message = malformed
    ? { role: "assistant", content: text }
    : { role: "assistant", content, ...calls.length > 0 && { tool_calls: calls } };
  return {
    turns: messages.with(-1, last),
    ...malformed && { verbatim: true },
    ...finish === "length" && { cut_off: true },
  };
}

export class Attempter implements AsyncDisposable {
  /** One for each sampled attempt. Without any, the student makes one attempt, as in chat. */
  readonly #samplers: CachedModel[];

  private constructor(
    readonly project: Project,
    readonly resolved: ResolvedModel,
    readonly student: CachedModel,
    /** The decision threshold, as in chat. A hosted model has none. */
    readonly threshold: number | undefined,
    samples: number,
  ) {
    this.#samplers = Array.from({ length: samples }, (_, seed) =>
      new CachedModel({
        ...student.settings,
        identity: `${student.settings.identity} sample ${seed}`,
        temperature: 1,
        open: async () => sampledModel(await student.open() as LocalModel, seed),
      }, student.client));
  }

  static async open(project: Project, client: RequestClient, samples: number): Promise<Attempter> {
    const [model, { config }] = [await studentOf(project), project];
    if (samples && isHosted(model.name)) {
      throw new TooltutorError(
        `Attempts are for a model that is trained here, and ${model.name} is hosted. Name a local ` +
          "one as generation.student, or make pairs with --mode preference.",
      );
    }
    const greedy = { temperature: 0, maxNewTokens: config.chat.max_new_tokens };
    const student = new CachedModel({ ...settingsFor(config, model), ...greedy }, client);
    const threshold = isHosted(model.name) || samples
      ? undefined
      : await thresholdInForce(project, model.savedThreshold);
    return new Attempter(project, model, student, threshold, samples);
  }

  get description(): string {
    return describe(this.resolved);
  }

  /** What a row of the output depends on, besides its trace and the tools. */
  settings(): Record<string, unknown> {
    const samples = this.#samplers.length;
    return {
      "generation.mode": samples ? "attempts" : "preference",
      "the student": this.student.settings.identity,
      ...samples
        ? { "generation.attempts": samples }
        : { "chat.threshold": this.threshold ?? null },
      "chat.max_new_tokens": this.student.settings.maxNewTokens,
    };
  }

  /** Call it only with a trace that has a `scorablePart`. */
  async attempt(trace: Trace, taskTools: TaskTools): Promise<AttemptGroup> {
    const [row] = traceRows([trace], trace.id);
    const reference = scorablePart(trace)!.messages.slice(row.context.length);
    const tools = toolsFor(row, await taskTools.forRow(row));
    const models = this.#samplers.length ? this.#samplers : [this.student];
    const made = await Promise.all(
      models.map((model) =>
        needsCall(row.expected)
          ? this.#task(model, row, tools, reference)
          : this.#decision(row, tools)
      ),
    );
    const attempts = made.filter((attempt) => typeof attempt !== "string");
    if (!attempts.length) throw new UnusableReply(String(made[0]));
    const metadata = { ...trace.metadata, student: this.description };
    return { id: row.id, prompt: row.context, tools: row.tools, reference, attempts, metadata };
  }

  async #judged(model: CachedModel, row: BenchmarkRow, toolbox: RowTools) {
    const episode = await runEpisode(row.context, {
      ask: model.ask,
      toolbox,
      maxRounds: this.project.config.chat.max_tool_rounds,
      replyLimit: { tokens: model.settings.maxNewTokens, setting: "chat.max_new_tokens" },
      threshold: this.threshold,
      // Samples that all begin with a call teach how to call, and leave when to call as it was.
      opening: model === this.student ? undefined : "call",
      signal: model.client.signal,
    });
    const first = outcomeOf(episode.replies[0], row);
    return { episode, ...await judgeEpisode(row, first, episode, toolbox) };
  }

  /** Where no tool is needed only the decision is judged, since a right answer may be a guess. */
  async #decision(row: BenchmarkRow, tools: RowTools): Promise<Attempt> {
    const [{ threshold, student }, right] = [this, { turns: [], verdict: "done" }];
    if (!row.tools.length) return right;
    if (threshold !== undefined) {
      const request = { messages: row.context, tools: row.tools, threshold };
      const { callProbability = Infinity } = await student.ask(request, 1);
      if (callProbability <= threshold) return right;
    }
    const { episode, verdict, why } = await this.#judged(
      student,
      { ...row, expected: ANSWER },
      tools,
    );
    return verdict === "wrong_decision" ? { ...asWritten(episode), verdict, why } : right;
  }

  /** An attempt, or the reason why the episode says nothing of the student. */
  async #task(
    model: CachedModel,
    row: BenchmarkRow,
    tools: RowTools,
    reference: Message[],
  ): Promise<Attempt | string> {
    const { episode, verdict, why, right, arguments_right } = await this.#judged(model, row, tools);
    const { problem, messages } = episode;
    const isTooLong = (turn: Message) =>
      turn.role === "assistant" &&
      estimateTokens(turn.content + JSON.stringify(callsOf(turn))) >= model.settings.maxNewTokens;
    if (problem?.kind === "rejected") return problem.message;
    if (problem?.kind === "cut_off" && verdict !== "wrong_decision" && reference.some(isTooLong)) {
      return "the student's reply was cut off, as the right one would be; raise chat.max_new_tokens";
    }
    const result = messages.findLast(({ role }) => role === "tool")?.content ?? "";
    if (arguments_right && isErrorResult(result)) return `the right call gave ${result}`;
    if (verdict !== "done") return { ...asWritten(episode), verdict: verdict!, why };
    return { turns: worthLearning(episode, right === true && !problem), verdict };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.student[Symbol.asyncDispose]();
  }
}
