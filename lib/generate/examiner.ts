/** Puts a trace's turns to the student, and makes a pair of the first that it gets wrong. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { UnusableReply } from "../agents/stages.ts";
import { sha256Of } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { ADAPTER_WEIGHTS } from "../jobs/folder.ts";
import { Role, type RoleSettings, teacherSettings } from "../models/cached.ts";
import { openModel } from "../models/local/local.ts";
import type { Reply } from "../models/model.ts";
import { folderOf, isLocal } from "../models/named.ts";
import { savedThreshold, thresholdInForce } from "../models/threshold.ts";
import type { RequestClient } from "../requests/client.ts";
import { estimateTokens } from "../tools/fit.ts";
import type { Pair, RejectedTurn } from "../traces/pair.ts";
import { callsOf, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";
import { bestJob, failForWantOfAdapter } from "../trainer/tuned.ts";
import { mistakeIn } from "./mistakes.ts";
import { studentSettings } from "./student.ts";

/** `name` is for people. The spec keys the cache, so it changes whenever the weights do. */
type Student = RoleSettings & { name: string; job?: string };

async function namedStudent(project: Project, spec: string): Promise<Student> {
  const { config } = project;
  const adapter = spec.split("+lora:").at(1);
  const weights = adapter && join(adapter, ADAPTER_WEIGHTS);
  const version = weights && existsSync(weights) ? `#${await sha256Of(weights)}` : "";
  const teacher = { ...config.teacher, model: spec, input_price: null, output_price: null };
  const { price } = teacherSettings({ ...config, teacher });
  if (!price && config.generation.max_cost !== null) {
    throw new TooltutorError(
      `The price of the student ${spec} is unknown, so no spending cap can hold. Remove ` +
        "generation.max_cost, and bound the run with --limit.",
    );
  }
  return { ...studentSettings(project), name: spec, spec: spec + version, price };
}

async function studentOf(project: Project): Promise<Student> {
  const { generation: { student }, training, evaluation } = project.config;
  if (student && student !== "base" && student !== "tuned") return namedStudent(project, student);
  const { job } = student !== "base" && await bestJob(project) || {};
  if (!job && student === "tuned") await failForWantOfAdapter(project);
  const model = job
    ? `${job.spec.model.id}+job:${job.id}`
    : `${training.base_model}@${training.revision}`;
  return {
    ...studentSettings(project),
    name: job ? `the tuned model of job ${job.id}` : `the base model, ${training.base_model}`,
    job: job?.id,
    spec: `hf:${model}${evaluation.load_in_4bit ? " in 4 bits" : ""}`,
    open: () => openModel(project, job ? "tuned" : "base"),
  };
}

function rejectedTurn({ text, content, calls, malformed, finish }: Reply): RejectedTurn {
  const end = finish === "length" && { cut_off: true };
  if (malformed) return { role: "assistant", content: text, verbatim: true, ...end };
  const tool_calls = calls.map(({ id: _, ...call }) => call);
  return { role: "assistant", content, ...calls.length > 0 && { tool_calls }, ...end };
}

export class Examiner implements AsyncDisposable {
  readonly role: Role;
  /** As in chat. A hosted model has none. */
  readonly threshold?: number;

  private constructor(readonly student: Student, threshold: number, client: RequestClient) {
    this.role = new Role(student, client);
    if (isLocal(student.spec)) this.threshold = threshold;
  }

  static async open(project: Project, client: RequestClient): Promise<Examiner> {
    const student = await studentOf(project);
    const saved = await savedThreshold(project, {
      job: student.job,
      folder: folderOf(student.name),
    });
    const maxNewTokens = project.config.chat.max_new_tokens;
    return new Examiner(
      { ...student, maxNewTokens },
      await thresholdInForce(project, saved),
      client,
    );
  }

  /** All that a pair depends on, besides its trace. */
  settings(): Record<string, unknown> {
    return {
      "generation.mode": "preference",
      "the student": this.student.spec,
      "chat.threshold": this.threshold ?? null,
      "chat.max_new_tokens": this.student.maxNewTokens,
    };
  }

  /** Nothing, if the student rightly begins an answer: most of a run would go on finishing those. */
  async #reply(messages: Message[], tools: ToolSpec[], wanted: Message): Promise<Reply | void> {
    const { threshold } = this;
    const request = { messages, tools, threshold };
    if (threshold !== undefined && !callsOf(wanted).length) {
      const { callProbability = Infinity } = await this.role.askFor(request, 1);
      if (callProbability <= threshold) return;
    }
    return await this.role.ask(request);
  }

  /** Undefined if the student makes no mistake. */
  async pairFrom({ id, messages, tools, metadata }: Trace): Promise<Pair | undefined> {
    for (const [at, chosen] of messages.entries()) {
      if (chosen.role !== "assistant" || !tools.length) continue;
      const prompt = messages.slice(0, at);
      const reply = await this.#reply(prompt, tools, chosen);
      const mistake = reply && mistakeIn(reply, chosen, prompt, tools);
      if (!reply || !mistake) continue;
      if (mistake.kind === "malformed_call" && reply.finish === "length") this.#checkRoom(chosen);
      const { kind, detail } = mistake;
      const about = { ...metadata, mistake: kind, detail, student: this.student.name };
      return { id, prompt, chosen, rejected: rejectedTurn(reply), tools, metadata: about };
    }
  }

  /** A call that was cut off is the student's fault only if the right one would have fitted. */
  #checkRoom(chosen: Message): void {
    const needed = estimateTokens(chosen.content + JSON.stringify(callsOf(chosen)));
    if (needed < this.student.maxNewTokens) return;
    throw new UnusableReply("the student's call was cut off; raise chat.max_new_tokens");
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.role[Symbol.asyncDispose]();
  }
}
