/** The confusion matrix, in which a right decision is green only as far as its task was done. */
import { TINT } from "../../display/html.ts";
import { table } from "../../display/table.ts";
import type { View } from "../../display/view.ts";
import { cellOf, UNLABELLED } from "../confusion.ts";
import type { ScoredRow } from "../scored_row.ts";
import type { ModelSummary } from "../summary.ts";
import { balanced, titleOf, withInterval } from "./format.ts";

export const CORNER = "right decision \\ chosen";

export interface Cell {
  expected: string;
  decision: string;
  rows: ScoredRow[];
  text: string;
  tint?: string;
}

function drawn(expected: string, decision: string, rows: ScoredRow[], isRight: boolean): Cell {
  const cell = { expected, decision, rows, text: String(rows.length) };
  if (!rows.length || expected === UNLABELLED) return cell;
  const done = rows.filter(({ verdict }) => verdict === "done").length;
  const failed = rows.filter(({ verdict }) => verdict && verdict !== "done").length;
  const tint = !isRight ? TINT.red : failed ? TINT.amber : TINT.green;
  // A malformed first call that the model then mends is done too.
  const isSplit = isRight ? done + failed > 0 : done > 0;
  return { ...cell, tint, ...isSplit && { text: `${rows.length} (${done} done)` } };
}

/** A list of cells for each right decision. */
export function cellsOf({ decision: { confusion } }: ModelSummary, all: ScoredRow[]): Cell[][] {
  const columns = Object.keys(Object.values(confusion)[0]);
  const placed = all.filter((row) => !row.failed).map((row) => ({ row, ...cellOf(row, columns) }));
  return Object.keys(confusion).map((expected) =>
    columns.map((decision) => {
      const here = placed.filter((at) => at.expected === expected && at.decision === decision);
      return drawn(expected, decision, here.map(({ row }) => row), here[0]?.right);
    })
  );
}

export function matrixView(summary: ModelSummary, rows: ScoredRow[]): View {
  const { model, decision, task } = summary;
  const lines = cellsOf(summary, rows);
  const done = task ? `done ${task.done.value.toFixed(2)}, ` : "";
  return table(
    lines.map((cells) => ({
      [CORNER]: cells[0].expected,
      ...Object.fromEntries(cells.map((cell) => [cell.decision, cell.text])),
      recall: withInterval(decision.recall[cells[0].expected]),
    })),
    {
      title: `${titleOf(model)}: ${done}balanced accuracy ${balanced(decision)}`,
      limit: Infinity,
      compact: true,
      tint: (line, column) => lines[line].find((cell) => cell.decision === column)?.tint,
    },
  );
}
