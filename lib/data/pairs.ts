/** The pairs that a DPO job trains and validates on. */
import { existsSync } from "node:fs";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { toolSetOf } from "../tools/project.ts";
import { type Pair, traceOfPair } from "../traces/pair.ts";
import { holdsTraces, readPairs } from "../traces/read.ts";
import { someOf } from "../traces/row.ts";
import { isHubSource } from "../traces/source.ts";
import { isConversation, questionKey, type Trace } from "../traces/trace.ts";
import { Dataset } from "./dataset.ts";
import { loadData } from "./load.ts";
import { splitTraces } from "./split.ts";

export interface PairData {
  /** Each pair as the trace that ends with its chosen reply. */
  data: Dataset;
  pairs: Map<string, Pair>;
  /** The project's traces, if it has any. */
  traces?: Dataset;
  warnings: string[];
}

const exists = (path: string) => isHubSource(path) || existsSync(path);

/** A project may have only pairs, or only questions. */
export async function tracesIfAny(project: Project): Promise<Dataset | undefined> {
  const path = project.path(project.config.data.traces);
  return exists(path) && await holdsTraces(path) ? await loadData(project) : undefined;
}

/** Makes a test of whether any turn of a trace asks a validation or test trace's question. */
function heldOutTest({ validation, test }: Dataset): (trace: Trace) => boolean {
  const heldOut = [...validation, ...test].filter(isConversation);
  const keys = new Set(heldOut.map(({ messages }) => questionKey(messages)));
  return ({ messages }) =>
    messages.some(({ role }, at) =>
      role === "user" && keys.has(questionKey(messages.slice(0, at + 1)))
    );
}

export async function loadPairs(project: Project): Promise<PairData> {
  const { data: settings, training } = project.config;
  const path = project.path(settings.pairs);
  if (!exists(path)) {
    throw new TooltutorError(
      `DPO trains on pairs, and there is no ${path}. Make it with ` +
        "`tt generate --mode preference`, or name yours with data.pairs or --data.",
    );
  }
  const all = await readPairs(path, (await toolSetOf(project)).specs);
  const traces = await tracesIfAny(project);
  const isHeldOut = traces && heldOutTest(traces);
  const { free = [], held = [] } = Object.groupBy(
    all.map((pair) => traceOfPair(pair)),
    (trace) => isHeldOut?.(trace) ? "held" : "free",
  );
  const share = Math.min(settings.validation_share, training.validation_traces / all.length);
  const splits = splitTraces(free, { ...settings, validation_share: share, test_share: 0 });
  const reasons = {
    "ask a question of the project's validation or test traces": held,
    "were dealt to validation, but repeat a training pair's question": splits.repeated,
  };
  const warnings = Object.entries(reasons).filter(([, rows]) => rows.length).map(([why, rows]) =>
    `${count(rows.length)} pairs ${why}, and are left out: ${someOf(rows.map(({ id }) => id))}`
  );
  const pairs = new Map(all.map((pair) => [pair.id, pair]));
  return { data: new Dataset(splits), pairs, traces, warnings };
}
