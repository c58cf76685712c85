import { TooltutorError } from "../../base/errors.ts";
import { stack, type View, Viewable } from "../../display/view.ts";
import { type ScoredRow, verdictOf } from "../scored_row.ts";
import type { Summary } from "../summary.ts";
import { curveView, reliabilityView } from "./curves.ts";
import { confusionView, mistakesView, modelsOf, scoresView } from "./matrix.ts";
import { categoriesView, differencesView, metricsView } from "./tables.ts";

export class Report extends Viewable {
  constructor(
    readonly summary: Summary,
    /** Each model's rows. */
    readonly rows: Record<string, ScoredRow[]>,
    readonly folder: string,
  ) {
    super();
  }

  /** Each model's confusion matrix, side by side. */
  confusion(): View {
    return confusionView(this.summary, this.rows);
  }

  /** Balanced accuracy and valid calls, beside the baselines. */
  scores(): View {
    return scoresView(this.summary);
  }

  /** Every metric that applies, with its interval. */
  metrics(): View {
    const { n, n_available, benchmark } = this.summary;
    const title = `${n} of ${n_available} ${benchmark} rows, with 95% intervals`;
    return metricsView(modelsOf(this.summary), title);
  }

  /** Accuracy on each part of the benchmark. */
  categories(): View {
    return categoriesView(modelsOf(this.summary));
  }

  /** The last model against each other one, row by row. */
  differences(): View {
    return stack(this.summary.differences.map(differencesView));
  }

  /** Accuracy against searches a question, as the threshold moves. */
  curve(): View {
    return curveView(modelsOf(this.summary));
  }

  /** Whether the chance of a call means what it says. */
  reliability(): View {
    return reliabilityView(modelsOf(this.summary));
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
    return mistakesView(model, rows.filter((row) => verdictOf(row) === false), limit);
  }

  view(): View {
    const { scored, categories } = this.summary;
    if (scored === "decisions") return stack([this.confusion(), this.scores()]);
    const hasParts = scored === "calls" && Object.keys(categories).length > 0;
    return stack([this.metrics(), ...hasParts ? [this.categories()] : [], this.differences()]);
  }
}
