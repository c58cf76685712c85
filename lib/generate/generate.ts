import { rm } from "node:fs/promises";
import { join } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { checkNotAnInput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { Cache } from "../requests/cache.ts";
import { RequestClient } from "../requests/client.ts";
import { spendingText } from "../requests/meter.ts";
import { type Recorder, Recording, Replaying } from "../requests/recorder.ts";
import type { SearcherOptions } from "../tools/cached_search.ts";
import { isHubSource } from "../traces/source.ts";
import { openFilters } from "./filters.ts";
import { readInput } from "./input.ts";
import { inputsOf, type Mode, Output } from "./output.ts";
import { runAttempts, runPairs } from "./preference.ts";
import { withRecordedTeacher } from "./recorded_teacher.ts";
import { redoStaleRows, writeRows } from "./rows.ts";
import {
  type AttemptGeneration,
  Generation,
  notesOn,
  type PairGeneration,
  removalsView,
} from "./summary.ts";
import { TraceMaker } from "./trace_maker.ts";

export interface RunOptions {
  /** The questions: a file or a Hub data set. */
  input: string;
  output: string;
  /** At most this many questions that the output lacks. */
  limit?: number;
  signal?: AbortSignal;
}

export interface GenerateOptions extends RunOptions {
  /** Keep the output's rows, and add only those that it lacks. */
  resume?: boolean;
  /** With false, the project's cache is neither read nor added to. */
  cache?: boolean;
  /** Traces, pairs from the student's mistakes, or its attempts. `generation.mode` by default. */
  mode?: "sft" | "preference" | "attempts";
  /** For pairs and attempts: only rows with one of these as `metadata.skill`. */
  skills?: string[];
}

/** `input` is traces or questions, the project's training traces by default. `output` is `data.pairs`. */
export type PairOptions = Partial<GenerateOptions> & { mode: "preference" };

/** As for pairs, but `output` is `generation.attempts_path`, and `limit` has a default. */
export type AttemptOptions = Partial<GenerateOptions> & { mode: "attempts" };

export const DEFAULT_QUESTIONS = 400;

/** The modes that ask a student, and so have default files. */
export const asksStudent = (mode?: string): mode is "preference" | "attempts" =>
  mode === "preference" || mode === "attempts";

export interface ReplayOptions extends RunOptions {
  /** `tool.cache_path` by default. */
  cache?: string;
}

/** Where a run's replies come from. */
interface ReplySource extends Omit<SearcherOptions, "recorder"> {
  recorder: Recorder;
  asksModels: boolean;
  mode: Mode;
}

export const modeOf = ({ resume }: GenerateOptions): Mode => resume ? "resume" : "continue";

async function run(
  project: Project,
  { input, limit }: RunOptions,
  output: Output,
  source: ReplySource,
  outer: AbortSignal,
): Promise<Generation> {
  const { generation } = project.config;
  const [rows, filters] = [await readInput(input), await openFilters(project)];
  const { recorder, mode } = source;
  const client = new RequestClient(recorder, generation, outer);
  const { cache } = recorder;
  const taught = await withRecordedTeacher(project, { cache, rows, output, mode, limit });
  await using traceMaker = await TraceMaker.open(taught, client, source);
  const settings = traceMaker.settings();
  await output.read(settings, rows, mode);
  redoStaleRows(output, rows, filters);
  if (source.asksModels) await traceMaker.prepare();

  const priced = !source.asksModels || Boolean(traceMaker.teacher.settings.price);
  const notes: Record<string, string[]> = {};
  const written = await writeRows({
    ...{ input, rows, output, mode, limit, settings, client },
    noun: "traces",
    concurrency: generation.concurrency,
    prefilter: (row) => filters.onQuestion(row.id, row.question),
    detail: () => spendingText(client.meter.spent, priced),
    async work(row) {
      const trace = await traceMaker.trace(row);
      const removal = filters.onTrace(trace);
      if (removal) return { ...removal, trace };
      for (const note of notesOn(trace)) (notes[note] ??= []).push(trace.id);
      return { kept: trace };
    },
  });
  if (written.traces) return new Generation({ ...written, priced, notes });
  throw new TooltutorError(`No question gave a trace.\n${removalsView(written.rejected)}`);
}

/** Runs `work` with a cache that is deleted on success. After a kill, the next run uses it. */
async function withTemporaryCache<T>(
  output: Output,
  work: (cache: Cache) => Promise<T>,
): Promise<T> {
  const folder = join(output.folder, "replies");
  const cache = new Cache(join(folder, "cache.sqlite"));
  const result = await work(cache).finally(() => cache[Symbol.dispose]());
  await rm(folder, { recursive: true });
  return result;
}

async function withDefaults(
  project: Project,
  options: GenerateOptions | PairOptions | AttemptOptions,
): Promise<GenerateOptions> {
  const { data, generation } = project.config;
  const { mode = generation.mode } = options;
  if (asksStudent(mode)) {
    const usual = mode === "attempts"
      ? { file: generation.attempts_path, limit: DEFAULT_QUESTIONS }
      : { file: data.pairs };
    const { input = project.path(data.traces), output = project.path(usual.file) } = options;
    checkNotAnInput(output, [project.path(data.traces)]);
    if (isHubSource(output)) throw new TooltutorError(`${output} is no file. Name one to write.`);
    return { ...options, mode, input, output, limit: options.limit ?? usual.limit };
  }
  if (options.skills) throw new TooltutorError("--skills needs --mode attempts or preference.");
  if (options.mode && mode !== "sft") {
    throw new TooltutorError(
      `This version can't write the mode ${mode}. Use sft, preference or attempts.`,
    );
  }
  if (mode !== "sft") await announce(`generation.mode is ${mode}, which acts as sft.`);
  return { ...options as GenerateOptions, mode: "sft" };
}

/**
 * Has the teacher write a trace for each question, and filters them. In the mode "preference", it
 * writes a pair for each trace or question that the student gets wrong. In the mode "attempts", it
 * stores several scored episodes of the student's for each.
 */
export function generate(project: Project, options: PairOptions): Promise<PairGeneration>;
export function generate(project: Project, options: AttemptOptions): Promise<AttemptGeneration>;
export function generate(project: Project, options: GenerateOptions): Promise<Generation>;
export async function generate(
  project: Project,
  given: GenerateOptions | PairOptions | AttemptOptions,
): Promise<Generation> {
  const options = await withDefaults(project, given);
  const write = { sft: run, preference: runPairs, attempts: runAttempts }[options.mode!];
  const cachePath = project.path(project.config.tool.cache_path);
  const inputs = [options.input, ...inputsOf(project)];
  using output = await Output.lock(options.output, modeOf(options), inputs);
  const runWith = (cache: Cache) => {
    const source = {
      recorder: new Recording(cache),
      open: true,
      asksModels: true,
      mode: modeOf(options),
    };
    return interruptible(
      (signal) => write(project, options, output, source, signal),
      options.signal,
    );
  };
  if (options.cache === false) return await withTemporaryCache(output, runWith);
  using cache = new Cache(cachePath);
  return await runWith(cache);
}

/** Writes the same traces again from a cache, with no network. It never changes the cache. */
export async function replay(project: Project, options: ReplayOptions): Promise<Generation> {
  const { cache: path = project.path(project.config.tool.cache_path) } = options;
  using cache = new Cache(path, { readOnly: true });
  const inputs = [options.input, path, ...inputsOf(project)];
  using output = await Output.lock(options.output, "replace", inputs);
  const from = (source: Omit<ReplySource, "mode">) =>
    interruptible(
      (signal) => run(project, options, output, { ...source, mode: "replace" }, signal),
      options.signal,
    );
  if (cache.holdsModelReplies()) {
    return await from({ recorder: new Replaying(cache), open: false, asksModels: false });
  }
  await announce(
    `${path} holds no teacher replies, like any cache of tool-trainer's. Its searches are used, ` +
      "but the teacher is called live, so the words may differ from the first time.",
  );
  return await withTemporaryCache(output, (own) => {
    const recorder = new Replaying(cache, new Recording(own));
    return from({ recorder, open: false, asksModels: true, recordedQueries: cache });
  });
}
