/** The file of corrected replies. Its user may edit it, so no other byte changes in a write. */
import { existsSync } from "node:fs";
import { appendFile, realpath } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { jsonLines, readText, withLock, writeText } from "../base/files.ts";
import { isRecord, type Span, valuesIn } from "../base/json.ts";
import type { Project } from "../config/project.ts";
import { toolSetOf } from "../tools/project.ts";
import { traceFaults } from "../traces/check.ts";
import { RowLog } from "../traces/formats/log.ts";
import { formatOf } from "../traces/formats/recognise.ts";
import { convertRow } from "../traces/formats/trace_row.ts";
import { lineCounter } from "../traces/json_rows.ts";
import { jsonRow, MAX_FILE_BYTES, withoutNulls } from "../traces/row.ts";
import { isLearned, subjectOf, type ToolSpec, type Trace } from "../traces/trace.ts";
import { linesOf } from "../traces/view.ts";

export const CORRECTIONS_FILE = "data/corrections.jsonl";
/** Takes each row that is replaced or removed, as it may hold the user's edits. */
export const REMOVED_FILE = "data/corrections.removed.jsonl";

/** One row of the file. */
export interface Correction {
  id: string;
  place: string;
  span: Span;
  /** Missing if the row can't be read. `log` then says why. */
  trace?: Trace;
  log: RowLog;
  /** The id of a later correction of the same turn, which is learned in this one's place. */
  outdatedBy?: string;
}

/** Names the turn that was corrected. Earlier replies are left out, as they may change too. */
export function turnId({ messages, text, metadata }: Trace): string {
  const asked = messages.filter(({ role }) => role === "system" || role === "user");
  return `correction-${digest([metadata.corrected_model, text, asked.map((m) => m.content)])}`;
}

/** Each object, even one that an editor has indented. In a damaged file, each line. */
function spansOf(text: string): Span[] {
  const values = valuesIn(text);
  if (values?.every((value) => value.text[0] === "{")) return values;
  return [...text.matchAll(/\S[^\r\n]*/g)].map((line) => ({ start: line.index, text: line[0] }));
}

/** Reads a row as training does. One that the user wrote is taken for a correction too. */
export function readCorrection(json: string, tools: ToolSpec[], log: RowLog): Trace | undefined {
  const { value, fault } = jsonRow("", json);
  const row = isRecord(value) ? withoutNulls(value) : {};
  const format = formatOf(row);
  if (!format) return log.fault(fault ?? 'this is no trace; give it "messages"');
  const trace = convertRow(row, format, `correction-${digest(json)}`, tools, log);
  for (const fault of trace ? traceFaults(trace) : []) log.fault(fault);
  return trace &&
    { ...trace, metadata: { corrected_model: null, ...trace.metadata, always_train: true } };
}

/** A row that the user copied has the id of another, and gets a number after it. */
function takeId(wanted: string, taken: Set<string>): string {
  let id = wanted;
  for (let copy = 2; taken.has(id); copy++) id = `${wanted}-${copy}`;
  taken.add(id);
  return id;
}

function markOutdated(corrections: Correction[]): void {
  const fromChat = corrections.filter(({ trace }) => trace?.metadata.corrected_model);
  const replyOf = ({ trace }: Correction) => trace!.messages.at(-1);
  for (const sameTurn of Map.groupBy(fromChat, ({ trace }) => turnId(trace!)).values()) {
    const newest = sameTurn.at(-1)!;
    for (const one of sameTurn) {
      if (!isDeepStrictEqual(replyOf(one), replyOf(newest))) one.outdatedBy = newest.id;
    }
  }
}

export async function correctionsText(project: Project): Promise<string> {
  const path = project.path(CORRECTIONS_FILE);
  return existsSync(path) ? await readText(path, MAX_FILE_BYTES) : "";
}

/** Every row, the faulty ones included, each with an id of its own. */
export async function readCorrections(project: Project, text?: string): Promise<Correction[]> {
  text ??= await correctionsText(project);
  if (/^\s*\[/.test(text)) {
    throw new TooltutorError(
      `${project.path(CORRECTIONS_FILE)} is a JSON list. Remove its outer [ and ].`,
    );
  }
  const { specs } = await toolSetOf(project);
  const [lineAt, taken] = [lineCounter(text), new Set<string>()];
  const corrections = spansOf(text).map((span): Correction => {
    const log = new RowLog();
    const trace = readCorrection(span.text, specs, log);
    const id = takeId(trace?.id ?? `correction-${digest(span.text)}`, taken);
    return { id, place: `line ${lineAt(span.start)}`, span, log, trace: trace && { ...trace, id } };
  });
  markOutdated(corrections);
  return corrections;
}

/** What the chat page and `tt corrections` list. `problem` says why a row is not learned. */
export function overviewOf({ id, place, span, trace, log, outdatedBy }: Correction) {
  const learned = trace?.messages.filter(isLearned).flatMap(linesOf) ?? [];
  const isWhole = trace && !log.faults.length;
  return {
    id,
    model: String(trace?.metadata.corrected_model ?? ""),
    question: isWhole ? subjectOf(trace) : span.text.slice(0, 200),
    reply: learned.map((line) => line.text).join("\n"),
    problem: isWhole
      ? outdatedBy && `Not learned, since ${outdatedBy} corrects the same turn.`
      : `Training stops at ${place}: ${log.faults.join("; ")}.`,
  };
}

/** Takes out the rows that `choose` gives, and adds a trace under an id that no other row has. */
function rewrite(
  project: Project,
  choose: (all: Correction[]) => Correction[],
  added?: Trace,
): Promise<{ id?: string; removed: number; traces: number }> {
  return withLock(project.output(".corrections.lock"), async () => {
    let text = await correctionsText(project);
    const all = await readCorrections(project, text);
    const gone = choose(all);
    const kept = new Set(all.filter((one) => !gone.includes(one)).map(({ id }) => id));
    for (const { span } of gone) await appendFile(project.path(REMOVED_FILE), `${span.text}\n`);
    for (const { span: { start, text: row } } of gone.toReversed()) {
      text = text.slice(0, start) + text.slice(start + row.length).replace(/^\r?\n/, "");
    }
    const id = added && takeId(added.id, kept);
    if (added) text += (/[^\n]$/.test(text) ? "\n" : "") + jsonLines([{ ...added, id }]);
    const path = project.path(CORRECTIONS_FILE);
    await writeText(await realpath(path).catch(() => path), text); // through a link, if it is one
    return { id, removed: gone.length, traces: kept.size };
  });
}

/** Adds a correction in place of any of the same turn, and of the one with the id `replaces`. */
export function addCorrection(project: Project, trace: Trace, replaces?: string) {
  const isReplaced = (old: Correction) =>
    old.id === replaces || old.trace && turnId(old.trace) === turnId(trace);
  return rewrite(project, (all) => all.filter(isReplaced), trace);
}

/** Removes nothing unless every id is there. */
export function removeCorrections(project: Project, ids: string[]) {
  return rewrite(project, (all) => {
    const missing = ids.find((id) => !all.some((one) => one.id === id));
    if (missing === undefined) return all.filter(({ id }) => ids.includes(id));
    throw new TooltutorError(
      `${project.path(CORRECTIONS_FILE)} has no correction "${missing}". ` +
        "`tt corrections` lists them.",
    );
  });
}
