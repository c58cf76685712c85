import pl, { type DataFrame } from "nodejs-polars";
import { chart } from "../display/chart.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import {
  ANSWER,
  isConversation,
  lastDecision,
  scorablePart,
  skillOf,
  subjectOf,
  type Trace,
} from "../traces/trace.ts";
import { toolClasses } from "./decisions.ts";
import { madeView } from "./made/view.ts";
import { type LeftOut, SPLIT_NAMES, type Splits, topicOf } from "./split.ts";

/** Each trace's right decision. Of many tools, the rarer ones share a name. */
function decider(traces: Trace[]): (trace: Trace) => string {
  const { own, hasOthers } = toolClasses(traces);
  return (trace) => {
    if (!isConversation(trace)) return "plain text";
    const scorable = scorablePart(trace);
    if (!scorable) return "no decision";
    const { decision } = lastDecision(scorable);
    if (!hasOthers || decision === ANSWER || own.includes(decision)) return decision;
    return own.length ? "other tools" : "call a tool";
  };
}

/** A project's traces, split by topic. */
export class Dataset extends Viewable {
  readonly train: Trace[];
  readonly validation: Trace[];
  readonly test: Trace[];
  readonly leftOut: LeftOut[];

  constructor({ train, validation, test, leftOut }: Splits) {
    super();
    this.leftOut = leftOut;
    this.train = train;
    this.validation = validation;
    this.test = test;
  }

  /** One row a trace: id, split, topic, skill, kind, decision, words (asked) and turns. */
  frame(): DataFrame {
    const decisionOf = decider(SPLIT_NAMES.flatMap((split) => this[split]));
    const rows = SPLIT_NAMES.flatMap((split) =>
      this[split].map((trace) => ({
        id: trace.id,
        split,
        topic: topicOf(trace),
        skill: skillOf(trace),
        kind: String(trace.metadata.kind ?? ""),
        decision: decisionOf(trace),
        words: subjectOf(trace).trim().split(/\s+/).length,
        turns: trace.messages.length,
      }))
    );
    return pl.DataFrame(rows);
  }

  /** Traces, topics and right decisions in each split. */
  counts(): Record<string, string | number>[] {
    const decisionOf = decider(SPLIT_NAMES.flatMap((split) => this[split]));
    const decisions = [...new Set(SPLIT_NAMES.flatMap((s) => this[s].map(decisionOf)))].sort();
    return SPLIT_NAMES.map((split) => {
      const groups = Map.groupBy(this[split], decisionOf);
      return {
        split,
        traces: this[split].length,
        topics: new Set(this[split].map(topicOf)).size,
        ...Object.fromEntries(decisions.map((name) => [name, groups.get(name)?.length ?? 0])),
      };
    });
  }

  view(): View {
    return table(this.counts());
  }

  /** The examples that `data.augment` made, with `shown` of each kind. */
  made(shown = 3): View {
    return madeView(this.train, shown);
  }

  /** Traces of each kind, coloured by the right decision. */
  balance(): View {
    return chart("Traces by kind and right decision", this.#countBy("kind", "decision"), {
      mark: "bar",
      encoding: {
        y: { field: "kind", type: "nominal", sort: "-x" },
        x: { field: "traces", type: "quantitative" },
        color: { field: "decision", type: "nominal" },
      },
    });
  }

  /** Question length by decision. If the curves differ, a model could decide by length alone. */
  lengths(): View {
    return chart("Words in the question", this.#countBy("words", "decision"), {
      mark: { type: "line", point: true },
      encoding: {
        x: { field: "words", type: "quantitative", axis: { tickMinStep: 1 } },
        y: { field: "traces", type: "quantitative" },
        color: { field: "decision", type: "nominal" },
      },
    });
  }

  #countBy(...columns: string[]): object[] {
    return this.frame().groupBy(columns).agg(pl.col("id").count().alias("traces"))
      .sort(columns).toRecords();
  }
}
