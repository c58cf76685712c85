/** Checks a corrected reply as training will, and saves it as a trace. */
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import {
  addCorrection,
  CORRECTIONS_FILE,
  overviewOf,
  readCorrection,
  readCorrections,
  removeCorrections,
  REMOVED_FILE,
  turnId,
} from "../data/corrections.ts";
import { promptWithin } from "../models/local/prompt_limit.ts";
import { openTokenizer } from "../tokenize/files.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import { RowLog } from "../traces/formats/log.ts";
import { callsOf, isLearned, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";
import { ApiError, invalid } from "./errors.ts";
import { forTemplate, messagesSchema } from "./messages.ts";

export const correctionSchema = z.object({
  /** The model that was corrected. */
  model: z.string().max(1000),
  /** The conversation, ending with the reply as it should have been. */
  messages: messagesSchema.min(2),
  /** The id of a correction that this one takes the place of. */
  replaces: z.string().optional(),
});

/** Call ids are random, and a template that prints them would train the model on noise. */
function stored(message: Message, isLast: boolean): Message {
  const { role, content } = message;
  if (role === "tool") return { role, content, name: message.name };
  if (role !== "assistant") return message;
  const tool_calls = callsOf(message).map(({ id: _, ...call }) => call);
  const weight = isLast ? 1 : message.weight ?? 0;
  return { role, content, ...tool_calls.length > 0 && { tool_calls }, weight };
}

/** The form starts each required argument as "", which most schemas allow. */
function blankArguments({ messages, tools }: Trace): string[] {
  return messages.filter(isLearned).flatMap(callsOf).flatMap(({ function: call }) => {
    const { required } = tools.find((t) => t.function.name === call.name)?.function.parameters ??
      {};
    return Object.entries(call.arguments)
      .filter(([, value]) => typeof value === "string" && !value.trim())
      .filter(([name]) => Array.isArray(required) && required.includes(name))
      .map(([name]) => `"${name}" is empty; fill it in`);
  });
}

/** A project's corrections, as the server's routes use them. */
export class Corrections {
  #tokenizer?: ChatTokenizer;

  constructor(readonly project: Project, readonly tools: ToolSpec[]) {}

  async list(): Promise<object> {
    const corrections = (await readCorrections(this.project)).map(overviewOf);
    return { file: CORRECTIONS_FILE, corrections };
  }

  async save({ model, messages, replaces }: z.output<typeof correctionSchema>): Promise<object> {
    const turns = [...forTemplate(messages.slice(0, -1)), messages.at(-1)!];
    const trace: Trace = {
      id: "",
      messages: turns.map((message, at) => stored(message, at === turns.length - 1)),
      tools: this.tools,
      metadata: { kind: "correction", always_train: true, corrected_model: model },
    };
    trace.id = turnId(trace);
    const log = new RowLog();
    readCorrection(JSON.stringify(trace), this.tools, log);
    const faults = [...log.faults, ...blankArguments(trace)];
    if (faults.length) throw invalid("messages", `This can't be trained on: ${faults.join("; ")}.`);
    await this.#checkLength(trace);
    const { id, removed, traces } = await addCorrection(this.project, trace, replaces);
    const in_training = this.project.config.training.method === "sft";
    return { id, file: CORRECTIONS_FILE, traces, replaced: removed > 0, in_training };
  }

  async remove(id: string): Promise<object> {
    if (!(await readCorrections(this.project)).some((one) => one.id === id)) {
      throw new ApiError(404, "correction_not_found", `There is no correction "${id}".`);
    }
    return { ...await removeCorrections(this.project, [id]), moved_to: REMOVED_FILE };
  }

  /** Throws if training would leave the trace out for its length. */
  async #checkLength({ messages, tools }: Trace): Promise<void> {
    try {
      this.#tokenizer ??= await openTokenizer(this.project);
    } catch (error) {
      // A server of hosted models may have no base model at hand. Training checks this again.
      if (error instanceof TooltutorError) return;
      throw error;
    }
    const tokens = this.project.config.training.max_seq_length;
    promptWithin(this.#tokenizer, messages, tools, { tokens, isSetting: true });
  }
}
