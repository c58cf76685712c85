/** The teacher writes questions for the project's tools, of which half need a call. */
import pMap from "p-map";
import { fillPrompt, loadPrompts } from "../agents/prompts.ts";
import { askForm, UnusableReply } from "../agents/stages.ts";
import { TooltutorError } from "../base/errors.ts";
import { writeJsonLines } from "../base/files.ts";
import { checkOutput, writeOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { shuffled } from "../data/split.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { CachedModel, teacherSettings } from "../models/cached.ts";
import { Cache } from "../requests/cache.ts";
import { RequestClient } from "../requests/client.ts";
import { spendingText } from "../requests/meter.ts";
import { Recording } from "../requests/recorder.ts";
import { toolSetOf } from "../tools/project.ts";
import { requiredOf, type ToolSpec } from "../traces/trace.ts";
import { openFilters, type QuestionKind } from "./filters.ts";
import { inputsOf } from "./output.ts";

export const MAX_QUESTIONS = 100_000;
const BATCH_SIZE = 10;
const EARLIER_QUESTIONS_SHOWN = 40;
/** Give up after this many batches in a row with no new question. */
const MAX_EMPTY_BATCHES = 3;
/** Half of the questions need a call. The rest are three kinds for which a call would be wrong. */
const KIND_CYCLE: QuestionKind[] = [
  "call",
  "near_miss",
  "call",
  "missing_argument",
  "call",
  "nothing_fitting",
];

export interface WrittenQuestion {
  id: string;
  question: string;
  metadata: { written_as: QuestionKind; kind: QuestionKind; tool?: string };
}

export interface WriteQuestionsOptions {
  count: number;
  output: string;
  signal?: AbortSignal;
}

interface Quota {
  kind: QuestionKind;
  tool?: ToolSpec["function"];
  count: number;
}

function describe({ kind, tool }: Quota): string {
  if (!tool) return "a request that none of these tools can help with.";
  const [named, needs] = [`${tool.name} (${tool.description})`, requiredOf(tool).join(", ")];
  if (kind === "call") {
    const values = needs && `, with a made-up, specific value for ${needs}`;
    return `a request that needs ${named}${values}.`;
  }
  if (kind === "near_miss") return `on the subject of ${named}, yet answerable without that tool.`;
  return `a request that needs ${named}, but leaves out ${needs}, so the assistant must ask.`;
}

/** Shares `count` questions among the kinds, and each kind's among the tools. */
function quotasFor(specs: ToolSpec[], count: number): Quota[] {
  const quotas = new Map<string, Quota>();
  const countOfKind = new Map<QuestionKind, number>();
  for (let at = 0; at < count; at++) {
    let kind = KIND_CYCLE[at % KIND_CYCLE.length];
    const turn = countOfKind.get(kind) ?? 0;
    countOfKind.set(kind, turn + 1);
    const tool = kind === "nothing_fitting" ? undefined : specs[turn % specs.length].function;
    if (kind === "missing_argument" && !requiredOf(tool!).length) kind = "near_miss";
    const key = `${kind} ${tool?.name}`;
    quotas.set(key, { kind, tool, count: (quotas.get(key)?.count ?? 0) + 1 });
  }
  return [...quotas.values()];
}

/** Each batch is shown the ones before it, so that it finds other things to ask. */
async function fill(quota: Quota, write: (count: number, earlier: string[]) => Promise<string[]>) {
  const questions = new Set<string>();
  for (let emptyBatches = 0; questions.size < quota.count && emptyBatches < MAX_EMPTY_BATCHES;) {
    const before = questions.size;
    // After an empty batch, ask for one more. The changed prompt avoids the same cached reply.
    const wanted = Math.min(BATCH_SIZE, quota.count - before) + emptyBatches;
    const written = await write(wanted, [...questions].slice(-EARLIER_QUESTIONS_SHOWN));
    for (const question of written) if (questions.size < quota.count) questions.add(question);
    emptyBatches = questions.size > before ? 0 : emptyBatches + 1;
  }
  return [...questions].map((question) => ({ ...quota, question }));
}

/** Writes about `count` questions to a new file, for you to read before `generate` does. */
export async function writeQuestions(
  project: Project,
  { count, output, signal: outer }: WriteQuestionsOptions,
): Promise<WrittenQuestion[]> {
  const { config } = project;
  if (!Number.isInteger(count) || count < 1 || count > MAX_QUESTIONS) {
    throw new TooltutorError(
      `The count is ${count}. Use a whole number from 1 to ${MAX_QUESTIONS}.`,
    );
  }
  await checkOutput(output, "questions", { inputs: inputsOf(project) });
  const prompts = await loadPrompts(project.path("prompts"));
  const { specs } = await toolSetOf(project);
  if (!specs.length) throw new TooltutorError("There is no tool to ask for. Set tool.module.");
  const tools = specs.map((spec) => JSON.stringify(spec.function)).join("\n");
  const filters = await openFilters(project);
  using cache = new Cache(project.path(config.tool.cache_path));
  let unusable = "";

  const written = await interruptible(async (signal) => {
    const client = new RequestClient(new Recording(cache), config.generation, signal);
    await using teacher = new CachedModel(await teacherSettings(project), client);
    await teacher.prepare();
    await using progress = new Progress("Questions", count);
    let done = 0;
    return await pMap(quotasFor(specs, count), (quota) =>
      fill(quota, async (wanted, earlier) => {
        const fields = { tools, count: String(wanted), kind: describe(quota) };
        const earlier_questions = earlier.join("\n") || "(none yet)";
        const prompt = fillPrompt(prompts, "question_writer", { ...fields, earlier_questions });
        try {
          const form = await askForm(teacher.ask, "question_writer", prompt, { questions: wanted });
          done = Math.min(count, done + form.questions.length);
          progress.update(done, spendingText(client.meter.spent, Boolean(teacher.settings.price)));
          return form.questions;
        } catch (error) {
          if (!(error instanceof UnusableReply)) throw error;
          unusable = ` At least once, ${error.message}`;
          return [];
        }
      }), { concurrency: config.generation.concurrency });
  }, outer);

  const byKind = written.flat().map(({ kind, tool, question }, at): WrittenQuestion => ({
    id: `${kind}-${at + 1}`,
    question,
    metadata: { written_as: kind, kind, tool: tool?.name },
  })).filter(({ id, question }) => !filters.onQuestion(id, question));
  // Shuffled, so that a run that stops at a limit or a cap has every kind.
  const rows = shuffled(byKind, ({ id }) => id, "questions");
  if (!rows.length) throw new TooltutorError(`The teacher wrote no question.${unusable}`);
  if (rows.length < count) {
    await announce(
      `There are ${rows.length} questions, not ${count}: the teacher repeated itself or an ` +
        `evaluation row.${unusable}`,
    );
  }
  await writeOutput(output, "questions", (draft) => writeJsonLines(draft, rows));
  return rows;
}
