import { chart } from "../../display/chart.ts";
import { prose, type View } from "../../display/view.ts";
import { alwaysLabel, type CurvePoint } from "../curve.ts";
import type { ModelSummary } from "../summary.ts";
import { titleOf } from "./format.ts";

const color = { field: "model", type: "nominal", title: null, legend: { orient: "bottom" } };
const share = (field: string, title: string) => (
  { field, title, type: "quantitative", scale: { domain: [0, 1] } }
);
const bounds = { y: { field: "low", type: "quantitative" }, y2: { field: "high" } };

const NO_CHANCE =
  "There is nothing to draw. It takes labelled rows, and a local model that opens " +
  "its replies with its calls.";

export function curveView(models: Pick<ModelSummary, "model" | "curve">[]): View {
  const drawn = models.filter(({ curve }) => curve);
  if (!drawn.length) return prose([NO_CHANCE]);
  const rows = drawn.flatMap(({ model, curve }, at) => {
    const row = ({ threshold, accuracy, searches_per_question }: CurvePoint, label = "") => ({
      model: titleOf(model),
      threshold,
      accuracy: accuracy.value,
      low: accuracy.interval[0],
      high: accuracy.interval[1],
      searches: searches_per_question,
      label,
    });
    const { points, in_force } = curve!;
    // One model's labels are enough, and two models' would overlap.
    const labels = at < drawn.length - 1 ? [] : [
      row(points[0], "never search"),
      row(points.at(-1)!, alwaysLabel(points.at(-1)!)),
      row(in_force, `threshold ${+in_force.threshold.toPrecision(2)}`),
    ];
    return [...points.map((point) => row(point)), ...labels];
  });
  const only = (labelled: boolean) => [{ filter: `datum.label ${labelled ? "!=" : "=="} ''` }];
  const order = { field: "threshold", sort: "descending" };
  const align = {
    expr: "datum.threshold == 1 ? 'left' : datum.threshold == 0 ? 'right' : 'center'",
  };
  return chart("Accuracy against searches, as the threshold moves", rows, {
    encoding: {
      x: { field: "searches", type: "quantitative", title: "searches a question" },
      y: share("accuracy", `${drawn[0].curve!.measure} accuracy`),
      color,
    },
    layer: [
      { transform: only(false), mark: { type: "line", tooltip: true }, encoding: { order } },
      { transform: only(true), mark: "rule", encoding: bounds },
      { transform: only(true), mark: { type: "point", filled: true, size: 70 } },
      {
        transform: only(true),
        mark: { type: "text", dy: 12, align },
        encoding: { text: { field: "label" }, y: bounds.y },
      },
    ],
  });
}

export function reliabilityView(models: Pick<ModelSummary, "model" | "reliability">[]): View {
  const rows = models.flatMap(({ model, reliability }) =>
    reliability.map(({ chance, needed: { value, interval: [low, high], n } }) => (
      { model: titleOf(model), chance, needed: value, low, high, rows: n }
    ))
  );
  if (!rows.length) return prose([NO_CHANCE]);
  const size = { field: "rows", type: "quantitative", legend: null };
  return chart("Reliability: a well-calibrated model lies on the diagonal", rows, {
    encoding: {
      x: share("chance", "the model's chance of a call"),
      y: share("needed", "share that needed a call"),
    },
    layer: [
      {
        data: { values: [0, 1].map((end) => ({ chance: end, needed: end })) },
        mark: { type: "line", color: "grey", strokeDash: [4, 4] },
      },
      { mark: { type: "rule", opacity: 0.5 }, encoding: { ...bounds, color } },
      { mark: { type: "point", filled: true, tooltip: true }, encoding: { color, size } },
    ],
  });
}
