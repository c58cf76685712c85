import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { faultReport, TooltutorError } from "../base/errors.ts";
import { isRecord, issuesOf } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { MAX_ROW_LENGTH } from "./jsonl.ts";
import { literalIn } from "./literal.ts";
import { plainName, type Raw, type SourceRow, TOO_LONG } from "./row.ts";
import { readSource } from "./source.ts";
import { findHeader, tableRows } from "./table_rows.ts";
import { idSchema } from "./trace.ts";

export interface Question {
  id: string;
  question: string;
  answer?: string;
  requiresSearch?: boolean;
  metadata: Record<string, unknown>;
  /** "line 7", "row 3" or "item 2", for messages */
  place: string;
}

// As `plainName` spells them, the most wanted first.
export const QUESTION_KEYS = ["question", "questions", "query", "prompt", "problem"];
const ANSWER_KEYS = ["answer", "goldanswer", "expectedanswer"];
const LABEL_KEYS = ["requiressearch", "shouldsearch"];

const questionSchema = z.string({ error: "expected text; write the question" })
  .regex(/\S/, "it is empty; write the question");

// pandas writes 1.0 and 0.0 in a column that has gaps.
const labelSchema = z.union([
  z.boolean(),
  z.string().trim().transform((text) => text.replace(/^([01])\.0$/, "$1")).pipe(z.stringbool()),
  z.literal([0, 1]).transform(Boolean),
], { error: "expected true or false" });

/** A table, if it has a header, or else one question a line. */
function textRows(name: string, text: string): SourceRow[] {
  const header = findHeader(text, QUESTION_KEYS);
  const namedTable = /\.(csv|tsv|tab)$/i.test(name);
  if (header && (namedTable || header.names.length > 1)) return tableRows(name, text, header);
  if (namedTable && text.trim()) {
    throw new TooltutorError(
      `${name} has no column named "question". Add a header line that names it, or, for one ` +
        "question a line and nothing else, end the file's name in .txt.",
    );
  }
  const first = text.split("\n").findIndex((line) => line.trim());
  return text.split("\n").flatMap((line, index): SourceRow[] => {
    const place = `line ${index + 1}`;
    if (!line.trim() || (index === first && index === header?.line)) return [];
    if (line.length > MAX_ROW_LENGTH) return [{ place, fault: TOO_LONG }];
    if (!line.includes("\0")) return [{ place, value: line.trim() }];
    return [{ place, fault: "it holds NUL bytes; save the file as UTF-8 text" }];
  });
}

/** The row's own keys, then those under `metadata`, which a table holds as text or as columns. */
function fieldsOf(raw: Raw): { own: [string, unknown][]; nested: [string, unknown][] } {
  const own: [string, unknown][] = [];
  let nested: [string, unknown][] = [];
  for (const [key, value] of Object.entries(raw)) {
    const [, isMetadata, inner] = key.trim().match(/^(metadata)(?:\.(.+))?$/i) ?? [];
    const parsed = isMetadata && typeof value === "string" ? literalIn(value) : value;
    if (inner) nested.push([inner, value]);
    else if (isMetadata && isRecord(parsed)) nested = nested.concat(Object.entries(parsed));
    else if (value !== null) own.push([key.trim(), value]);
  }
  return { own, nested };
}

const isBlank = (value: unknown) => value == null || (typeof value === "string" && !value.trim());

function questionOf(raw: Raw, place: string, faults: string[]): Question {
  const { own, nested } = fieldsOf(raw);
  const take = (names: string[], fits = (_: unknown) => true) => {
    const at = names.map((name) => own.findIndex(([key]) => plainName(key) === name))
      .find((index) => index >= 0 && fits(own[index][1]));
    return at === undefined ? undefined : own.splice(at, 1)[0][1];
  };
  const checked = <T>(key: string, schema: z.ZodType<T>, value: unknown) => {
    const { data, error } = schema.safeParse(value);
    if (error) faults.push(`${key}: ${issuesOf(error)[0]}`);
    return data;
  };
  const given = take(["id"]);
  const id = isBlank(given) ? "" : checked("id", idSchema, given) ?? "";
  const question = checked("question", questionSchema, take(QUESTION_KEYS) ?? "") ?? "";
  const answer = take(ANSWER_KEYS, (value) => typeof value !== "object");

  const rest = [...own, ...nested];
  const isLabel = ([key]: [string, unknown]) => LABEL_KEYS.includes(plainName(key));
  const labels = rest.filter(isLabel).filter(([, value]) => !isBlank(value))
    .flatMap(([key, value]) => checked(key, labelSchema, value) ?? []);
  if (new Set(labels).size > 1) faults.push("should_search and requires_search differ; keep one");
  return {
    id,
    question,
    ...isBlank(answer) ? {} : { answer: String(answer) },
    ...labels.length ? { requiresSearch: labels[0] } : {},
    metadata: Object.fromEntries(rest.filter((field) => !isLabel(field))),
    place,
  };
}

/** A misspelt label would otherwise leave every row unlabelled without a word. */
async function announceNearLabels(source: string, questions: Question[]): Promise<void> {
  const unlabelled = questions.filter(({ requiresSearch }) => requiresSearch === undefined);
  for (const key of new Set(unlabelled.flatMap(({ metadata }) => Object.keys(metadata)))) {
    if (!LABEL_KEYS.some((label) => distance(label, plainName(key)) <= 2)) continue;
    await announce(`${source}: "${key}" is not read as a label. Did you mean requires_search?`);
  }
}

/** Plain text has no header to tell a title by, and a title would be paid for as a question. */
async function announceTitle(source: string, [first, ...rest]: SourceRow[]): Promise<void> {
  const asks = ({ value }: SourceRow) => /[?？]$/.test(String(value));
  if (typeof first.value !== "string" || asks(first)) return;
  if (!/^#|:$/.test(first.value) && rest.filter(asks).length <= rest.length / 2) return;
  await announce(`${source}: ${first.place} is read as a question. If it is a title, remove it.`);
}

/**
 * Reads questions from JSON Lines, JSON, Parquet, CSV, TSV or plain text, in a file or a Hub data
 * set. It throws with every fault, by line.
 */
export async function readQuestions(source: string): Promise<Question[]> {
  const questions: Question[] = [];
  const report: string[] = [];
  const placeOfId = new Map<string, string>();
  const timesAsked = new Map<string, number>();
  const rows = await readSource(source, textRows);
  for (const { place, value, fault } of rows) {
    const faults = fault ? [fault] : [];
    const raw = typeof value === "string" ? { question: value } : value;
    if (isRecord(raw)) {
      const row = questionOf(raw, place, faults);
      if (!row.id) {
        // From the words, not the line: a run that is resumed finds its rows after an edit.
        const name = `q-${digest(row.question.normalize().trim().replace(/\s+/g, " "))}`;
        timesAsked.set(name, (timesAsked.get(name) ?? 0) + 1);
        row.id = timesAsked.get(name) === 1 ? name : `${name}-${timesAsked.get(name)}`;
      }
      const first = placeOfId.get(row.id);
      if (first) faults.push(`the id "${row.id}" is also on ${first}; give each row its own`);
      else placeOfId.set(row.id, place);
      questions.push(row);
    } else if (!fault) faults.push("this is not an object; write one {…} on each line");
    for (const text of faults) report.push(`${place}: ${text}`);
  }
  if (report.length) throw faultReport(source, report);
  await announceNearLabels(source, questions);
  await announceTitle(source, rows);
  return questions;
}
