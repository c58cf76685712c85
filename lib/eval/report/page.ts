/** report.html: one file that asks for nothing, and runs no script but its own. */
import { createHash } from "node:crypto";
import { chart } from "../../display/chart.ts";
import { type Html, html } from "../../display/html.ts";
import type { View } from "../../display/view.ts";
import { showTrace } from "../../traces/view.ts";
import { coarsely } from "../classes.ts";
import { type Decided, isRight, UNLABELLED } from "../score.ts";
import { isFailure, type ScoredRow } from "../scored_row.ts";
import type { ModelSummary } from "../summary.ts";
import { modelsOf, titleOf, withInterval } from "./matrix.ts";
import { notesOn } from "./notes.ts";
import type { Report } from "./report.ts";

const STYLE = `
  :root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
  body { max-width: 1000px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
  table { border-collapse: collapse }
  th, td { padding: 3px 10px; border-bottom: 1px solid #8884; text-align: left }
  img { max-width: 100%; background: white; margin: 8px 0 }
  button { font: inherit; color: inherit; cursor: pointer; min-width: 4em; padding: 3px 10px;
    border: 2px solid transparent; border-radius: 4px; background: #8882 }
  button.right { background: #28aa5a55 }
  button.wrong { background: #dc3c3c55 }
  button[aria-pressed=true] { border-color: currentColor }
  details { border-bottom: 1px solid #8884; padding: 4px 0 }
  summary { cursor: pointer }
  details div b { flex: 0 0 6em }`;

const SCRIPT = `
  for (const section of document.querySelectorAll("section")) {
    const buttons = [...section.querySelectorAll("button")];
    const rows = [...section.querySelectorAll("details")];
    for (const button of buttons) button.onclick = () => {
      const { cell } = button.dataset;
      for (const other of buttons) other.ariaPressed = String(other === button);
      for (const row of rows) {
        row.hidden = cell ? row.dataset.cell !== cell : row.dataset.failure !== "true";
      }
      const shown = rows.filter((row) => !row.hidden).length;
      section.querySelector("output").value = shown + " shown: " + button.title;
    };
  }`;

const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src " +
  `'sha256-${createHash("sha256").update(SCRIPT).digest("base64")}'`;

const cellName = ({ expected = UNLABELLED, decision }: Decided) => `${expected} → ${decision}`;

/** As an image, in which nothing can run. */
async function picture(view: View): Promise<Html | false> {
  const svg = (await view.bundle())["image/svg+xml"];
  if (typeof svg !== "string") return false;
  const address = `data:image/svg+xml,${encodeURIComponent(svg.toWellFormed())}`;
  return html`<img alt="${view.text}" src="${address}">`;
}

function sharesChart(models: ModelSummary[]): View {
  const rows = models.flatMap(({ model, metrics }) =>
    Object.entries(metrics).filter(([name]) => !/^(latency|tokens|dollars|searches)/.test(name))
      .map(([name, { value, interval: [low, high] }]) => (
        { model: titleOf(model), metric: name.replaceAll("_", " "), value, low, high }
      ))
  );
  const x = (field: string) => ({
    field,
    type: "quantitative",
    title: null,
    scale: { domain: [0, 1] },
  });
  return chart("Shares, with 95% intervals", rows, {
    height: { step: 14 },
    encoding: {
      y: { field: "metric", sort: null, title: null, axis: { labelLimit: 300 } },
      yOffset: { field: "model" },
      color: { field: "model", title: null, legend: { orient: "bottom" } },
    },
    layer: [
      { mark: "rule", encoding: { x: x("low"), x2: { field: "high" } } },
      { mark: { type: "point", filled: true, size: 60 }, encoding: { x: x("value") } },
    ],
  });
}

function drillDown(row: ScoredRow, cell: string): Html {
  const facts = Object.entries({
    "right answer": row.gold_answer,
    "judgment": row.judgment?.replace("_", " "),
    "reason": row.reason,
    "problem": row.problem ?? row.fault,
    "right decision": row.expected,
    "its decision": row.failed ? undefined : row.decision,
    "chance of a call": row.call_probability?.toFixed(3),
    "log-probabilities": row.ranking && JSON.stringify(row.ranking.log_probabilities),
    "category": row.category,
  }).filter(([, value]) => value);
  const replies = row.trajectory ?? [{ role: "assistant", content: row.reply }];
  const failure = isFailure(row);
  return html`<details data-cell="${cell}" data-failure="${String(failure)}" ${
    !failure && "hidden"
  }>
    <summary><b>${row.id}</b> ${row.question}</summary>
    ${showTrace({ messages: replies }).html}
    <table>${
    facts.map(([name, value]) =>
      html`
        <tr>
          <th>${name}</th>
          <td>${value}</td>
        </tr>
      `
    )
  }</table>
  </details>`;
}

function modelSection({ model, decision }: ModelSummary, rows: ScoredRow[]): Html {
  const { scores: { confusion, recall }, cellOf } = coarsely(decision, rows);
  const columns = Object.keys(Object.values(confusion)[0]);
  const lines = Object.entries(confusion).map(([expected, counts]) => {
    const cells = columns.map((decision) => {
      const name = cellName({ expected, decision });
      const tint = isRight({ expected, decision }) ? "right" : "wrong";
      const kind = counts[decision] > 0 && expected !== UNLABELLED && tint;
      return html`<td><button class="${kind}" data-cell="${name}" title="${name}">${
        counts[decision]
      }</button></td>`;
    });
    return html`<tr><th>${expected}</th>${cells}<td>${withInterval(recall[expected])}</td></tr>`;
  });
  return html`<section>
    <h2>The rows of ${titleOf(model)}</h2>
    <p>Choose a cell to see its rows, and a row to see what happened.</p>
    <table>
      <tr><th>right ↓ chosen →</th>${
    columns.map((name) => html`<th>${name}</th>`)
  }<th>recall</th></tr>
      ${lines}
    </table>
    <p>
      <button title="failures" aria-pressed="true">All failures</button>
      <output>${rows.filter(isFailure).length} shown: failures</output>
    </p>
    ${rows.map((row) => drillDown(row, row.failed ? "" : cellName(cellOf(row))))}
  </section>`;
}

export async function reportPage(report: Report): Promise<string> {
  const { summary, rows } = report;
  const models = modelsOf(summary);
  const title = `${titleOf(summary.model)} on ${summary.benchmark}`;
  const charts = [sharesChart(models), report.curve(), report.reliability()];
  const pictures = await Promise.all(charts.map(picture));
  const head = html`
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${POLICY}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${title}</title>
  `;
  const body = html`<h1>${title}</h1>
    ${notesOn(summary).map((note) => html`<p>${note}</p>`)}
    ${report.metrics().html}
    ${Object.keys(summary.categories).length > 0 && report.categories().html}
    ${summary.n_labelled > 0 && summary.scored === "decisions" && report.scores().html}
    ${report.differences().html}
    ${pictures}
    ${models.toReversed().map((model) => modelSection(model, rows[model.model]))}`;
  return `<!doctype html>\n<html lang="en">${head.markup}<style>${STYLE}</style>\n` +
    `<body>${body.markup}<script>${SCRIPT}</script></body></html>\n`;
}
