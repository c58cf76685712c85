import { count, dollars } from "../../display/format.ts";
import { someOf } from "../../traces/row.ts";
import { isSplit } from "../benchmarks/load.ts";
import { MATCH } from "../judge.ts";
import { FLAGS, modelsOf, type ModelSummary, type Summary } from "../summary.ts";
import { titleOf } from "./format.ts";

const SCORED = {
  decisions: "Only each row's first decision is scored. No tool is run, so no task is checked.",
  answers: "The tools are run, and a row is done when its decision, calls and answer are right.",
  calls:
    "Each row's first calls are checked. Irrelevance passes whenever no call can be read, so " +
    "read it beside the other categories.",
  choices: "Four written replies are ranked by log-probability.",
};
const SAMPLING = {
  all: "",
  first: ", taken from the top",
  proportional: ", in the mix of the whole",
  // A stored summary that names no sampling was made so.
  even: ", taken evenly from each right decision",
};
const LOOPS = { native: "native tool calls", staged: "the staged router and critic" };

function caveatsOf(of: ModelSummary, namesRows: boolean): string[] {
  const counts = {
    "Done, with no answer to check, so judged on the decision and calls": of.n_done_unchecked,
    "No verdict, as the row has neither a right decision nor an answer": of.n_nothing_to_check,
    "Rows that it was trained on, which flatter it": of.n_seen_in_training,
    "Rows on which its threshold was chosen, which flatter it": of.n_chose_threshold ?? 0,
    "Judge failures, which are in no answer score": of.n_judge_failures,
    "Rows left out, as they could not be asked or a service failed (failures.jsonl says why)":
      of.n_failed,
  };
  const flags: Record<typeof FLAGS[number], string> = {
    cut_off: `Cut off at ${of.max_new_tokens} tokens, and judged as far as they got ` +
      "(evaluation.max_new_tokens raises the limit)",
    over_chat_limit: "Too long for chat, until chat.max_new_tokens is raised",
    tool_not_run: "The tool could not be run here, so the trace's own call and result stood in",
    tool_failed: "The tool gave an error on the right arguments, so a wrong answer has no verdict",
  };
  const named = (ids: string[]) => namesRows ? ` (${someOf(ids)})` : "";
  return [
    ...Object.entries(counts).filter(([, n]) => n).map(([what, n]) => `${what}: ${count(n)}.`),
    ...FLAGS.filter((flag) => of.flagged[flag].length)
      .map((flag) =>
        `${flags[flag]}: ${count(of.flagged[flag].length)}${named(of.flagged[flag])}.`
      ),
  ];
}

export function excludedNotes(
  { excluded = [] }: Pick<Summary, "excluded">,
  namesRows = true,
): string[] {
  return excluded.filter(({ ids }) => ids.length).map(({ why, ids }) =>
    `Rows left out, as ${why}: ${count(ids.length)}${namesRows ? ` (${someOf(ids)})` : ""}.`
  );
}

/** What a reader must know before believing the figures. */
export function notesOn(summary: Summary, { namesRows = true } = {}): string[] {
  const { n, n_available, benchmark, scored, judge_model, shots } = summary;
  const judge = judge_model === MATCH ? "string match" : judge_model;
  const wasEven = n < n_available && isSplit(benchmark);
  const taken = SAMPLING[summary.sampling ?? (wasEven ? "even" : "all")];
  return [
    `${count(n)} of ${count(n_available)} ${benchmark} rows` +
    `${taken}. ${SCORED[scored]}` +
    (judge ? ` Answers are graded by ${judge}.` : "") +
    (shots ? ` ${shots} worked examples come before each question.` : ""),
    ...summary.left_out,
    ...excludedNotes(summary, namesRows),
    ...modelsOf(summary).map((of) => {
      const how = [
        LOOPS[of.loop],
        ...of.threshold === null ? [] : [`threshold ${+of.threshold.toPrecision(3)}`],
        ...of.constrain ? [`chat.constrain: ${of.constrain}`] : [],
        ...of.total_dollars ? [`${dollars(of.total_dollars)} for models`] : [],
      ];
      return [`${titleOf(of.model)}: ${how.join(", ")}.`, ...caveatsOf(of, namesRows)].join(" ");
    }),
  ];
}
