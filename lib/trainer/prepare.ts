import { faultReport, TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { type Caveat, CAVEATS } from "../tokenize/caveats.ts";
import { type Example, tokenizeTraces } from "../tokenize/examples.ts";
import { type ChatTokenizer, openTokenizer } from "../tokenize/tokenizer.ts";
import { loadData } from "../tools/project.ts";
import type { Dataset } from "../traces/dataset.ts";
import { shuffled } from "../traces/split.ts";
import type { Trace } from "../traces/trace.ts";
import { makePlan, type Plan } from "./plan.ts";

const IDS_SHOWN = 20;

/** All that a job is made from, checked before any weights are fetched. */
export interface Prepared {
  data: Dataset;
  tokenizer: ChatTokenizer;
  /** The traces that will be trained on, with their turns as the template takes them. */
  traces: Trace[];
  examples: Example[];
  plan: Plan;
  warnings: string[];
}

function sample(traces: Trace[], limit: number | null, seed: number): Trace[] {
  return shuffled(traces, (trace) => trace.id, seed).slice(0, limit ?? undefined);
}

function caveatWarning(caveat: Caveat, ids: string[]): string {
  const more = ids.length > IDS_SHOWN ? ` and ${count(ids.length - IDS_SHOWN)} more` : "";
  return `${CAVEATS[caveat]}. This is so in: ${ids.slice(0, IDS_SHOWN).join(", ")}${more}`;
}

export async function prepare(project: Project): Promise<Prepared> {
  const { training, data: { traces: file } } = project.config;
  const data = await loadData(project);
  const tokenizer = await openTokenizer(project);
  const chosen = sample(data.train, training.max_traces, training.seed);
  const checked = sample(data.validation, training.validation_traces, 0);
  const { examples, kept, dropped, escaped, flagged, faults } = tokenizeTraces(
    tokenizer,
    [...chosen, ...checked],
    { maxLength: training.max_seq_length, decisionWeight: training.decision_weight },
  );
  if (faults.length) throw faultReport(project.path(file), faults);

  const warnings: string[] = [];
  if (dropped.length) {
    warnings.push(
      `${count(dropped.length)} traces are over training.max_seq_length ` +
        `(${training.max_seq_length}) and are left out. Raise it or shorten them: ` +
        dropped.map(({ id, tokens }) => `${id} (${tokens} tokens)`).join(", "),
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
  const fits = new Set(kept);
  const [traces, validation] = [chosen, checked].map((all) => all.filter((t) => fits.has(t.id)));
  if (!traces.length) throw new TooltutorError(`No trace is left to train on. ${warnings[0]}`);
  if (!validation.length && training.validation_traces > 0) {
    warnings.push("No trace is left for validation, so there will be no validation loss.");
  }
  for (const warning of warnings) await announce(warning);
  const plan = makePlan(traces.map((t) => t.id), validation.map((t) => t.id), training);
  // Prose that the template drops is never learned, so it must not turn the threshold off.
  const learned = traces.map((trace) => ({ ...trace, messages: tokenizer.fit(trace.messages) }));
  return { data, tokenizer, traces: learned, examples, plan, warnings };
}
