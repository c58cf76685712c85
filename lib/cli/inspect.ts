import type { Command } from "commander";
import { closest } from "fastest-levenshtein";
import { TooltutorError } from "../base/errors.ts";
import { table } from "../display/table.ts";
import { prose } from "../display/view.ts";
import { type Imported, type ImportedPairs, importPairs, importTraces } from "../traces/import.ts";
import { type Pair, traceOfPair } from "../traces/pair.ts";
import { holdsPairs } from "../traces/read.ts";
import { callsOf, isLearned, subjectOf, type Trace } from "../traces/trace.ts";
import { linesOf, showPair, showTrace } from "../traces/view.ts";
import { print } from "./json.ts";
import { defaultToolSpecs, projectCommand } from "./shared.ts";

const CELL_LENGTH = 44;

function short(text: string): string {
  const letters = [...text.slice(0, 4 * CELL_LENGTH).replace(/\s+/g, " ").trim()];
  return letters.slice(0, CELL_LENGTH).join("") + (letters.length > CELL_LENGTH ? "…" : "");
}

function overviewOf(trace: Trace): Record<string, unknown> {
  return {
    id: trace.id,
    question: short(subjectOf(trace)),
    calls: trace.messages.filter(isLearned).flatMap(callsOf).length,
    reason: short(String(trace.labels?.search_reason ?? "")),
    answer: short(trace.messages.findLast(isLearned)?.content ?? ""),
  };
}

function inFull(trace: Trace): unknown[] {
  const labels = Object.entries(trace.labels ?? {}).map(([name, value]) => `${name}: ${value}`);
  return [prose([`id: ${trace.id}`, ...labels]), showTrace(trace)];
}

function pairOverview(pair: Pair): Record<string, unknown> {
  const [chosen, rejected] = [pair.chosen, pair.rejected]
    .map((turn) => short(linesOf(turn).map((line) => line.text).join(" ")));
  return { id: pair.id, question: short(subjectOf(traceOfPair(pair))), chosen, rejected };
}

function pairInFull(pair: Pair): unknown[] {
  const { mistake } = pair.metadata;
  return [prose([`id: ${pair.id}`, ...mistake ? [`mistake: ${mistake}`] : []]), showPair(pair)];
}

interface Listing<Row> {
  noun: string;
  rows: Row[];
  overview(row: Row): Record<string, unknown>;
  full(row: Row): unknown[];
}

function show<Row extends { id: string }>(
  imported: Imported | ImportedPairs,
  { noun, rows, overview, full }: Listing<Row>,
  { json, id }: { json?: boolean; id?: string },
): void {
  const { source, rejected, notes } = imported;
  if (id === undefined) {
    const lines = rows.map(overview);
    const first = ["The first in full (--id shows another):", ...full(rows[0])];
    const data = { [`${noun}s`]: lines, rejected, ...noun === "pair" && { notes } };
    return print(json, data, [imported, table(lines), ...first]);
  }
  const row = rows.find((row) => row.id === id);
  if (row) return print(json, row, full(row));
  throw new TooltutorError(
    `${source} has no ${noun} with the id "${id}". Did you mean ` +
      `${closest(id, rows.map((row) => row.id))}?` +
      (rejected.length ? `\n${imported.view()}` : ""),
  );
}

export function addInspect(tt: Command): void {
  projectCommand(tt, "inspect", "list a file's traces or pairs, or show one in full")
    .argument("<file>", "traces or pairs in any format")
    .option("--id <id>", "the one to show")
    .action(async (file: string, { config, ...options }) => {
      const tools = await defaultToolSpecs(config);
      if (await holdsPairs(file)) {
        const read = await importPairs(file, { tools });
        const views = { overview: pairOverview, full: pairInFull };
        return show(read, { noun: "pair", rows: read.pairs, ...views }, options);
      }
      const read = await importTraces(file, { tools });
      show(read, { noun: "trace", rows: read.traces, overview: overviewOf, full: inFull }, options);
    });
}
