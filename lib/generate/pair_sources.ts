/** The rows that pairs may be made from: never one that a model is validated or tested on. */
import { resolve } from "node:path";
import type { Project } from "../config/project.ts";
import { loadData } from "../data/load.ts";
import { tracesIfAny } from "../data/pairs.ts";
import { shuffled, topicOf } from "../data/split.ts";
import { toolSetOf } from "../tools/project.ts";
import { type Question, readQuestions } from "../traces/questions.ts";
import { holdsTraces, readTraces } from "../traces/read.ts";
import { isConversation, subjectOf, type Trace } from "../traces/trace.ts";
import type { Removal } from "./filters.ts";
import { heldOutQuestions } from "./held_out.ts";

/** A question, with its trace unless the teacher is to write that. */
export interface SourceRow extends Question {
  trace?: Trace;
}

export interface PairSources {
  rows: SourceRow[];
  /** Why a row is kept out, if it is. No setting turns this off. */
  heldOut(row: SourceRow): Removal | undefined;
}

const questionsOf = ({ messages }: Trace) =>
  messages.filter(({ role }) => role === "user").map(({ content }) => content);

function rowsOf(traces: Trace[]): SourceRow[] {
  return traces.filter(isConversation).map((trace) => {
    const { id, metadata } = trace;
    return { id, question: questionsOf(trace)[0], metadata, place: `trace ${id}`, trace };
  });
}

export async function openPairSources(project: Project, input: string): Promise<PairSources> {
  const isProjectData = resolve(input) === resolve(project.path(project.config.data.traces));
  const areTraces = await holdsTraces(input);
  const data = isProjectData && areTraces ? await loadData(project) : await tracesIfAny(project);
  // Shuffled, since the split is grouped by topic and `limit` would otherwise take only a few
  // topics.
  const rows = isProjectData && data
    ? rowsOf(shuffled(data.train, ({ id }) => id, "pairs"))
    : areTraces
    ? rowsOf(await readTraces(input, (await toolSetOf(project)).specs))
    : await readQuestions(input);

  const questions = await heldOutQuestions(project);
  const topics = new Map<string, string>();
  for (const split of ["validation", "test"] as const) {
    for (const trace of data?.[split].filter(isConversation) ?? []) {
      questions.add(subjectOf(trace), `${trace.id} in the ${split} split`);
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
