/** report.html: one file that asks for nothing, and runs no script but its own. */
import { createHash } from "node:crypto";
import { chart } from "../../display/chart.ts";
import { type Html, html, tag, TINT } from "../../display/html.ts";
import type { View } from "../../display/view.ts";
import { linesOf, linesView } from "../../traces/view.ts";
import { failuresOf, type ScoredRow } from "../scored_row.ts";
import { modelsOf, type ModelSummary } from "../summary.ts";
import { VERDICTS } from "../verdict.ts";
import { labelOf, titleOf, withInterval } from "./format.ts";
import { lossesView } from "./losses.ts";
import { type Cell, cellsOf, CORNER } from "./matrix.ts";
import { notesOn } from "./notes.ts";
import type { Report } from "./report.ts";
import { callsText, headline } from "./tables.ts";

const STYLE = `
  :root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
  body { max-width: 1000px; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
  .wide { overflow-x: auto; margin: 1.2em 0 }
  table { border-collapse: collapse }
  th, td { padding: 3px 10px; border-bottom: 1px solid #8884; text-align: left }
  details td, .sentences td { overflow-wrap: anywhere }
  img { max-width: 100%; background: white; margin: 8px 0 }
  button { font: inherit; color: inherit; cursor: pointer; min-width: 4em; padding: 3px 10px;
    margin: 2px 0; border: 2px solid transparent; border-radius: 4px; background: #8882 }
  button[aria-pressed=true] { border-color: currentColor }
  details { border-bottom: 1px solid #8884; padding: 4px 0 }
  summary { cursor: pointer }
  summary small { padding: 0 4px; border-radius: 4px; white-space: nowrap }
  details div b { flex: 0 0 6em }
  @media (min-width: 1001px) { .wide:not(.sentences) td { white-space: nowrap } }
  @media (max-width: 1000px) {
    .wide table { font-size: 13px }
    th, td, td button { padding: 3px 5px }
  }
  @media (max-width: 800px) {
    thead:has(th:nth-child(6)) th + th { writing-mode: vertical-rl; white-space: nowrap }
  }
  @media (max-width: 600px) {
    .wide table { font-size: 12px }
    th, td, td button { padding: 3px 2px; min-width: 1.5em }
    .wide td { border-left: 1px solid #8884; vertical-align: top }
    .wide td:first-child { border-left: 0; overflow-wrap: anywhere; min-width: 6em }
  }`;

const SCRIPT = `
  for (const section of document.querySelectorAll("section")) {
    const buttons = [...section.querySelectorAll("button")];
    const rows = [...section.querySelectorAll("details")];
    for (const button of buttons) button.onclick = () => {
      for (const other of buttons) other.ariaPressed = String(other === button);
      for (const row of rows) row.hidden = !JSON.parse(row.dataset.filters).includes(button.title);
      const shown = rows.filter((row) => !row.hidden).length;
      section.querySelector("output").value = shown + " shown: " + button.title;
    };
  }`;

const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src " +
  `'sha256-${createHash("sha256").update(SCRIPT).digest("base64")}'`;

const FAILURES = "failures";
const cellName = ({ expected, decision }: Cell) => `${expected} → ${decision}`;
const wide = (view: View, kind = "") => html`<div class="wide ${kind}">${view.html}</div>`;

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
        { model: titleOf(model), metric: labelOf(name), value, low, high }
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

/** Earlier turns are grey, since they are the row's and not the model's. A failure is never green. */
function conversation(row: ScoredRow, hasFailed: boolean): View {
  const { earlier = [], question, reply, trajectory } = row;
  const replies = (trajectory ?? [{ role: "assistant", content: reply }]).flatMap(linesOf);
  return linesView([
    ...earlier.flatMap(linesOf).map((line) => ({ ...line, tint: TINT.grey })),
    ...linesOf({ role: "user", content: question }),
    ...replies.map((line) =>
      hasFailed && line.tint === TINT.green ? { ...line, tint: TINT.red } : line
    ),
  ]);
}

/** `filters` are the titles of the buttons that show this row. */
function drillDown(row: ScoredRow, filters: string[]): Html {
  const facts = Object.entries({
    "why": row.why ?? row.problem ?? row.fault,
    "right decision": row.expected,
    "its decision": row.failed ? undefined : row.decision,
    "right calls": callsText(row.gold_calls),
    "right answer": row.gold_answer,
    "judgment": row.judgment && `${labelOf(row.judgment)}. ${row.reason ?? ""}`,
    "answer from memory": row.from_memory?.answer !== row.answer && row.from_memory?.answer,
    "chance of a call": row.call_probability?.toFixed(3),
    "log-probabilities": row.ranking && JSON.stringify(row.ranking.log_probabilities),
    "category": row.category,
  }).filter(([, value]) => value).map(([name, value]) =>
    html`
      <tr>
        <th>${name}</th>
        <td>${value}</td>
      </tr>
    `
  );
  const hasFailed = filters.includes(FAILURES);
  const tint = hasFailed ? TINT.red : TINT.green;
  const verdict = row.verdict && tag("small", `background:${tint}`, labelOf(row.verdict));
  return html`<details data-filters="${JSON.stringify(filters)}" ${!hasFailed && "hidden"}>
    <summary><b>${row.id}</b> ${row.question} ${verdict}</summary>
    ${conversation(row, hasFailed).html}
    <table>${facts}</table>
  </details>`;
}

function modelSection(summary: ModelSummary, rows: ScoredRow[]): Html {
  const { model, task, decision: { recall } } = summary;
  const matrix = cellsOf(summary, rows);
  const button = (cell: Cell) =>
    html`<td><button style="background:${cell.tint}" title="${
      cellName(cell)
    }">${cell.text}</button></td>`;
  const lines = matrix.map((cells) => {
    const { expected } = cells[0];
    return html`<tr><th>${expected}</th>${cells.map(button)}<td>${
      withInterval(recall[expected])
    }</td></tr>`;
  });
  const columns = matrix[0].map(({ decision }) => html`<th>${decision}</th>`);
  const byVerdict = task && VERDICTS.map((name) =>
    html`
      <button title="${labelOf(name)}">${labelOf(name)}: ${task.verdicts[name]}</button>
    `
  );
  const failures = new Set(failuresOf(rows));
  const cellOf = new Map(
    matrix.flat().flatMap((cell) => cell.rows.map((row) => [row, cellName(cell)])),
  );
  const filtersOf = (
    row: ScoredRow,
  ) => [cellOf.get(row) ?? "", labelOf(row.verdict ?? ""), failures.has(row) ? FAILURES : ""];
  return html`<section>
    <h2>The rows of ${titleOf(model)}</h2>
    ${task && wide(lossesView(model, task.verdicts))}
    <p>Choose a cell or a verdict to see its rows, and a row to see what happened. Green is a right
      decision, and amber a right decision after which some tasks failed.</p>
    <div class="wide"><table>
      <thead><tr><th>${CORNER}</th>${columns}<th>recall</th></tr></thead>${lines}
    </table></div>
    <p><button title="${FAILURES}" aria-pressed="true">All failures</button> ${byVerdict}</p>
    <p><output>${failures.size} shown: ${FAILURES}</output></p>
    ${rows.map((row) => drillDown(row, filtersOf(row)))}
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
  const [last, ...others] = models.toReversed().map((of) => modelSection(of, rows[of.model]));
  const body = html`<h1>${title}</h1>
    <p><strong>${headline(summary)}</strong></p>
    ${wide(report.scores())}
    ${notesOn(summary).map((note) => html`<p>${note}</p>`)}
    ${Object.keys(summary.categories).length > 0 && wide(report.categories())}
    ${
    summary.argument_mistakes.length > 0 && wide(report.arguments({ limit: Infinity }), "sentences")
  }
    ${last}
    <h2>All the figures</h2>
    ${wide(report.metrics())}
    ${wide(report.differences())}
    ${
    summary.differences.some((d) => d.forgotten.length) &&
    wide(report.forgotten({ limit: Infinity }), "sentences")
  }
    ${pictures}
    ${others}`;
  return `<!doctype html>\n<html lang="en">${head.markup}<style>${STYLE}</style>\n` +
    `<body>${body.markup}<script>${SCRIPT}</script></body></html>\n`;
}
