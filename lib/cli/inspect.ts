import type { Command } from "commander";
import { closest } from "fastest-levenshtein";
import { TooltutorError } from "../config/errors.ts";
import { table } from "../display/table.ts";
import { prose } from "../display/view.ts";
import { importTraces } from "../traces/import.ts";
import { callsOf, subjectOf, type Trace } from "../traces/trace.ts";
import { showTrace } from "../traces/view.ts";
import { print, projectCommand, toolsNear } from "./shared.ts";

const CELL_LENGTH = 44;

function short(text: string): string {
  const letters = [...text.slice(0, 4 * CELL_LENGTH).replace(/\s+/g, " ").trim()];
  return letters.slice(0, CELL_LENGTH).join("") + (letters.length > CELL_LENGTH ? "…" : "");
}

function overviewOf(trace: Trace): Record<string, unknown> {
  return {
    id: trace.id,
    question: short(subjectOf(trace)),
    calls: trace.messages.flatMap(callsOf).length,
    reason: short(String(trace.labels?.search_reason ?? "")),
    answer: short(trace.messages.at(-1)?.content ?? ""),
  };
}

function inFull(trace: Trace): unknown[] {
  const labels = Object.entries(trace.labels ?? {}).map(([name, value]) => `${name}: ${value}`);
  return [prose([`id: ${trace.id}`, ...labels]), showTrace(trace)];
}

export function addInspect(tt: Command): void {
  projectCommand(tt, "inspect", "list a file's traces, or show one in full")
    .argument("<file>", "traces in any format")
    .option("--id <id>", "the trace to show")
    .action(async (file: string, { json, config, id }) => {
      const imported = await importTraces(file, { tools: await toolsNear(config) });
      const { traces, rejected } = imported;
      if (id === undefined) {
        const rows = traces.map(overviewOf);
        const first = ["The first in full (--id shows another):", ...inFull(traces[0])];
        return print(json, { traces: rows, rejected }, [imported, table(rows), ...first]);
      }
      const trace = traces.find((trace) => trace.id === id);
      if (trace) return print(json, trace, inFull(trace));
      throw new TooltutorError(
        `${file} has no trace with the id "${id}". Did you mean ` +
          `${closest(id, traces.map((trace) => trace.id))}?` +
          (rejected.length ? `\n${imported.view()}` : ""),
      );
    });
}
