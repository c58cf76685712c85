import { chart } from "../display/chart.ts";
import { html, tag, TINT } from "../display/html.ts";
import { View } from "../display/view.ts";
import { type InlineCall, interleave, splice, writeCall } from "./inline.ts";

const VERDICT_COLOURS = {
  "kept": "#28a05a",
  "a better call has its place": "#3278dc",
  "gains too little": "#999999",
};
export type Verdict = keyof typeof VERDICT_COLOURS;

interface Annotated {
  text: string;
  calls: InlineCall[];
  problems?: string[];
}

/** Each text with its calls marked, and its problems under it. */
export function annotatedView(texts: Annotated[]): View {
  const marked = (call: InlineCall) =>
    tag("mark", `color:inherit;background:${TINT.amber}`, writeCall(call));
  const blocks = texts.map(({ text, calls, problems = [] }) =>
    tag("div", "margin:4px 0;white-space:pre-wrap;overflow-wrap:anywhere", [
      interleave(text, calls).map((part) => typeof part === "string" ? part : [" ", marked(part)]),
      problems.map((problem) => tag("div", `background:${TINT.red}`, problem)),
    ])
  );
  const lines = texts.flatMap(({ text, calls, problems = [] }) => [
    splice(text, calls),
    ...problems.map((problem) => `  (${problem})`),
  ]);
  return new View(lines.join("\n"), html`${blocks}`);
}

/** One point for each call, in the row of its text, and a line at the threshold. */
export function gainChart(
  calls: (InlineCall & { text: string; gain: number; verdict: Verdict })[],
  threshold: number,
): View {
  const rows = calls.map((call) => ({
    text: call.text,
    call: writeCall(call),
    gain: call.gain,
    verdict: call.verdict,
  }));
  const x = { type: "quantitative", title: "gain: the fall in weighted loss" };
  return chart(`Gain of ${calls.length} calls against the threshold of ${threshold}`, rows, {
    width: 380,
    height: { step: 24 },
    layer: [{
      mark: { type: "point", filled: true, size: 70 },
      encoding: {
        x: { ...x, field: "gain" },
        y: { field: "text", type: "nominal", title: null, sort: null, axis: { labelLimit: 220 } },
        color: {
          field: "verdict",
          type: "nominal",
          title: null,
          scale: { domain: Object.keys(VERDICT_COLOURS), range: Object.values(VERDICT_COLOURS) },
          legend: { orient: "bottom" },
        },
        tooltip: [{ field: "text" }, { field: "call" }, { field: "gain", format: ".2f" }],
      },
    }, {
      data: { values: [{ threshold }] },
      mark: { type: "rule", strokeDash: [4, 4] },
      encoding: { x: { ...x, field: "threshold" } },
    }],
  });
}
