import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { table } from "../display/table.ts";
import { prose, stack, type View, Viewable } from "../display/view.ts";
import { questionDigest } from "../jobs/records.ts";
import { saveThreshold } from "../models/threshold.ts";
import { alwaysLabel, bestWithin, type CurvePoint, curvePoints } from "./curve.ts";
import { evaluate, type EvaluateOptions, rowsDigest } from "./evaluate.ts";
import { withInterval } from "./report/format.ts";
import { excludedNotes } from "./report/notes.ts";
import type { Report } from "./report/report.ts";

export interface ThresholdOptions
  extends Pick<EvaluateOptions, "curve" | "judge" | "limit" | "signal"> {
  /** The most searches a question, on average. */
  budget: number;
  /** `validation` (the default) or `local:FILE`. */
  benchmark?: string;
}

export class ThresholdChoice extends Viewable {
  constructor(readonly chosen: CurvePoint, readonly budget: number, readonly report: Report) {
    super();
  }

  view(): View {
    const { curve, job, benchmark } = this.report.summary;
    const { points, in_force, measure } = curve!;
    const lines = {
      "never search": points[0],
      "before": in_force,
      "chosen": this.chosen,
      [alwaysLabel(points.at(-1)!)]: points.at(-1)!,
    };
    const rows = Object.entries(lines).map(([rule, point]) => ({
      rule,
      threshold: String(+point.threshold.toPrecision(3)),
      [`${measure} accuracy`]: withInterval(point.accuracy),
      "searches a question": point.searches_per_question.toFixed(2),
    }));
    const title = `The best threshold within ${this.budget} searches a question, on ` +
      `${this.chosen.accuracy.n} ${benchmark} rows`;
    return stack([
      table(rows, { title }),
      prose([
        ...excludedNotes(this.report.summary),
        `It is saved with job ${job}, and chat uses it.`,
      ]),
    ]);
  }
}

/** Finds the tuned model's most accurate threshold within a budget, and saves it with the model. */
export async function chooseThreshold(
  project: Project,
  { budget, benchmark = "validation", ...options }: ThresholdOptions,
): Promise<ThresholdChoice> {
  if (!(budget >= 0 && Number.isFinite(budget))) {
    throw new TooltutorError(`The budget is ${budget}. Give searches a question, such as 0.4.`);
  }
  if (benchmark !== "validation" && !benchmark.startsWith("local:")) {
    throw new TooltutorError(
      `A threshold chosen on ${benchmark} would flatter its score. Use validation or local:FILE.`,
    );
  }
  const report = await evaluate(project, {
    ...options,
    benchmark,
    models: ["tuned"],
    decisionsOnly: !options.curve,
    output: project.output("threshold"),
  });
  const [{ summary }, rows] = [report, report.rows.tuned];
  if (!summary.curve) {
    throw new TooltutorError(
      "No threshold can be chosen. It takes rows that say if they need a search (or answers and " +
        "--curve), the native loop, and a model that writes no prose before its calls.",
    );
  }
  const chosen = bestWithin(curvePoints(rows), budget);
  await saveThreshold(project, {
    format: 1,
    job: summary.job!,
    threshold: chosen.threshold,
    budget,
    benchmark: summary.benchmark,
    rows: rowsDigest(rows),
    questions: rows.map(({ earlier = [], question }) =>
      questionDigest([...earlier, { role: "user", content: question }])
    ),
  });
  if (project.config.chat.threshold !== null) {
    await announce("Take chat.threshold out of the config, or it will overrule the saved one.");
  }
  return new ThresholdChoice(chosen, budget, report);
}
