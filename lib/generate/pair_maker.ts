/** Has the student reply at each turn of a trace. Its first mistake becomes a preference pair. */
import { UnusableReply } from "../agents/stages.ts";
import type { Project } from "../config/project.ts";
import { CachedModel, settingsFor } from "../models/cached.ts";
import type { Reply } from "../models/model.ts";
import { hasTunedModel, type ResolvedModel, resolveModel } from "../models/resolve.ts";
import { isHosted } from "../models/spec.ts";
import { thresholdInForce } from "../models/threshold.ts";
import type { RequestClient } from "../requests/client.ts";
import { estimateTokens } from "../tools/fit.ts";
import type { Pair, RejectedTurn } from "../traces/pair.ts";
import { callsOf, isLearned, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";
import { mistakeIn } from "./mistakes.ts";

/** The tuned model by default, or the base where there is none yet. */
async function studentOf(project: Project): Promise<ResolvedModel> {
  const { student } = project.config.generation;
  return await resolveModel(project, student ?? (await hasTunedModel(project) ? "tuned" : "base"));
}

function describe({ name, job, baseModel }: ResolvedModel): string {
  if (job) return `the tuned model of job ${job}`;
  return name === "base" ? `the base model, ${baseModel}` : name;
}

function rejectedTurn({ text, content, calls, malformed, finish }: Reply): RejectedTurn {
  const end = finish === "length" && { cut_off: true };
  if (malformed) return { role: "assistant", content: text, verbatim: true, ...end };
  const tool_calls = calls.map(({ id: _, ...call }) => call);
  return { role: "assistant", content, ...calls.length > 0 && { tool_calls }, ...end };
}

export class PairMaker implements AsyncDisposable {
  private constructor(
    readonly student: CachedModel,
    readonly description: string,
    /** The decision threshold, as in chat. A hosted model has none. */
    readonly threshold?: number,
  ) {}

  static async open(project: Project, client: RequestClient): Promise<PairMaker> {
    const [model, { config }] = [await studentOf(project), project];
    const greedy = { temperature: 0, maxNewTokens: config.chat.max_new_tokens };
    const student = new CachedModel({ ...settingsFor(config, model), ...greedy }, client);
    const threshold = await thresholdInForce(project, model.savedThreshold);
    return new PairMaker(student, describe(model), isHosted(model.name) ? undefined : threshold);
  }

  /** All that a pair depends on, besides its trace. */
  settings(): Record<string, unknown> {
    return {
      "generation.mode": "preference",
      "the student": this.student.settings.identity,
      "chat.threshold": this.threshold ?? null,
      "chat.max_new_tokens": this.student.settings.maxNewTokens,
    };
  }

  /** Undefined if the student rightly makes no call. Writing that answer out would waste time. */
  async #reply(messages: Message[], tools: ToolSpec[], wanted: Message): Promise<Reply | void> {
    const { threshold } = this;
    const request = { messages, tools, threshold };
    if (threshold !== undefined && !callsOf(wanted).length) {
      const { callProbability = Infinity } = await this.student.ask(request, 1);
      if (callProbability <= threshold) return;
    }
    return await this.student.ask(request);
  }

  /** Undefined if the student makes no mistake. */
  async pairFrom({ id, messages, tools, metadata }: Trace): Promise<Pair | undefined> {
    for (const [at, chosen] of messages.entries()) {
      if (chosen.role !== "assistant" || !isLearned(chosen) || !tools.length) continue;
      const prompt = messages.slice(0, at);
      const reply = await this.#reply(prompt, tools, chosen);
      const mistake = reply && await mistakeIn(reply, chosen, { context: prompt, tools });
      if (!reply || !mistake) continue;
      if (mistake.kind === "malformed_call" && reply.finish === "length") {
        this.#checkTokenLimit(chosen);
      }
      const { kind, detail } = mistake;
      const about = { ...metadata, mistake: kind, detail, student: this.description };
      return { id, prompt, chosen, rejected: rejectedTurn(reply), tools, metadata: about };
    }
  }

  /** A call that was cut off is the student's fault only if the right one would have fitted. */
  #checkTokenLimit(chosen: Message): void {
    const needed = estimateTokens(chosen.content + JSON.stringify(callsOf(chosen)));
    if (needed < this.student.settings.maxNewTokens) return;
    throw new UnusableReply("the student's call was cut off; raise chat.max_new_tokens");
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.student[Symbol.asyncDispose]();
  }
}
