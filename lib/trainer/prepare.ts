import { faultReport, TooltutorError } from "../base/errors.ts";
import { writeJsonLines } from "../base/files.ts";
import { writeOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import type { Dataset } from "../data/dataset.ts";
import { loadData } from "../data/load.ts";
import { isMade } from "../data/made/augment.ts";
import { inMix, unknownInMix } from "../data/mix.ts";
import { loadPairs } from "../data/pairs.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import type { Plan } from "../jobs/records.ts";
import { type Caveat, CAVEATS } from "../tokenize/caveats.ts";
import { type Example, type Tokenized, tokenizeTraces } from "../tokenize/examples.ts";
import { openTokenizer } from "../tokenize/files.ts";
import { tokenizePairs } from "../tokenize/pairs.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import { toolsOverLimit } from "../tokenize/tool_room.ts";
import { toolSetOf } from "../tools/project.ts";
import { someOf } from "../traces/row.ts";
import { isCorrection, type Trace } from "../traces/trace.ts";
import { loadAttempts, tokenizeAttempts } from "./attempt_examples.ts";
import { checkCoverage, checkSplit, classesIn, sample } from "./coverage.ts";
import {
  type DecisionPoints,
  decisionPoints,
  ofBothKinds,
  proseBeforeCalls,
} from "./decision_points.ts";
import { makePlan } from "./plan.ts";
import { openStart, type Start } from "./start.ts";

const IDS_SHOWN = 20;

/** All that a job is made from, checked before any weights are fetched. */
export interface Prepared {
  /** What a row is: "trace", "pair" or "question". */
  noun: string;
  /** A pair or an attempted question appears here and in `traces` as a trace of its right reply. */
  data: Dataset;
  tokenizer: ChatTokenizer;
  /** The traces that will be trained on, with their turns fitted to the chat template. */
  traces: Trace[];
  /** The rows that validation looks at. */
  validation: Trace[];
  examples: Example[];
  plan: Plan;
  start?: Start;
  decisions?: DecisionPoints;
  /** The share of learned calls that have prose before them. */
  proseShare: number;
  warnings: string[];
}

export interface PrepareOptions {
  /** Also tokenizes the rows that sampling leaves out, to find their faults. */
  everyRow?: boolean;
}

function caveatWarning(caveat: Caveat, ids: string[]): string {
  return `${CAVEATS[caveat]}. This is so in: ${someOf(ids, IDS_SHOWN)}`;
}

function warningsOn(
  tokenized: Tokenized & { alike?: string[] },
  noun: string,
  limit: number,
): string[] {
  const { dropped, escaped, flagged, alike = [] } = tokenized;
  const warnings: string[] = [];
  if (dropped.length) {
    warnings.push(
      `${count(dropped.length)} ${noun}s are over training.max_seq_length ` +
        `(${limit}) and are left out. Raise it or shorten them: ` +
        someOf(dropped.map(({ id, tokens }) => `${id} (${tokens} tokens)`), IDS_SHOWN),
    );
  }
  if (alike.length) {
    warnings.push(
      "The rejected reply has no token that differs from the chosen one's, so these pairs are " +
        `left out: ${alike.join(", ")}`,
    );
  }
  if (escaped.length) {
    warnings.push(
      "Text that spells a control token was broken up with a zero-width space in: " +
        escaped.join(", "),
    );
  }
  for (const [caveat, ids] of Object.entries(flagged)) {
    warnings.push(caveatWarning(caveat as Caveat, ids));
  }
  return warnings;
}

async function showMade(project: Project, data: Dataset): Promise<void> {
  const path = project.output("made.jsonl");
  await writeOutput(path, "train", (draft) => writeJsonLines(draft, data.train.filter(isMade)));
  await announce(`${data.made(2).text}\nAll are in ${path}.`);
}

function feedbackOf(project: Project) {
  const { method } = project.config.training;
  if (method !== "sft") return method === "dpo" ? loadPairs(project) : loadAttempts(project);
}

/** Too many tools make every trace too long, which would take minutes to find out one by one. */
async function checkRoom(project: Project, tokenizer: ChatTokenizer, data: Dataset): Promise<void> {
  const { specs, own } = await toolSetOf(project);
  const offering = data.train.filter(({ tools }) => tools.length >= specs.length);
  if (!own?.length || offering.length <= data.train.length / 2) return;
  const limit = { tokens: project.config.training.max_seq_length, isSetting: true };
  const crowded = toolsOverLimit(tokenizer, specs, limit);
  if (crowded) throw new TooltutorError(crowded);
}

export async function prepare(
  project: Project,
  { everyRow }: PrepareOptions = {},
): Promise<Prepared> {
  const { training, data: files } = project.config;
  const paired = await feedbackOf(project);
  const [data, noun] = paired ? [paired.data, paired.noun] : [await loadData(project), "trace"];
  if (!paired && files.augment) await showMade(project, data);
  const tokenizer = await openTokenizer(project);
  await checkRoom(project, tokenizer, data);
  const start = await openStart(project, tokenizer);
  if (!paired) checkSplit(data);
  const mix = paired ? null : training.mix;
  const classes = classesIn(inMix(data.train, mix).order);
  const chosen = sample(data.train, training.max_traces, training.seed, classes, mix);
  const checked = sample(data.validation, training.validation_traces, 0, undefined, mix);
  const spare = everyRow ? [...data.train, ...data.validation] : [];
  const rows = [...new Set([...chosen, ...checked, ...spare])];
  const maxLength = training.max_seq_length;
  const options = { maxLength, decisionWeight: training.decision_weight };
  const tokenized = !paired
    ? tokenizeTraces(tokenizer, rows, options)
    : "pairs" in paired
    ? tokenizePairs(tokenizer, rows.map(({ id }) => paired.pairs.get(id)!), options)
    : tokenizeAttempts(tokenizer, rows.map(({ id }) => paired.groups.get(id)!), {
      maxLength,
      signed: training.method === "grpo",
    });
  const { examples, kept, dropped, faults } = tokenized;
  const source = paired?.path ??
    [files.traces, ...files.more_traces ?? []].map((file) => project.path(file)).join(" or ");
  if (faults.length) throw faultReport(source, faults);

  const warnings = [
    ...warningsOn(tokenized, noun, maxLength),
    ...unknownInMix(data.train, mix),
    ...paired?.warnings ?? [],
    ...start?.warnings ?? [],
  ];
  const fits = new Set(kept);
  const [traces, validation] = [chosen, checked].map((all) => all.filter((t) => fits.has(t.id)));
  if (!traces.length) {
    throw new TooltutorError(`${source}: No ${noun} is left to train on. ${warnings[0] ?? ""}`);
  }
  warnings.push(...checkCoverage(classes, { noun, source, chosen, dropped }, training));
  if (paired?.traces?.train.some(isCorrection)) {
    warnings.push("Corrections from chat are learned only by `tt train --method sft`.");
  }
  if (!validation.length && training.keep_best) {
    throw new TooltutorError(
      `training.keep_best chooses by validation, and no ${noun} is left for that. Raise ` +
        "data.validation_share and training.validation_traces, or turn it off.",
    );
  }
  if (!validation.length && training.validation_traces > 0) {
    warnings.push(`No ${noun} is left for validation, so there will be no validation loss.`);
  }

  // Prose before calls disables the decision threshold, so count only what the template keeps.
  const learned = traces.map((trace) => ({ ...trace, messages: tokenizer.fit(trace.messages) }));
  const proseShare = Math.max(proseBeforeCalls(learned), start?.origin?.prose_before_calls ?? 0);
  // Pairs hold only what a model got wrong, so they are no fair sample of its decisions.
  const heldOut = sample((paired?.traces ?? data).validation, Infinity, 0, undefined, mix);
  const deciding = ofBothKinds(heldOut, training.validation_traces);
  const points = decisionPoints(tokenizer, deciding, { maxLength, proseShare });
  if (typeof points === "string" && training.keep_best) {
    warnings.push(`training.keep_best goes by validation loss alone, since ${points}.`);
  }
  for (const warning of warnings) await announce(warning);
  const corrections = traces.filter(isCorrection).length;
  if (corrections) {
    await announce(
      `Corrections from chat to train on: ${corrections}. \`tt corrections\` lists them.`,
    );
  }
  const plan = makePlan(traces.map((t) => t.id), validation.map((t) => t.id), training);
  const decisions = typeof points === "string" ? undefined : points;
  return {
    noun,
    data,
    tokenizer,
    traces: learned,
    validation: [...new Set([...validation, ...deciding])],
    examples,
    plan,
    start,
    decisions,
    proseShare,
    warnings,
  };
}
