import { mean, range } from "d3-array";
import { inReactForm, OBSERVATION, parseReact, reactPrompt } from "../agents/react_format.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { type DecisionRow, questionOf } from "../data/decisions.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import { costOf, settingsFor } from "../models/cached.ts";
import type { ChatOptions, Model, Reply } from "../models/model.ts";
import { formatOf } from "../models/reply.ts";
import { type ResolvedModel, resolveModel } from "../models/resolve.ts";
import { thresholdInForce } from "../models/threshold.ts";
import { Meter } from "../requests/meter.ts";
import { estimateTokens } from "../tools/fit.ts";
import type { Message, Trace } from "../traces/trace.ts";
import { loadBenchmark } from "./benchmarks/load.ts";
import { columnsOf, type DecisionScores, scoreDecisions } from "./confusion.ts";
import { labelsProse, type Outcome, outcomeOf } from "./decision.ts";
import { FEWEST_TOKENS, replyLimit } from "./reply_limit.ts";
import { balanced } from "./report/format.ts";
import { excludedNotes } from "./report/notes.ts";
import { exposureOf } from "./seen.ts";
import { afterExamples, workedExamples } from "./shots.ts";

export interface Approach {
  /** "react" describes the tools in a ReAct prompt; "native" uses the model's own calls. */
  style: "react" | "native";
  /** Training traces to put before each question, from each class in turn. None by default. */
  shots?: number;
  /** `test` (the default), `validation` or `local:FILE`. */
  benchmark?: string;
  signal?: AbortSignal;
}

/** One model's decisions under one way of asking, and what they cost. */
export class Trial extends Viewable {
  constructor(
    readonly model: string,
    readonly approach: string,
    readonly rows: (Outcome & { id: string; expected?: string; question: string })[],
    readonly scores: DecisionScores,
    /** The mean for a question. */
    readonly promptTokens: number,
    /** For all the rows, with the model loaded. */
    readonly seconds: number,
  ) {
    super();
  }

  view(): View {
    return compareTrials([this]);
  }
}

export function compareTrials(trials: Trial[]): View {
  const rowSets = new Set(trials.map(({ rows }) => JSON.stringify(rows.map((row) => row.id))));
  if (rowSets.size !== 1) {
    throw new TooltutorError("Give one trial or more, all on the same benchmark and rows.");
  }
  return table(
    trials.map((trial) => ({
      "model": trial.model.split("/").at(-1),
      "asked by": trial.approach,
      "balanced accuracy": balanced(trial.scores),
      "malformed": trial.rows.filter((row) => row.fault).length,
      "prompt tokens": Math.round(trial.promptTokens),
      "seconds": Math.round(trial.seconds),
    })),
    { title: `The first decision on ${trials[0].rows.length} held-out questions` },
  );
}

/** Prose with no marker counts as an answer: the decision is scored, not the wording. */
function withReactCall(reply: Reply): Reply {
  const { call, fault } = parseReact(reply.text);
  const malformed = /action(_input)?"?:/i.test(reply.text) ? fault : undefined;
  return { ...reply, calls: call ? [call] : [], malformed, finish: "end" };
}

/** The model's `chat`, under the project's spending cap. */
function cappedChat({ config }: Project, model: Model, resolved: ResolvedModel): Model["chat"] {
  const [meter, { price }] = [new Meter(config.generation.max_cost), settingsFor(config, resolved)];
  if (!price && meter.cap !== null) {
    throw new TooltutorError(
      `generation.max_cost needs the price of ${model.name}. Name it as teacher.model, and set ` +
        "teacher.input_price and teacher.output_price.",
    );
  }
  return (messages, options) => {
    const inputTokens = estimateTokens(JSON.stringify([messages, options?.tools]));
    const most = costOf({ inputTokens, outputTokens: options!.maxNewTokens! }, price);
    const bill = ({ usage }: Reply) => ({ dollars: costOf(usage, price) });
    return meter.pay("modelCalls", most, () => model.chat(messages, options), bill);
  };
}

async function firstReply(
  chat: Model["chat"],
  style: Approach["style"],
  examples: Trace[],
  row: DecisionRow,
  options: ChatOptions,
): Promise<Reply> {
  const [context, { tools }] = [afterExamples(row, examples), row];
  const own = context.filter(({ role }) => role === "system");
  const turns = context.slice(own.length);
  if (style === "native") return await chat([...own, ...turns], { ...options, tools });
  const content = [...own.map((message) => message.content), reactPrompt(tools)].join("\n\n");
  const messages: Message[] = [{ role: "system", content }, ...inReactForm(turns)];
  return withReactCall(await chat(messages, { ...options, stop: [OBSERVATION] }));
}

/** Asks a model the project's held-out questions in one way, and scores its first decisions. */
export async function tryApproach(
  project: Project,
  model: Model,
  { style, shots = 0, benchmark = "test", signal: outer }: Approach,
): Promise<Trial> {
  if (style !== "react" && style !== "native") {
    throw new TooltutorError(`There is no style "${style}". Use react or native.`);
  }
  const resolved = await resolveModel(project, model);
  const exposure = await exposureOf(project, [resolved]);
  const { kind, rows, excluded } = await loadBenchmark(project, benchmark, { exposure });
  for (const note of excludedNotes({ excluded })) await announce(note);
  const { batch_size } = project.config.evaluation;
  const threshold = await thresholdInForce(project, resolved.savedThreshold);
  const chat = cappedChat(project, model, resolved);
  const examples = await workedExamples(project, shots);
  const approach = `${style === "react" ? "ReAct" : "native calls"}, ${shots} shots`;

  await using bar = new Progress(approach, rows.length);
  const replies: Reply[] = [];
  const began = performance.now();
  await interruptible(async (signal) => {
    const options = {
      threshold,
      maxNewTokens: replyLimit(project.config, rows, FEWEST_TOKENS),
      signal,
    };
    for (const start of range(0, rows.length, batch_size)) {
      const batch = rows.slice(start, start + batch_size);
      const asked = batch.map((row) => firstReply(chat, style, examples, row, options));
      bar.update(replies.push(...await Promise.all(asked)));
    }
  }, outer);
  const seconds = (performance.now() - began) / 1000;

  const reading = { format: formatOf(model), labelsProse: labelsProse(rows) };
  const decided = rows.map((row, at) => {
    const { id, expected } = row;
    return {
      id,
      expected,
      question: questionOf(row),
      ...outcomeOf(replies[at], row, reading),
    };
  });
  const promptTokens = mean(replies, (reply) => reply.usage.inputTokens)!;
  const scores = scoreDecisions(decided, columnsOf({ kind, rows }));
  return new Trial(model.name, approach, decided, scores, promptTokens, seconds);
}
