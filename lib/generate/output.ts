/** A run's traces file, and the folder beside it that lets the run go on after a kill. */
import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { copyFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { faultReport, TooltutorError } from "../base/errors.ts";
import {
  decodeText,
  readBytes,
  readJson,
  writeJson,
  writeJsonLines,
  writeText,
} from "../base/files.ts";
import {
  addChecksum,
  checkNotAnInput,
  checkOutput,
  freePath,
  hasChecksum,
} from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import type { Question } from "../traces/questions.ts";
import { MAX_FILE_BYTES } from "../traces/row.ts";
import { idSchema, type Trace } from "../traces/trace.ts";
import type { Removal } from "./filters.ts";

export const stateSchema = z.object({
  format: z.literal(1),
  /** The settings that the output file was written with. */
  settings: z.record(z.string(), z.unknown()).nullable(),
  /** The settings of a run that began and has not finished. */
  unfinished: z.record(z.string(), z.unknown()).nullable(),
});
type State = z.output<typeof stateSchema>;
type Settings = Record<string, unknown>;
export type Mode = "resume" | "continue" | "replace";

/** A row that gave no trace, as `rejected.jsonl` holds it. */
export interface Rejection extends Removal {
  id: string;
  place: string;
  question: string;
  /** The service may do better next time, so a resumed run asks again. */
  retry?: boolean;
  trace?: Trace;
}

const turnsSchema = z.array(z.looseObject({ role: z.string(), content: z.unknown().optional() }));
/** A trace has `messages`, and a pair has `prompt`. */
const rowSchema = z.looseObject({
  id: idSchema,
  messages: turnsSchema.optional(),
  prompt: turnsSchema.optional().catch(undefined),
});

function idOf(line: string): string | undefined {
  try {
    return rowSchema.parse(JSON.parse(line)).id;
  } catch { /* the caller says where */ }
}

/** True for the start of a row that a kill left half written. */
function isTorn(line: string): boolean {
  try {
    return JSON.parse(line), false;
  } catch {
    return /^\s*\{/.test(line) && !line.includes("\r");
  }
}

/** A file's lines by id, unchanged, without a torn last one. */
async function linesById(path: string): Promise<Map<string, string>> {
  const lines = new Map<string, string>();
  if (!existsSync(path)) return lines;
  const bytes = await readBytes(path, MAX_FILE_BYTES);
  const tail = bytes.lastIndexOf(10) + 1;
  const end = isTorn(new TextDecoder().decode(bytes.subarray(tail))) ? tail : undefined;
  const text = decodeText(bytes.subarray(0, end), path);
  const faults: string[] = [];
  for (const [at, line] of text.split(/\r\n?|\n/).entries()) {
    if (!line.trim()) continue;
    const id = idOf(line);
    if (id !== undefined && !lines.has(id)) lines.set(id, line);
    else faults.push(`line ${at + 1}: not a row with an id of its own; mend it, or don't resume`);
  }
  if (faults.length) throw faultReport(path, faults);
  return lines;
}

function hasQuestion(line: string, { question }: Question): boolean {
  const { messages, prompt } = rowSchema.parse(JSON.parse(line));
  const asked = (messages ?? prompt)?.find(({ role }) => role === "user");
  return String(asked?.content).trim() === question.trim();
}

/** The first release did not record these, so their absence is no change. */
const LATER_SETTINGS = [
  "tool.built_in",
  "tool.corpus",
  "prompts/tool_user.txt",
  "prompts/arguments.txt",
];

function changesBetween(before: Settings, now: Settings): string {
  return Object.keys({ ...before, ...now })
    .filter((key) => key in before || !LATER_SETTINGS.includes(key))
    .filter((key) => !isDeepStrictEqual(before[key], now[key]))
    .map((key) => /^[a-z]+\./.test(key) ? `${key} (was ${before[key]}, is ${now[key]})` : key)
    .join(", ");
}

/** What every step that filters rows reads, besides the file that it is given. */
export function inputsOf(project: Project): string[] {
  const { tool, generation } = project.config;
  const heldOut = generation.held_out ?? ["data/eval.jsonl"];
  const existing = heldOut.map((path) => project.path(path)).filter(existsSync);
  return [project.path(tool.cache_path), ...existing];
}

export class Output implements Disposable {
  readonly folder: string;
  readonly rejectedPath: string;
  #traces = new Map<string, string>();
  #rejections = new Map<string, Rejection>();
  /** True if an older output file must stay untouched until the new one is complete. */
  #replacing = false;
  #state: State = { format: 1, settings: null, unfinished: null };
  #lock?: Deno.FsFile;
  /** What changed in the input, if that is why the rows of an unfinished run are not kept. */
  #edited?: string;
  /** A copy of the output as it was, if this run dropped or changed any of its lines. */
  #previous?: string;

  /** Takes no lock, so use it only to read. */
  constructor(readonly path: string) {
    this.folder = `${path}.run`;
    this.rejectedPath = join(this.folder, "rejected.jsonl");
  }

  /** Refuses, with nothing changed, an output that would lose a file of the user's. */
  async check(mode: Mode, inputs: string[]): Promise<void> {
    checkNotAnInput(this.folder, inputs);
    const { settings, unfinished } = await this.#readState();
    // Rows are appended as they come, so the file of a killed run has no checksum.
    const isUnchecked = unfinished || settings && !hasChecksum(this.path, "generate");
    await checkOutput(this.path, "generate", {
      inputs,
      keepsCopy: mode === "resume" || Boolean(isUnchecked),
      cure: "Move it, choose another output, or add to it with `tt generate --resume`.",
    });
    if (mode === "resume") await linesById(this.path);
    if (settings || unfinished || existsSync(join(this.folder, "lock"))) return;
    await checkOutput(this.folder, "generate", { isFolder: true });
  }

  /** `inputs` are the files that the run reads. */
  static async lock(path: string, mode: Mode, inputs: string[]): Promise<Output> {
    const output = new Output(path);
    await output.check(mode, inputs);
    mkdirSync(output.folder, { recursive: true });
    output.#lock = await Deno.open(join(output.folder, "lock"), { create: true, write: true });
    if (await output.#lock.tryLock(true)) return output;
    output.#lock.close();
    throw new TooltutorError(`Another run is writing ${path}. Wait for it, or choose another.`);
  }

  /**
   * Reads what earlier runs left. "resume" keeps the file's rows, and throws if the settings have
   * changed. "continue" keeps them only if this same run was interrupted. "replace" keeps none.
   */
  async read(settings: Settings, questions: Question[], mode: Mode): Promise<void> {
    await this.#readState();
    const exists = existsSync(this.path);
    this.#replacing = mode === "replace" || mode === "continue" && exists;
    const isSameRun = [this.#state.settings, this.#state.unfinished]
      .every((saved) => saved && !changesBetween(saved, settings));
    if (!exists || mode === "replace" || mode === "continue" && !isSameRun) return;

    const traces = await linesById(this.path);
    const reworded = questions.find((row) =>
      traces.has(row.id) && !hasQuestion(traces.get(row.id)!, row)
    );
    const changed = changesBetween(this.#state.settings ?? settings, settings) ||
      reworded && `the question ${reworded.id} (${reworded.place})`;
    if (mode === "resume" && changed) {
      throw new TooltutorError(
        `Since ${this.path} was begun, ${changed} changed. Put that back, or leave out --resume ` +
          "to write the whole file again.",
      );
    }
    const hasUnknownRows = questions.filter((row) => traces.has(row.id)).length < traces.size;
    if (mode === "continue" && (changed || hasUnknownRows)) {
      this.#edited = changed || "the list of questions";
      return;
    }
    [this.#traces, this.#replacing] = [traces, false];
    const rejected = await linesById(this.rejectedPath);
    for (const { id, question } of questions.filter((row) => rejected.has(row.id))) {
      const rejection: Rejection = JSON.parse(rejected.get(id)!);
      if (rejection.question === question && !rejection.retry) this.#rejections.set(id, rejection);
    }
  }

  /** Marks the run as begun. Gives the dollars that earlier attempts at it spent. */
  async begin(settings: Settings): Promise<number> {
    const { unfinished } = this.#state;
    const changed = unfinished && changesBetween(unfinished, settings);
    if (changed) {
      await announce(`Since the unfinished run, ${changed} changed, so this one starts afresh.`);
    } else if (this.#edited) {
      await announce(
        `Since ${this.path} was begun, ${this.#edited} changed, so this run starts afresh.`,
      );
    } else if (unfinished) await announce("Going on with the unfinished run.");
    const spent = join(this.folder, "spent.txt");
    if (changed || !unfinished) await writeText(spent, "");
    await this.#save({ unfinished: settings, ...!this.#replacing && { settings } });
    if (!this.#replacing) await this.#write([]);
    const sums = existsSync(spent) ? readFileSync(spent, "utf8").split("\n") : [];
    return sums.reduce((total, line) => total + (Number(line) || 0), 0);
  }

  get traces(): number {
    return this.#traces.size;
  }

  get rows(): unknown[] {
    return [...this.#traces.values()].map((line) => JSON.parse(line));
  }

  get rejections(): Rejection[] {
    return [...this.#rejections.values()];
  }

  has(id: string): boolean {
    return this.#traces.has(id) || this.#rejections.has(id);
  }

  /** Has a row that an earlier run wrote be written again. Call it before `begin`. */
  redo(id: string): void {
    this.#traces.delete(id);
    this.#rejections.delete(id);
  }

  notePayment(dollars: number): void {
    appendFileSync(join(this.folder, "spent.txt"), `${dollars}\n`);
  }

  keep(row: { id: string }): void {
    const line = JSON.stringify(row);
    this.#traces.set(row.id, line);
    if (!this.#replacing) appendFileSync(this.path, `${line}\n`);
  }

  reject(rejection: Rejection): void {
    this.#rejections.set(rejection.id, rejection);
    if (!this.#replacing) appendFileSync(this.rejectedPath, `${JSON.stringify(rejection)}\n`);
  }

  /**
   * Writes the rows in the order of `ids`, so that the bytes don't depend on which reply came first.
   * A run that stopped early leaves an older file as it was.
   */
  async end(ids: string[], finished: boolean): Promise<{ written: boolean; previous?: string }> {
    const written = !this.#replacing || finished && this.#traces.size > 0;
    if (written) await this.#write(ids);
    const { unfinished } = this.#state;
    await this.#save({
      ...written && { settings: unfinished },
      ...finished && { unfinished: null },
    });
    if (!this.#traces.size && written) await rm(this.path);
    return { written, previous: this.#previous };
  }

  /** Rows were paid for, or the user added them, so none is dropped without a copy of the file. */
  async #keepDroppedRows(): Promise<void> {
    const lines = new Set(this.#traces.values());
    const older = existsSync(this.path) ? readFileSync(this.path, "utf8").split(/\r\n?|\n/) : [];
    if (older.every((line) => !line.trim() || lines.has(line.replace(/^\uFEFF/, "")))) return;
    this.#previous = freePath((n) => join(this.folder, `previous${n > 1 ? `-${n}` : ""}.jsonl`));
    await copyFile(this.path, this.#previous);
  }

  async #write(ids: string[]): Promise<void> {
    await this.#keepDroppedRows();
    const rank = new Map(ids.map((id, at) => [id, at]));
    const inOrder = <T>(rows: Map<string, T>) =>
      [...rows].sort(([a], [b]) => (rank.get(a) ?? -1) - (rank.get(b) ?? -1)).map(([, row]) => row);
    this.#rejections = new Map(inOrder(this.#rejections).map((row) => [row.id, row]));
    await writeJsonLines(this.rejectedPath, this.rejections);
    await writeText(this.path, inOrder(this.#traces).map((line) => line + "\n").join(""));
    await addChecksum(this.path, "generate");
  }

  async #readState(): Promise<State> {
    const path = join(this.folder, "run.json");
    return this.#state = existsSync(path) ? await readJson(path, stateSchema) : this.#state;
  }

  #save(changes: Partial<State>): Promise<void> {
    return writeJson(join(this.folder, "run.json"), Object.assign(this.#state, changes));
  }

  [Symbol.dispose](): void {
    this.#lock?.close();
  }
}
