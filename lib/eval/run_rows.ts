/** Takes one model through a benchmark's rows. */
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { questionOf } from "../data/decisions.ts";
import { Progress } from "../display/progress.ts";
import { eachRow } from "../requests/each_row.ts";
import type { ServiceError } from "../requests/retry.ts";
import { MAX_PROSE_BEFORE_CALLS } from "../tokenize/call_format.ts";
import { isErrorResult } from "../tools/tool.ts";
import { ANSWER } from "../traces/trace.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";
import { labelsProse, MALFORMED } from "./decision.ts";
import type { Journal } from "./journal.ts";
import { RowRunner, type RowScores, type RunSettings } from "./run_row.ts";
import type { ScoredRow } from "./scored_row.ts";
import type { Subject } from "./subject.ts";
import { withinMemory } from "./within_memory.ts";

function checkFit({ name, loop, local }: Subject, { benchmark, tools }: RunSettings): void {
  if (benchmark.kind === "choices" && !local) {
    throw new TooltutorError(
      `${benchmark.name} ranks replies by log-probability, which ${name} does not give. Use a ` +
        "local model, or score an endpoint's calls with bfcl.",
    );
  }
  if (loop !== "staged") return;
  if (benchmark.kind !== "answers") {
    throw new TooltutorError(
      `The staged loop can only search. For ${benchmark.name}, use --loop native.`,
    );
  }
  if (tools && !tools.searcher) {
    throw new TooltutorError("The staged loop needs web_search. Add it to tool.built_in.");
  }
}

/** Known from a tuned model's data, and from an untuned one's replies so far. */
function writesProseBeforeCalls({ local }: Subject, rows: ScoredRow[]): boolean {
  const calling = rows.map(({ greedy }) => greedy).filter(({ decision }) => decision !== ANSWER);
  const late = calling.filter(({ reply }) => !reply.startsWith(local!.tokenizer.format.opener));
  const share = local!.tuning?.origin.prose_before_calls ?? late.length / (calling.length || 1);
  return share > MAX_PROSE_BEFORE_CALLS;
}

function scoredRow(row: BenchmarkRow, scores: RowScores): ScoredRow {
  const { id, context, expected, category, gold, reference, steps = [] } = row;
  const earlier = context.slice(0, -1).filter(({ role }) => role !== "system");
  return {
    id,
    question: questionOf(row),
    earlier: earlier.length ? earlier : undefined,
    expected,
    category,
    gold_answer: gold ?? reference,
    gold_calls: steps.length ? steps.map(({ call }) => call.function) : undefined,
    ...scores,
  };
}

/** A judge or a tool that failed may work next time, and the model's replies are cached. */
const isFinal = ({ judgment, trajectory = [] }: RowScores) =>
  judgment !== "judge_failed" &&
  !trajectory.some(({ role, content }) => role === "tool" && isErrorResult(content));

export async function runRows(
  subject: Subject,
  settings: RunSettings,
  journal: Journal,
): Promise<ScoredRow[]> {
  checkFit(subject, settings);
  const { config, benchmark: { rows, kind }, tools, judge, prompts, examples } = settings;
  const { name, local, model, loop, threshold } = subject;
  const concurrency = config.evaluation.concurrency ?? (local ? config.evaluation.batch_size : 1);
  const method = digest([
    [model.settings, loop, threshold, judge?.settings, tools?.identity, settings.answerCurve],
    [config.chat, config.generation.max_search_steps, prompts, examples, labelsProse(rows)],
  ]);

  const runner = new RowRunner(subject, settings);
  const inBatch = withinMemory(concurrency);
  const scored = new Map<BenchmarkRow, ScoredRow>();
  await using bar = new Progress(`Evaluating ${name}`, rows.length);
  const keep = (row: BenchmarkRow, scores: RowScores) =>
    bar.update(scored.set(row, scoredRow(row, scores)).size);
  const onFailure = (row: BenchmarkRow, { message: problem, scope }: ServiceError) => {
    // A user can mend a prompt of their own that is too long, but not a benchmark's.
    if (local && kind === "answers" && scope === "request") {
      throw new TooltutorError(`Row ${row.id}: ${problem}`);
    }
    const none = { decision: MALFORMED, reply: "" };
    keep(row, { ...none, greedy: none, failed: true, problem });
  };
  const run = async (some: BenchmarkRow[]) => {
    const ending = await eachRow(some, async (row) => {
      keep(row, await journal.once([method, row], () => inBatch(() => runner.run(row)), isFinal));
    }, { client: model.client, concurrency, onFailure });
    if (ending) throw ending;
  };

  bar.update(0);
  // The first word of prose settles the decision only for a model whose calls come first.
  const trial = local && !tools && !local.tuning ? concurrency : 0;
  await run(rows.slice(0, trial));
  if (local && !labelsProse(rows) && !writesProseBeforeCalls(subject, [...scored.values()])) {
    runner.stopAt = "decision";
  }
  // Decisions are a few tokens each, so rows that start together share most forward passes.
  const together = local && !tools ? concurrency : rows.length;
  for (let at = trial; at < rows.length; at += together) await run(rows.slice(at, at + together));

  const inOrder = rows.map((row) => scored.get(row)!);
  if (inOrder.some((row) => !row.failed)) return inOrder;
  throw new TooltutorError(`Every row failed. ${inOrder[0].problem}`);
}
