/** The teacher writes questions for the project's tools, on both sides of each decision. */
import { existsSync } from "node:fs";
import pMap from "p-map";
import { fillPrompt, loadPrompts } from "../agents/prompts.ts";
import { askForm, UnusableReply } from "../agents/stages.ts";
import { TooltutorError } from "../base/errors.ts";
import { writeJsonLines } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { CachedModel, teacherSettings } from "../models/cached.ts";
import { Cache } from "../requests/cache.ts";
import { RequestClient } from "../requests/client.ts";
import { spendingText } from "../requests/meter.ts";
import { Recording } from "../requests/recorder.ts";
import { toolSetOf } from "../tools/project.ts";
import type { ToolSpec } from "../traces/trace.ts";
import type { QuestionKind } from "./filters.ts";
import { openFilters } from "./held_out.ts";

export const MAX_QUESTIONS = 100_000;
const BATCH = 10;
const REMEMBERED = 40;
/** A teacher that gives nothing new this often has run dry. */
const MAX_BARREN_BATCHES = 3;
/** Half call a tool. The rest are the three ways in which a call is wrong. */
const TURNS: QuestionKind[] = [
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

interface Order {
  kind: QuestionKind;
  tool?: ToolSpec["function"];
  count: number;
}

const requiredOf = (tool: ToolSpec["function"]) => [tool.parameters.required ?? []].flat();

function describe({ kind, tool }: Order): string {
  if (!tool) return "a request that none of these tools can help with.";
  const [named, needs] = [`${tool.name} (${tool.description})`, requiredOf(tool).join(", ")];
  if (kind === "call") {
    return `a request that needs ${named}${
      needs && `, with a made-up, specific value for ${needs}`
    }.`;
  }
  if (kind === "near_miss") return `on the subject of ${named}, yet answerable without that tool.`;
  return `a request that needs ${named}, but leaves out ${needs}, so the assistant must ask.`;
}

/** Deals the questions round the kinds, and each kind's round the tools. */
function ordersFor(specs: ToolSpec[], count: number): Order[] {
  const orders = new Map<string, Order>();
  const dealt = new Map<QuestionKind, number>();
  for (let at = 0; at < count; at++) {
    let kind = TURNS[at % TURNS.length];
    const turn = dealt.get(kind) ?? 0;
    dealt.set(kind, turn + 1);
    const tool = kind === "nothing_fitting" ? undefined : specs[turn % specs.length].function;
    if (kind === "missing_argument" && !requiredOf(tool!).length) kind = "near_miss";
    const key = `${kind} ${tool?.name}`;
    orders.set(key, { kind, tool, count: (orders.get(key)?.count ?? 0) + 1 });
  }
  return [...orders.values()];
}

/** Each batch is shown the ones before it, so that it finds other things to ask. */
async function fill(order: Order, write: (count: number, earlier: string[]) => Promise<string[]>) {
  const questions = new Set<string>();
  for (let barren = 0; questions.size < order.count && barren < MAX_BARREN_BATCHES;) {
    const before = questions.size;
    // Asking for more after a barren batch also keeps the cache from giving it back.
    const wanted = Math.min(BATCH, order.count - before) + barren;
    const written = await write(wanted, [...questions].slice(-REMEMBERED));
    for (const question of written) if (questions.size < order.count) questions.add(question);
    barren = questions.size > before ? 0 : barren + 1;
  }
  return [...questions].map((question) => ({ ...order, question }));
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
  if (existsSync(output)) {
    throw new TooltutorError(
      `${output} exists, and may hold your edits. Remove it, or name another.`,
    );
  }
  const [prompts, { specs }] = [
    await loadPrompts(project.path("prompts")),
    await toolSetOf(project),
  ];
  if (!specs.length) throw new TooltutorError("There is no tool to ask for. Set tool.module.");
  const tools = specs.map((spec) => JSON.stringify(spec.function)).join("\n");
  const filters = await openFilters(project);
  using cache = new Cache(project.path(config.tool.cache_path));
  let unusable = "";

  const written = await interruptible(async (signal) => {
    const client = new RequestClient(
      new Recording(cache),
      config.generation,
      signal,
    );
    await using teacher = new CachedModel(await teacherSettings(project), client);
    await teacher.prepare();
    await using progress = new Progress("Questions", count);
    let done = 0;
    return await pMap(ordersFor(specs, count), (order) =>
      fill(order, async (wanted, earlier) => {
        const fields = { tools, count: String(wanted), kind: describe(order) };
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

  const rows = written.flat().map(({ kind, tool, question }, at): WrittenQuestion => ({
    id: `${kind}-${at + 1}`,
    question,
    metadata: { written_as: kind, kind, tool: tool?.name },
  })).filter(({ id, question }) => !filters.onQuestion(id, question));
  if (!rows.length) throw new TooltutorError(`The teacher wrote no question.${unusable}`);
  if (rows.length < count) {
    await announce(
      `There are ${rows.length} questions, not ${count}: the teacher repeated itself or an ` +
        `evaluation row.${unusable}`,
    );
  }
  await writeJsonLines(output, rows);
  return rows;
}
