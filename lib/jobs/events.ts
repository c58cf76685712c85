import { sum } from "d3-array";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { jsonLines } from "../base/files.ts";
import type { LauncherName } from "../config/schema.ts";
import { FILES } from "./folder.ts";

const validated = {
  step: z.int(),
  loss: z.number(),
  /** DPO's reward accuracy: the share of pairs whose chosen reply has the higher reward. */
  ranked_right: z.number().optional(),
  /** The mean of the recalls of "call" and "no call", at a threshold of 0.5. */
  decision_accuracy: z.number().optional(),
  /** The mean probability of beginning a call where one is needed, and where none is. */
  call_chance_when_due: z.number().optional(),
  call_chance_when_not: z.number().optional(),
};

export const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["launched", "cancelled"]) }),
  z.object({
    type: z.literal("started"),
    step: z.int(),
    device: z.string(),
    precision: z.string(),
    trainable: z.int(),
    four_bit_layers: z.int(),
    int8_layers: z.int().optional(),
    shared: z.boolean(),
    ranks: z.int().optional(),
  }),
  z.object({
    type: z.literal("step"),
    step: z.int(),
    loss: z.number(),
    tokens: z.int(),
    unshared_tokens: z.int(),
    seconds: z.number(),
    /** In float16: how often its gradient overflowed, and it was taken again at half the scale. */
    overflows: z.int().optional(),
    ranked_right: validated.ranked_right,
  }),
  z.object({ type: z.literal("validation"), ...validated }),
  z.object({ type: z.literal("kept"), ...validated }),
  z.object({ type: z.literal("checkpoint"), step: z.int() }),
  z.object({ type: z.enum(["notice", "failed", "lost"]), message: z.string() }),
  z.object({ type: z.literal("done"), peak_memory: z.number() }),
]);

export type JobEvent = z.output<typeof eventSchema>;
/** `time` is in seconds, by the clock of the machine that wrote the event. */
export type LoggedEvent = JobEvent & { time?: number };
const loggedSchema = eventSchema.and(z.object({ time: z.number().optional() }));
type EventOf<Type> = Extract<JobEvent, { type: Type }>;

export type JobState =
  | "running"
  | "done"
  | "failed"
  | "cancelled"
  | "interrupted"
  | "unreachable"
  | "packed";

export interface JobStatus {
  id: string;
  /**
   * "interrupted": the worker or its machine is gone, with no final event. "unreachable": its
   * machine doesn't answer, and it may still be running. "packed": it waits for the user to run it.
   */
  state: JobState;
  /** Where it runs, or last ran. */
  launcher?: LauncherName;
  step: number;
  steps: number;
  /** Absent until the model has loaded. */
  started?: EventOf<"started">;
  training: EventOf<"step">[];
  validation: EventOf<"validation">[];
  /** With `training.keep_best`, the validation whose adapter is the job's. */
  kept?: EventOf<"kept">;
  notices: string[];
  tokens_per_second?: number;
  /** The time that its workers have run, with loading and validation, and without pauses. */
  seconds: number;
  seconds_left?: number;
  peak_memory?: number;
  error?: string;
  /** Set while its machine doesn't answer, and so may still be running and charging. */
  warning?: string;
}

const RECENT_STEPS = 10;
/** Only a worker writes these, so their times are on one clock. */
const WORK = ["started", "step", "validation", "checkpoint", "kept", "done"];

/** Follows a job's append-only log. */
export class EventLog {
  #events: LoggedEvent[] = [];
  #offset = 0;
  #inode?: number | null;

  constructor(readonly path: string) {}

  /** Every event so far. A line that a kill or a full disk cut short is skipped. */
  read(): LoggedEvent[] {
    using file = Deno.openSync(this.path);
    const { size, ino } = file.statSync();
    // Importing a remote job's result replaces the whole file, so read it from the start.
    if (ino !== this.#inode || size < this.#offset) [this.#events, this.#offset] = [[], 0];
    this.#inode = ino;
    const fresh = new Uint8Array(size - this.#offset);
    file.seekSync(this.#offset, Deno.SeekMode.Start);
    const read = fresh.subarray(0, file.readSync(fresh) ?? 0);
    const lines = read.subarray(0, read.lastIndexOf(10) + 1);
    this.#offset += lines.length;
    for (const line of new TextDecoder().decode(lines).split("\n")) {
      try {
        this.#events.push(loggedSchema.parse(JSON.parse(line)));
      } catch { /* an incomplete line */ }
    }
    return this.#events;
  }
}

/** Replays the log. Steps that a resumed worker does again replace the first ones. */
export function statusFrom(
  events: LoggedEvent[],
  job: { id: string; steps: number; validations: number; alive: boolean; hasAdapter: boolean },
): JobStatus {
  const status: JobStatus = {
    id: job.id,
    state: "interrupted",
    step: 0,
    steps: job.steps,
    training: [],
    validation: [],
    notices: [],
    seconds: 0,
  };
  let clock: number | undefined;
  let validationSeconds = 0;
  for (const { time, ...event } of events) {
    if (event.type === "launched") clock = time;
    if (time !== undefined && WORK.includes(event.type)) {
      const seconds = time - (clock ?? time);
      if (event.type === "validation") validationSeconds = seconds;
      status.seconds += seconds;
      clock = time;
    }
    switch (event.type) {
      case "launched":
        Object.assign(status, { state: "interrupted", error: undefined, started: undefined });
        status.notices = [];
        break;
      case "started":
        status.started = event;
        status.training = status.training.filter(({ step }) => step <= event.step);
        status.validation = status.validation.filter((v) => event.step && v.step <= event.step);
        break;
      case "step":
        status.training.push(event);
        break;
      case "validation":
        status.validation.push(event);
        break;
      case "kept":
        status.kept = event;
        break;
      case "notice":
        if (!status.notices.includes(event.message)) status.notices.push(event.message);
        break;
      case "failed":
        // Once one rank has failed, the others only report a lost connection, so keep the first.
        Object.assign(status, { state: "failed", error: status.error ?? event.message });
        break;
      case "lost":
        status.error ??= event.message;
        break;
      case "cancelled":
        status.state = "cancelled";
        break;
      case "done":
        status.peak_memory = event.peak_memory;
    }
  }
  if (job.alive) Object.assign(status, { state: "running", error: undefined });
  else if (job.hasAdapter) Object.assign(status, { state: "done", error: undefined });
  status.step = status.training.at(-1)?.step ?? 0;
  const recent = status.state === "done" ? status.training : status.training.slice(-RECENT_STEPS);
  if (recent.length) {
    const seconds = sum(recent, (step) => step.seconds);
    status.tokens_per_second = sum(recent, (step) => step.tokens) / seconds;
    status.seconds_left = (job.steps - status.step) * seconds / recent.length +
      Math.max(0, job.validations - status.validation.length) * validationSeconds;
  }
  return status;
}

/** The number of lines in the event log. A last line that a kill cut short is ended first. */
export async function countEvents(folder: string): Promise<number> {
  const path = join(folder, FILES.events);
  const lines = (await readFile(path, "utf8")).split("\n");
  if (!lines.at(-1)) return lines.length - 1;
  await appendFile(path, "\n");
  return lines.length;
}

/** Records something that the worker could not, such as the loss of its machine. */
export async function addEvent(folder: string, event: JobEvent): Promise<void> {
  await countEvents(folder);
  await appendFile(join(folder, FILES.events), jsonLines([{ ...event, time: Date.now() / 1000 }]));
}
