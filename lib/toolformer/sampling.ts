import { greatest } from "d3-array";
import { randomLcg } from "d3-random";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { faultReport } from "../base/errors.ts";
import { writeJsonLines } from "../base/files.ts";
import { checkOutput, writeOutput } from "../config/outputs.ts";
import { issuesOf } from "../base/json.ts";
import { interruptible } from "../display/interrupt.ts";
import { Progress } from "../display/progress.ts";
import { table } from "../display/table.ts";
import { stack, type View, Viewable } from "../display/view.ts";
import type { LocalModel } from "../models/local/local.ts";
import { callGain, type CallLosses } from "./gain.ts";
import { type InlineCall, splice } from "./inline.ts";
import { finishCalls, MAX_PIECE_LENGTH, openings } from "./proposals.ts";
import { failed, runInline, type RunOptions, type Task } from "./task.ts";
import { annotatedView, gainChart, type Verdict } from "./view.ts";

export interface SampleOptions extends RunOptions {
  /** A place is tried if the chance of a call there is above this: the paper's τs, 0.05. */
  minChance?: number;
  /** At most this many places in a text: k, 5. */
  places?: number;
  /** Calls sampled at each: m, 5. */
  samples?: number;
  /** A call is kept if it gains at least this: τf, 1. */
  minGain?: number;
  seed?: number;
}

const requestSchema = z.object({
  texts: z.array(z.string().regex(/\S/, "it is empty").max(MAX_PIECE_LENGTH)).min(1),
  minChance: z.number().min(0).max(1).default(0.05),
  places: z.int().min(1).max(100).default(5),
  samples: z.int().min(1).max(100).default(5),
  minGain: z.number().default(1),
  seed: z.int().default(0),
});
type Settings = Omit<z.output<typeof requestSchema>, "texts">;

export interface ScoredCall extends InlineCall, CallLosses {
  result: string;
  verdict: Verdict;
}

export interface SampledText {
  text: string;
  calls: ScoredCall[];
  /** Samples that were never scored, by cause. */
  dropped: { unclosed: number; repeated: number; failed: number };
}

/** Texts with every call that was sampled for them, and the filter's verdicts. */
export class SampledCalls extends Viewable {
  constructor(readonly texts: SampledText[], readonly minGain: number) {
    super();
  }

  /** The texts that kept a call, without their other calls. */
  #kept(): Pick<SampledText, "text" | "calls">[] {
    return this.texts
      .map(({ text, calls }) => ({ text, calls: calls.filter((c) => c.verdict === "kept") }))
      .filter(({ calls }) => calls.length);
  }

  /** The annotated texts. As in the paper, one that kept no call is not among them. */
  annotated(): string[] {
    return this.#kept().map(({ text, calls }) => splice(text, calls));
  }

  /** Writes them as rows of plain text, which `data.traces` can name. */
  async write(path: string): Promise<void> {
    await checkOutput(path, "annotate", { keepsCopy: true }); // the slow work is already done
    const rows = this.annotated().map((text) => ({ text }));
    await writeOutput(path, "annotate", (draft) => writeJsonLines(draft, rows));
  }

  chart(): View {
    const calls = this.texts.flatMap(({ text, calls }) => calls.map((call) => ({ ...call, text })));
    return gainChart(calls, this.minGain);
  }

  view(): View {
    const tally: Record<string, number> = { kept: 0 };
    const add = (name: string, count: number) => tally[name] = (tally[name] ?? 0) + count;
    for (const { calls, dropped } of this.texts) {
      for (const { verdict } of calls) add(verdict, 1);
      for (const [cause, count] of Object.entries(dropped)) add(cause, count);
    }
    const kept = this.#kept();
    const title = `${kept.length} of ${this.texts.length} texts kept a call. The samples:`;
    return stack([table([tally], { title }), annotatedView(kept)]);
  }
}

async function sampleText(
  model: LocalModel,
  task: Task,
  text: string,
  { minChance, places, samples, minGain, seed }: Settings,
  options: RunOptions,
): Promise<SampledText> {
  const tried = (await openings(model, task, text))
    .filter(({ at, chance }) => chance > minChance && text.slice(at).trim()).slice(0, places)
    // Each sample has its own generator, so the order in which a batch is answered can't matter.
    .flatMap(({ at }) =>
      Array.from({ length: samples }, (_, n) => {
        return { at, random: randomLcg(parseInt(digest([seed, text, at, n]).slice(0, 8), 16)) };
      })
    );
  const { calls, problems } = await finishCalls(model, task, text, tried, options.signal);
  const distinct = [...new Map(calls.map((call) => [`${call.at} ${call.input}`, call])).values()];
  const ran = await Promise.all(distinct.map((c) => runInline(c, [task], { ...options, model })));
  const scored = await Promise.all(
    ran.filter((call) => !failed(call))
      .map(async (call) => ({ ...call, ...await callGain(model, text, call) })),
  );
  const verdictOn = (call: typeof scored[number]): Verdict => {
    if (call.gain < minGain) return "gains too little";
    const best = greatest(scored.filter(({ at }) => at === call.at), ({ gain }) => gain);
    return best === call ? "kept" : "a better call has its place";
  };
  return {
    text,
    calls: scored.map((call) => ({ ...call, verdict: verdictOn(call) })),
    dropped: {
      unclosed: problems.length,
      repeated: calls.length - distinct.length,
      failed: ran.length - scored.length,
    },
  };
}

/** The paper's Toolformer: samples places and calls, runs them, and keeps those that help. */
export async function sampleCalls(
  model: LocalModel,
  task: Task,
  texts: string[],
  options: SampleOptions = {},
): Promise<SampledCalls> {
  const { data: settings, error } = requestSchema.safeParse({ ...options, texts });
  if (!settings) throw faultReport("The request to sample calls", issuesOf(error));
  const { project, toolSeconds } = options;
  await using bar = new Progress(`Sampling ${task.name} calls`, texts.length);
  const sampled: SampledText[] = [];
  await interruptible(async (signal) => {
    for (const text of texts) {
      signal.throwIfAborted();
      sampled.push(await sampleText(model, task, text, settings, { project, toolSeconds, signal }));
      bar.update(sampled.length);
    }
  }, options.signal);
  return new SampledCalls(sampled, settings.minGain);
}
