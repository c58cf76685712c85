/** The rows that a student may attempt: never one that a model is validated or tested on. */
import { resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { decisionRows, needsCall } from "../data/decisions.ts";
import { loadData } from "../data/load.ts";
import { tracesIfAny } from "../data/pairs.ts";
import { shuffled, topicOf } from "../data/split.ts";
import { questionsOf } from "../data/twins.ts";
import { exposureOf } from "../eval/seen.ts";
import { questionDigest } from "../jobs/records.ts";
import type { ResolvedModel } from "../models/resolve.ts";
import { toolSetOf } from "../tools/project.ts";
import type { Question } from "../traces/questions.ts";
import { holdsTraces, isTrainable, readTraces } from "../traces/read.ts";
import { isConversation, type Trace } from "../traces/trace.ts";
import type { Removal } from "./filters.ts";
import { heldOutQuestions, holdOut } from "./held_out.ts";
import { readInput } from "./input.ts";

/** A question, with its trace unless the teacher is to write that. */
export interface SourceRow extends Question {
  trace?: Trace;
}

export interface SourceOptions {
  /** Traces or questions. Of the project's own traces, only the training split is used. */
  input: string;
  /** Only rows with one of these as `metadata.skill`. */
  skills?: string[];
}

export interface PairSources {
  rows: SourceRow[];
  /** Why a row is kept out, if it is. No setting turns this off. */
  heldOut(row: SourceRow): Removal | undefined;
}

function rowsOf(traces: Trace[]): SourceRow[] {
  return traces.filter(isConversation).map((trace) => {
    const { id, metadata } = trace;
    return { id, question: questionsOf(trace)[0], metadata, place: `trace ${id}`, trace };
  });
}

/** Only such a task can be checked all the way, and can't be done by a lucky guess. */
export const callsFirst = (trace: Trace): boolean => needsCall(decisionRows([trace])[0]?.expected);

/** Shuffled, as the split is grouped by topic. A model seldom errs on what it has been trained on. */
async function unseenFirst(project: Project, student: ResolvedModel, traces: Trace[]) {
  const { origins } = await exposureOf(project, [student]);
  const trained = new Set(origins.flatMap((origin) => origin.questions));
  const { seen = [], unseen = [] } = Object.groupBy(
    shuffled(traces, ({ id }) => id, "pairs"),
    ({ messages }) => trained.has(questionDigest(messages)) ? "seen" : "unseen",
  );
  return [...unseen, ...seen];
}

function ofSkills(rows: SourceRow[], { input, skills }: SourceOptions): SourceRow[] {
  const known = new Set(rows.flatMap(({ metadata: { skill } }) => skill ? [String(skill)] : []));
  const unknown = skills?.find((skill) => !known.has(skill));
  if (unknown !== undefined) {
    throw new TooltutorError(
      `No row of ${input} has "${unknown}" as its metadata.skill. ` +
        (known.size ? `Use ${[...known].sort().join(", ")}.` : "Leave out --skills."),
    );
  }
  return rows.filter(({ metadata }) => skills?.includes(String(metadata.skill)) ?? true);
}

export async function openPairSources(
  project: Project,
  student: ResolvedModel,
  options: SourceOptions,
  onlyCalls: boolean,
): Promise<PairSources> {
  const { input } = options;
  const isProjectData = resolve(input) === resolve(project.path(project.config.data.traces));
  const areTraces = await (isProjectData ? isTrainable : holdsTraces)(input);
  const data = isProjectData && areTraces ? await loadData(project) : await tracesIfAny(project);
  const all = isProjectData && data
    ? rowsOf(await unseenFirst(project, student, data.train))
    : areTraces
    ? rowsOf(await readTraces(input, (await toolSetOf(project)).specs))
    : await readInput(input);
  const rows = ofSkills(all, options).filter(({ trace }) =>
    !onlyCalls || !trace || callsFirst(trace)
  );
  if (!rows.length && onlyCalls) {
    throw new TooltutorError(
      `No trace of ${input} that may be attempted answers its last question with a call. Add some.`,
    );
  }

  const questions = await heldOutQuestions(project);
  const topics = new Map<string, string>();
  for (const split of ["validation", "test"] as const) {
    for (const trace of data?.[split].filter(isConversation) ?? []) {
      holdOut(questions, trace, `the ${split} split`);
      if (trace.metadata.topic !== undefined) topics.set(topicOf(trace), split);
    }
  }
  const heldOut = ({ question, trace, metadata: { topic } }: SourceRow): Removal | undefined => {
    const asked = trace ? questionsOf(trace) : [question];
    const duplicate = asked.map((one) => questions.find(one)).find(Boolean);
    const split = topic !== undefined && topics.get(String(topic).trim().toLowerCase());
    const reason = duplicate
      ? `it asks the same as ${duplicate}`
      : split && `its topic is in the ${split} split`;
    return reason ? { filter: "evaluation_overlap", reason } : undefined;
  };
  return { rows, heldOut };
}
