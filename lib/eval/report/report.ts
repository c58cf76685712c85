import { TooltutorError } from "../../base/errors.ts";
import { table } from "../../display/table.ts";
import { prose, sideBySide, stack, type View, Viewable } from "../../display/view.ts";
import { isSplit } from "../benchmarks/load.ts";
import { failuresOf, type ScoredRow } from "../scored_row.ts";
import { modelsOf, type Summary } from "../summary.ts";
import { curveView, reliabilityView } from "./curves.ts";
import { titleOf } from "./format.ts";
import { lossesView } from "./losses.ts";
import { matrixView } from "./matrix.ts";
import { excludedNotes } from "./notes.ts";
import {
  argumentRows,
  categoriesTitle,
  categoryRows,
  differenceLines,
  differencesView,
  failureRows,
  forgottenRows,
  headline,
  metricRows,
  scoreRows,
} from "./tables.ts";

export class Report extends Viewable {
  constructor(
    readonly summary: Summary,
    /** Each model's rows. */
    readonly rows: Record<string, ScoredRow[]>,
    readonly folder: string,
  ) {
    super();
  }

  #sample(): string {
    const { n, n_available, benchmark } = this.summary;
    return `${n} of ${n_available} ${benchmark} rows, with 95% intervals`;
  }

  /** The share of tasks done and the balanced accuracy of the decision, beside the baselines. */
  scores(): View {
    return table(scoreRows(this.summary), { title: this.#sample() });
  }

  /** Where each model loses rows, from the decision to the answer. */
  losses(): View {
    const views = modelsOf(this.summary)
      .flatMap(({ model, task }) => task ? lossesView(model, task.verdicts) : []);
    return views.length ? sideBySide(views) : prose(["No row has a verdict."]);
  }

  /** Each model's confusion matrix, side by side. */
  confusion(): View {
    return sideBySide(modelsOf(this.summary).map((of) => matrixView(of, this.rows[of.model])));
  }

  /** Every metric that applies, with its interval. */
  metrics(): View {
    return table(metricRows(modelsOf(this.summary)), { title: this.#sample() });
  }

  /** The share done in each part of the benchmark. */
  categories(): View {
    const models = modelsOf(this.summary);
    return table(categoryRows(models), { title: categoriesTitle(models) });
  }

  /** For each tool, how often the last model left out, added or got wrong each argument. */
  arguments({ limit = 20 }: { limit?: number } = {}): View {
    const title = `${titleOf(this.summary.model)}: mistakes in arguments`;
    return table(argumentRows(this.summary), { title, limit });
  }

  /** The last model against each other one, row by row. */
  differences(): View {
    return stack(this.summary.differences.map(differencesView));
  }

  /** What another model answers rightly from memory, and the last one does not. */
  forgotten({ limit = 20 }: { limit?: number } = {}): View {
    return stack(this.summary.differences.map((difference) => {
      const title = `${titleOf(difference.against)} knows these, and ${
        titleOf(difference.model)
      } does not`;
      return table(forgottenRows(difference, this.rows), { title, limit });
    }));
  }

  /** Accuracy against searches a question, as the threshold moves. */
  curve(): View {
    return curveView(modelsOf(this.summary));
  }

  /** Whether the chance of a call means what it says. */
  reliability(): View {
    return reliabilityView(modelsOf(this.summary));
  }

  /** The rows that a model did not finish, or those of them with one verdict. */
  mistakes(
    { model = this.summary.model, limit = 20, verdict }: {
      model?: string;
      limit?: number;
      verdict?: ScoredRow["verdict"];
    } = {},
  ): View {
    const rows = this.rows[model];
    if (!rows) {
      const names = Object.keys(this.rows).join(" and ");
      throw new TooltutorError(`This report has no model "${model}". It has ${names}.`);
    }
    const wrong = failuresOf(rows).filter((row) => !verdict || row.verdict === verdict);
    return table(failureRows(wrong), { title: `${titleOf(model)}: ${wrong.length} wrong`, limit });
  }

  view(): View {
    const { task, n_labelled, categories, argument_mistakes, differences, benchmark } =
      this.summary;
    return stack([
      prose([headline(this.summary), ...excludedNotes(this.summary)]),
      this.scores(),
      task && this.losses(),
      n_labelled > 0 && this.confusion(),
      task && Object.keys(categories).length > 0 && this.categories(),
      argument_mistakes.length > 0 && this.arguments({ limit: 8 }),
      !isSplit(benchmark) && this.metrics(),
      differences.length > 0 && prose(differences.flatMap(differenceLines)),
    ].filter((view) => view !== null && view !== false));
  }
}
