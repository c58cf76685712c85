import { TooltutorError } from "../config/errors.ts";
import { stack, type View, Viewable } from "../display/view.ts";
import type { RowResult } from "./decide.ts";
import { type DecisionScores, isRight } from "./score.ts";
import type { Rate } from "./statistics.ts";
import { confusionView, mistakesView, scoresView } from "./view.ts";

export interface ModelSummary {
  model: string;
  base_model: string;
  job: string | null;
  /** Null where the model writes prose before its calls, so that no threshold applies. */
  threshold: number | null;
  n_seen_in_training: number;
  decision: DecisionScores;
  greedy: DecisionScores;
  valid_call_rate: Rate | null;
}

/** The contents of summary.json. */
export interface Summary extends ModelSummary {
  format: 1;
  benchmark: string;
  n: number;
  n_labelled: number;
  n_available: number;
  decisions_only: boolean;
  /** True if the replies are those that a job brought back. */
  carried?: boolean;
  compared_with: ModelSummary[];
  baselines: { never_call: DecisionScores; always_call: DecisionScores };
}

export class Report extends Viewable {
  constructor(
    readonly summary: Summary,
    /** Each model's rows. */
    readonly rows: Record<string, RowResult[]>,
    readonly folder: string,
  ) {
    super();
  }

  /** Each model's confusion matrix, side by side. */
  confusion(): View {
    return confusionView(this.summary);
  }

  /** Balanced accuracy and valid calls, beside the baselines. */
  scores(): View {
    return scoresView(this.summary);
  }

  /** The rows that a model got wrong. */
  mistakes(
    { model = this.summary.model, limit = 20 }: { model?: string; limit?: number } = {},
  ): View {
    const rows = this.rows[model];
    if (!rows) {
      const names = Object.keys(this.rows).join(" and ");
      throw new TooltutorError(`This report has no model "${model}". It has ${names}.`);
    }
    return mistakesView(model, rows.filter((row) => row.expected && !isRight(row)), limit);
  }

  view(): View {
    return stack([this.confusion(), this.scores()]);
  }
}
