import TextTable from "cli-table3";
import type { DataFrame } from "nodejs-polars";
import { inspect } from "node:util";
import { html, tag } from "./html.ts";
import { printable, View } from "./view.ts";

type Row = Record<string, unknown>;

export interface TableOptions {
  title?: string;
  /** Rows to show; the table says how many it left out. 50 by default. */
  limit?: number;
  /** Smaller type, so that two tables fit across a laptop's notebook. */
  compact?: boolean;
  /** A CSS background for a cell. */
  tint?: (row: number, column: string) => string | undefined;
}

/** A year takes no comma. A count that is taken for one only loses its own. */
function holdsYears(column: string, rows: Row[]): boolean {
  const numbers = rows.map((row) => row[column]).filter((value) => typeof value === "number");
  return /(\b|_)year$/i.test(column) ||
    numbers.every((value) => Number.isInteger(value) && value >= 1000 && value < 2200);
}

function cellText(value: unknown, useGrouping = true): string {
  if (typeof value !== "number") {
    const text = String(value ?? "");
    const isOpaque = typeof value === "object" && text.includes("[object Object]");
    return isOpaque ? inspect(value, { depth: null, compact: true, breakLength: Infinity }) : text;
  }
  // A tiny number of few digits was typed, as a learning rate is. A computed one is rounded.
  const isTyped = Math.abs(value) < 0.001 && Number(value.toPrecision(3)) === value;
  return isTyped && value
    ? String(value)
    : value.toLocaleString("en-US", { maximumFractionDigits: 3, useGrouping });
}

/** Shows records or a Polars frame. Polars' own HTML stops at 50 rows without saying so. */
export function table(data: Row[] | DataFrame, options: TableOptions = {}): View {
  const { title, limit = 50, compact, tint } = options;
  const all: Row[] = Array.isArray(data) ? data : data.toRecords();
  const rows = all.slice(0, limit);
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const note = all.length === 0
    ? "No rows."
    : all.length > limit && `The first ${limit} of ${cellText(all.length)} rows.`;
  const aligns = columns.map((name) => typeof rows[0][name] === "number" ? "right" : "left");
  const grouped = columns.map((name) => !holdsYears(name, rows));
  const cells = rows.map((row) => columns.map((name, x) => cellText(row[name], grouped[x])));

  const text = new TextTable({
    head: columns.map(printable),
    colAligns: aligns,
    style: { head: [], border: [], compact: true },
  });
  text.push(...cells.map((row) => row.map(printable)));

  const size = compact ? ";font-size:11px;font-weight:normal;padding:5px 3px" : "";
  const styles = aligns.map((align) => `text-align:${compact ? "center" : align}${size}`);
  const head = columns.map((name, x) => tag("th", styles[x], name));
  const body = cells.map((row, y) =>
    tag(
      "tr",
      "",
      columns.map((name, x) => {
        const background = tint?.(y, name);
        const style = styles[x] + (background ? `;background:${background}` : "");
        return tag("td", style, row[x]);
      }),
    )
  );
  const grid = tag("table", "margin:4px 0;table-layout:auto", [
    tag("thead", "", tag("tr", "", head)),
    tag("tbody", "", body),
  ]);
  return new View(
    [title, rows.length > 0 && text.toString(), note].filter(Boolean).join("\n"),
    html`${title && tag("b", "", title)}${grid}${note}`,
  );
}
