import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { isRecord, issuesOf } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { asWritten } from "./changed_values.ts";
import { columnNamed, COLUMNS, FALLBACK_QUESTION_KEYS, QUESTION_KEYS } from "./columns.ts";
import type { RowLog } from "./formats/log.ts";
import { literalIn } from "./literal.ts";
import { allItems, parseRows } from "./read_rows.ts";
import {
  lineRows,
  MAX_ROW_LENGTH,
  plainName,
  type Raw,
  type SourceRow,
  TOO_LONG,
  withoutNulls,
} from "./row.ts";
import { withoutKeys, withoutSecrets } from "./secrets.ts";
import { isPlaceholder } from "./sheet_calls.ts";
import { readSource } from "./source.ts";
import { findHeader, tableRows } from "./table_rows.ts";
import { idSchema } from "./trace.ts";
import { distance } from "fastest-levenshtein";
import { z } from "zod";

export interface Question {
  id: string;
  question: string;
  answer?: string;
  requiresSearch?: boolean;
  metadata: Record<string, unknown>;
  /** "line 7", "row 3" or "item 2", for messages */
  place: string;
}

// Column names as `plainName` spells them. Where a row has several, the first here is read.
const ANSWER_KEYS = [
  ...["", "gold", "expected", "correct", "right", "reference"].map((kind) => `${kind}answer`),
  "groundtruth",
];
const LABEL_KEYS = [
  "requiressearch",
  "shouldsearch",
  "needssearch",
  "searchneeded",
  "searchrequired",
];

/** A heading may end in a mark, as "Needs search?" does. */
const headingOf = (key: string) => plainName(key).replace(/[?:*]+$/, "");

const questionSchema = z.string({ error: "expected text; write the question" })
  .regex(/\S/, "it is empty; write the question");

// pandas writes 1.0 and 0.0 in a column that has gaps.
const labelSchema = z.union([
  z.boolean(),
  z.string().trim().transform((text) => text.replace(/^([01])\.0$/, "$1")).pipe(z.stringbool()),
  z.literal([0, 1]).transform(Boolean),
], { error: "expected true or false" });

/** The names under which this file may hold its questions. */
export function questionKeysOf(rows: SourceRow[]): string[] {
  // Beside a column of tools, a second of these names is an argument, as a search's query is.
  const columns = rows.find((row) => row.columns)?.columns ?? [];
  const request = columnNamed(columns, COLUMNS.request);
  if (request && columnNamed(columns, COLUMNS.tool)) return [plainName(request)];
  const fields = rows.flatMap(({ value }) => isRecord(value) ? Object.entries(value) : []);
  const names = new Set(fields.map(([key]) => plainName(key)));
  // Beside an "instruction", as in Alpaca's data, "input" is only the material to work on.
  if ([...QUESTION_KEYS, "instruction"].some((key) => names.has(key))) return QUESTION_KEYS;
  // A log of API calls has a "request" or an "input" too, but as an object.
  return FALLBACK_QUESTION_KEYS.filter((name) =>
    fields.some(([key, value]) => typeof value === "string" && plainName(key) === name)
  );
}

/** A table, if it has a header, or else one question a line. */
function textRows(name: string, text: string): SourceRow[] {
  const namedTable = /\.(csv|tsv|tab)$/i.test(name);
  // In plain text, a question further down may well begin with "Input," and is no header.
  const top = namedTable ? text : text.match(/^\s*.*/)![0];
  const header = findHeader(text, QUESTION_KEYS) ?? findHeader(top, FALLBACK_QUESTION_KEYS);
  if (header && (namedTable || header.names.length > 1)) return tableRows(name, text, header);
  if (namedTable && text.trim()) {
    throw new TooltutorError(
      `${name} has no column named "question". Add a header line that names it, or, for one ` +
        "question a line and nothing else, end the file's name in .txt.",
    );
  }
  const rows = lineRows(text, (place, line) => {
    if (line.length > MAX_ROW_LENGTH) return { place, fault: TOO_LONG };
    if (!line.includes("\0")) return { place, value: line.trim() };
    return { place, fault: "it holds NUL bytes; save the file as UTF-8 text" };
  });
  return header && rows[0].place === `line ${header.line + 1}` ? rows.slice(1) : rows;
}

/**
 * Splits a row's fields into top-level ones and those under `metadata`. A table may hold the latter
 * as text in one column, or in columns named `metadata.KEY`.
 */
function fieldsOf(raw: Raw): { own: [string, unknown][]; nested: [string, unknown][] } {
  const own: [string, unknown][] = [];
  let nested: [string, unknown][] = [];
  for (const [key, value] of Object.entries(raw)) {
    const [, isMetadata, inner] = key.trim().match(/^(metadata)(?:\.(.+))?$/i) ?? [];
    const parsed = isMetadata && typeof value === "string" ? asWritten(literalIn(value)) : value;
    if (inner) nested.push([inner, value]);
    else if (isMetadata && isRecord(parsed)) nested = nested.concat(Object.entries(parsed));
    else if (value !== null) own.push([key.trim(), value]);
  }
  return { own, nested };
}

const isBlank = (value: unknown) => value == null || (typeof value === "string" && !value.trim());

function questionOf(
  raw: Raw,
  { place, columns = [] }: SourceRow,
  { questionKeys, parameters }: { questionKeys: string[]; parameters: string[] },
  log: RowLog,
): Question {
  const hasArgumentColumns = columnNamed(columns, COLUMNS.tool) &&
    !columnNamed(columns, COLUMNS.arguments);
  const notArguments = (names: string[]) =>
    names.filter((name) => !hasArgumentColumns || !columnNamed(parameters, [name]));
  const { own, nested } = fieldsOf(asWritten(raw));
  const take = (names: string[], fits = (_: unknown) => true) => {
    const at = names.map((name) => own.findIndex(([key]) => headingOf(key) === name))
      .find((index) => index >= 0 && fits(own[index][1]));
    return at === undefined ? undefined : own.splice(at, 1)[0][1];
  };
  const checked = <T>(key: string, schema: z.ZodType<T>, value: unknown) => {
    const { data, error } = schema.safeParse(value);
    if (error) log.fault(`${key}: ${issuesOf(error)[0]}`);
    return data;
  };
  const isEmpty = (key: string, value: unknown) => isBlank(value) || isPlaceholder(value, key, log);
  const given = take(notArguments(COLUMNS.id));
  const id = isEmpty("id", given) ? "" : checked("id", idSchema, given) ?? "";
  const question = checked("question", questionSchema, take(questionKeys) ?? "") ?? "";
  const answerKeys = notArguments(ANSWER_KEYS);
  const answer = take(answerKeys, (value) => !isRecord(value) && !Array.isArray(value));
  if (
    answer === undefined && own.some(([key]) => answerKeys.includes(headingOf(key)))
  ) {
    log.note("An answer that is a list or an object is not used for grading; write it as text");
  }

  const rest = [...own, ...nested];
  const isLabel = ([key]: [string, unknown]) => LABEL_KEYS.includes(headingOf(key));
  const labelFields = rest.filter(isLabel).filter(([key, value]) => !isEmpty(key, value));
  const labels = labelFields.flatMap(([key, value]) => checked(key, labelSchema, value) ?? []);
  if (new Set(labels).size > 1) {
    log.fault(`${labelFields.map(([key]) => key).join(" and ")} differ; keep one`);
  }
  return {
    id,
    question,
    ...isEmpty("answer", answer) ? {} : { answer: String(answer) },
    ...labels.length ? { requiresSearch: labels[0] } : {},
    metadata: Object.fromEntries(rest.filter((field) => !isLabel(field))),
    place,
  };
}

/** Warns of a misspelt label column, which would silently leave every row unlabelled. */
async function announceNearLabels(source: string, questions: Question[]): Promise<void> {
  const unlabelled = questions.filter(({ requiresSearch }) => requiresSearch === undefined);
  for (const key of new Set(unlabelled.flatMap(({ metadata }) => Object.keys(metadata)))) {
    if (!LABEL_KEYS.some((label) => distance(label, plainName(key)) <= 2)) continue;
    await announce(`${source}: "${key}" is not read as a label. Did you mean requires_search?`);
  }
}

/** Takes a heading off the top of plain text. A line that could be either is refused. */
async function withoutTitle(source: string, rows: SourceRow[]): Promise<SourceRow[]> {
  const [{ value: first, place, json }, ...rest] = rows;
  if (typeof first !== "string" || json || !rest.length) return rows;
  if (/^#+ |:$/.test(first) && !rest.some(({ value }) => /^#+ |:$/.test(String(value)))) {
    await announce(`${source}: ${place} is taken for a title, and not asked.`);
    return rest;
  }
  const endsSentence = ({ value }: SourceRow) => /[\p{STerm}"”)]$/u.test(String(value));
  if (endsSentence(rows[0]) || !rest.every(endsSentence) || rest.length < 2) return rows;
  throw new TooltutorError(
    `${source}, ${place}: this may be a title, as every other line ends a sentence. Remove it, ` +
      'or end it with "?" or "." if it is a question.',
  );
}

/**
 * The questions, and the columns that no row fills. In a sheet with a column for each argument,
 * those that `parameters` names stay in the metadata, even one named `id`.
 */
export async function readQuestionSheet(
  source: string,
  parameters: string[],
): Promise<{ questions: Question[]; emptyColumns: string[] }> {
  const written = await withoutTitle(source, await readSource(source, textRows));
  const rows = written.map((row) =>
    typeof row.value === "string" ? { ...row, value: { question: row.value } } : row
  );
  const questionKeys = questionKeysOf(rows);
  const timesAsked = new Map<string, number>();
  const report = parseRows(rows, (raw, log, { row }) => {
    const question = withoutKeys(questionOf(raw, row, { questionKeys, parameters }, log), log);
    if (question.id) return question;
    // The id comes from the words, not the line, so a resumed run finds its rows after an edit.
    const name = `q-${digest(question.question.normalize().trim().replace(/\s+/g, " "))}`;
    const times = (timesAsked.get(name) ?? 0) + 1;
    timesAsked.set(name, times);
    return { ...question, id: times === 1 ? name : `${name}-${times}` };
  });
  const questions = await allItems(source, report);
  await announceNearLabels(source, questions);
  const columns = new Set(rows.flatMap((row) => row.columns ?? Object.keys(row.value as Raw)));
  const filled = new Set(rows.flatMap((row) => Object.keys(withoutNulls(row.value as Raw))));
  return { questions, emptyColumns: [...columns.difference(filled)].filter(Boolean) };
}

/**
 * Reads questions from JSON Lines, JSON, Parquet, CSV, TSV, xlsx or plain text, in a file or a Hub
 * data set. It throws with every fault, by line.
 */
export async function readQuestions(
  source: string,
  parameters: string[] = [],
): Promise<Question[]> {
  const { questions } = await readQuestionSheet(source, parameters);
  // Not in `readQuestionSheet`: evaluation reads arguments, even a `token`, from the metadata.
  const report = parseRows(
    questions.map(({ place, metadata }) => ({ place, value: metadata })),
    (raw, log, { index }) => ({ ...questions[index], metadata: withoutSecrets(raw, log) }),
  );
  return allItems(source, report);
}
