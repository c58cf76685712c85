/** Which rows a tuned model has met, whatever has changed in the data or its split since. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import type { Dataset } from "../data/dataset.ts";
import type { DecisionRow } from "../data/decisions.ts";
import { QuestionIndex, wordingOf } from "../data/duplicates.ts";
import { namesTopic, topicOf } from "../data/split.ts";
import { questionsIn, sameMeaning, TwinIndex } from "../data/twins.ts";
import { FILES } from "../jobs/folder.ts";
import { type Origin, originSchema, questionDigest } from "../jobs/records.ts";
import { withWordings } from "../jobs/wordings.ts";
import type { ResolvedModel } from "../models/resolve.ts";
import { RECORD_FILE, recordSchema } from "../trainer/merge.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";

const savedSchema = z.object({ job: z.string() });

/** What a model was trained on. Undefined for one that Tooltutor did not tune. */
async function originOf(
  project: Project,
  { job, folder }: Pick<ResolvedModel, "job" | "folder">,
): Promise<Origin | undefined> {
  const saved = folder === undefined
    ? undefined
    : await readJson(join(folder, "metadata.json"), savedSchema).catch(() => undefined);
  const id = job ?? saved?.job;
  // A job's own adapter folder has its origin beside it.
  const places = [folder, folder && join(folder, ".."), id && project.output("jobs", id)];
  const place = places.find((place) => place && existsSync(join(place, FILES.origin)));
  if (place) return withWordings(await readJson(join(place, FILES.origin), originSchema), place);
  const record = folder ? join(folder, RECORD_FILE) : job && project.output("merged", RECORD_FILE);
  return record && existsSync(record) ? (await readJson(record, recordSchema)).origin : undefined;
}

/** What the models of one evaluation have met. All are scored on the rows that none has. */
export interface Exposure {
  origins: Origin[];
  /** Digests of the questions on which a checkpoint or a threshold was chosen. */
  chosenOn: Set<string>;
}

export async function exposureOf(project: Project, models: ResolvedModel[]): Promise<Exposure> {
  const found = await Promise.all(models.map((model) => originOf(project, model)));
  const origins = found.filter((origin) => origin !== undefined);
  const chosenOn = new Set([
    ...origins.flatMap((origin) => origin.chosen_on ?? []),
    ...models.flatMap((model) => model.savedThreshold?.questions ?? []),
  ]);
  return { origins, chosenOn };
}

/**
 * Makes a test of whether a row asks what one of these models was trained on, in any wording. A row
 * of the project's own splits (`isSplit`) has also been seen if its topic has.
 */
function seenTest(
  origins: Origin[],
  data: Dataset | undefined,
  isSplit: boolean,
): (row: DecisionRow) => boolean {
  const questions = new Set(origins.flatMap((origin) => origin.questions));
  const wordings = new QuestionIndex<true>();
  for (const stored of origins.flatMap((origin) => origin.wordings ?? [])) {
    wordings.add(stored.split(" "), true);
  }
  const topics = new Set(origins.flatMap((origin) => origin.topics ?? []));

  // The traces that are still there have their topics and endings too, which an older job lacks.
  const traces = data
    ? [...data.train, ...data.validation, ...data.test, ...data.leftOut.map(({ trace }) => trace)]
    : [];
  const [marks, trained] = [sameMeaning(traces), new TwinIndex()];
  for (const trace of traces.filter((trace) => questions.has(questionDigest(trace.messages)))) {
    trained.add(trace, marks(trace).taught);
    if (namesTopic(trace)) topics.add(digest(topicOf(trace)));
  }
  const related = new Set(
    traces.filter((trace) =>
      namesTopic(trace) && topics.has(digest(topicOf(trace))) || trained.find(marks(trace).scored)
    ).map(({ id }) => id),
  );
  return ({ id, context }) => {
    const wording = wordingOf(questionsIn(context).at(-1)!);
    return isSplit && related.has(id) || questions.has(questionDigest(context)) ||
      Boolean(trained.find([wording]) ?? wordings.find(wording.map(digest)));
  };
}

export function withoutSeen(
  benchmark: Benchmark,
  { origins, chosenOn }: Exposure,
  data: Dataset | undefined,
  isSplit: boolean,
): Benchmark {
  const isTrained = seenTest(origins, data, isSplit);
  // Validation rows are there to choose by, but another seed can deal them to the test split.
  const isChosenOn = ({ context }: DecisionRow) =>
    benchmark.name === "test" && chosenOn.has(questionDigest(context));
  const { rows = [], trained = [], chosen = [] } = Object.groupBy(
    benchmark.rows,
    (row) => isTrained(row) ? "trained" : isChosenOn(row) ? "chosen" : "rows",
  );
  if (!rows.length) {
    throw new TooltutorError(
      `The tuned model has met all ${benchmark.rows.length} ${benchmark.name} rows, or their ` +
        "like, so a score would flatter it. " +
        (isSplit
          ? "Put the data settings, such as data.split_seed, back as they were, or train again. "
          : "Use questions that it was not trained on. ") +
        "`tt eval --keep-seen` scores them all the same.",
    );
  }
  const idsOf = (some: DecisionRow[]) => some.map(({ id }) => id);
  const excluded = [
    ...benchmark.excluded ?? [],
    {
      why: `a model was trained on their question${isSplit ? " or topic" : ""}`,
      ids: idsOf(trained),
    },
    { why: "a model's checkpoint or threshold was chosen on them", ids: idsOf(chosen) },
  ];
  const leftOut = [...benchmark.leftOut ?? []];
  if (origins.some((origin) => origin.unknown_start)) {
    leftOut.push(
      "A model went on from an adapter whose training data is unknown, and not left out.",
    );
  }
  return { ...benchmark, rows, available: rows.length, excluded, leftOut };
}
