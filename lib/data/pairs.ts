/** The pairs that a DPO job trains and validates on. */
import { existsSync } from "node:fs";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { toolSetOf } from "../tools/project.ts";
import { type Pair, traceOfPair } from "../traces/pair.ts";
import { isTrainable, readPairs } from "../traces/read.ts";
import { someOf } from "../traces/row.ts";
import { isHubSource } from "../traces/source.ts";
import type { Trace } from "../traces/trace.ts";
import { Dataset } from "./dataset.ts";
import { loadData } from "./load.ts";
import { leftOutNotes, namesTopic, splitFiles, topicOf } from "./split.ts";
import { sameMeaning, TwinIndex } from "./twins.ts";

/** What a job learns from in place of the project's traces: pairs, or attempted questions. */
export interface Feedback {
  noun: "pair" | "question";
  path: string;
  /** Each row as the trace that ends with its right reply. */
  data: Dataset;
  /** The project's traces, if it has any. */
  traces?: Dataset;
  warnings: string[];
}

const exists = (path: string) => isHubSource(path) || existsSync(path);

/** A project may have only pairs, or only questions. */
export async function tracesIfAny(project: Project): Promise<Dataset | undefined> {
  const path = project.path(project.config.data.traces);
  return exists(path) && await isTrainable(path) ? await loadData(project) : undefined;
}

/** Makes a test of whether a trace has a validation or test trace's topic, or is its twin. */
function heldOutTest({ validation, test }: Dataset, traces: Trace[]): (trace: Trace) => boolean {
  const heldOut = [...validation, ...test];
  const marks = sameMeaning([...heldOut, ...traces]);
  const index = new TwinIndex();
  for (const trace of heldOut) index.add(trace, marks(trace).scored);
  const topics = new Set(heldOut.filter(namesTopic).map(topicOf));
  return (trace) =>
    namesTopic(trace) && topics.has(topicOf(trace)) || Boolean(index.find(marks(trace).taught));
}

/** Holds out some rows for validation, and leaves out those that the project is scored on. */
export async function splitFeedback(
  project: Project,
  rows: Trace[],
  { noun, path }: Pick<Feedback, "noun" | "path">,
): Promise<Feedback> {
  const { data: settings, training } = project.config;
  const traces = await tracesIfAny(project);
  const isHeldOut = traces && heldOutTest(traces, rows);
  const { free = [], held = [] } = Object.groupBy(
    rows,
    (trace) => isHeldOut?.(trace) ? "held" : "free",
  );
  const share = Math.min(settings.validation_share, training.validation_traces / rows.length);
  const splits = splitFiles([free], { ...settings, validation_share: share, test_share: 0 });
  const warnings = leftOutNotes(splits);
  if (held.length) {
    warnings.push(
      `${count(held.length)} ${noun}s share a question or a topic with the project's validation ` +
        `or test traces, and are left out: ${someOf(held.map(({ id }) => id))}`,
    );
  }
  return { noun, path, data: new Dataset(splits), traces, warnings };
}

export async function loadPairs(
  project: Project,
): Promise<Feedback & { pairs: Map<string, Pair> }> {
  const path = project.path(project.config.data.pairs);
  if (!exists(path)) {
    throw new TooltutorError(
      `DPO trains on pairs, and there is no ${path}. Make it with ` +
        "`tt generate --mode preference`, or name yours with data.pairs or --data.",
    );
  }
  const all = await readPairs(path, (await toolSetOf(project)).specs);
  return {
    ...await splitFeedback(project, all.map((pair) => traceOfPair(pair)), { noun: "pair", path }),
    pairs: new Map(all.map((pair) => [pair.id, pair])),
  };
}
