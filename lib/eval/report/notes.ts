import { count, dollars } from "../../display/format.ts";
import { MATCH } from "../judge.ts";
import type { Summary } from "../summary.ts";
import { modelsOf, titleOf } from "./matrix.ts";

const SCORED = {
  decisions: "Each row's first decision is scored, and no tool is run.",
  answers: "The tools are run, and the final answer is scored.",
  calls:
    "Each row's first calls are checked. Irrelevance passes whenever no call can be read, so " +
    "read it beside the other categories.",
  choices: "Four written replies are ranked by log-probability.",
};
const LOOPS = { native: "native tool calls", staged: "the staged router and critic" };

/** What a reader must know before believing the figures. */
export function notesOn(summary: Summary): string[] {
  const { n, n_available, benchmark, scored, judge_model, shots } = summary;
  const judge = judge_model === MATCH ? "string match" : judge_model;
  return [
    `${count(n)} of ${count(n_available)} ${benchmark} rows. ${SCORED[scored]}` +
    (judge ? ` Answers are graded by ${judge}.` : "") +
    (shots ? ` ${shots} worked examples come before each question.` : ""),
    ...summary.left_out,
    ...modelsOf(summary).map((of) => {
      const counts = {
        "Rows that it was trained on": of.n_seen_in_training,
        "Empty, cut-off or malformed replies, which are scored": of.n_problems,
        "Judge failures, which are in no answer score": of.n_judge_failures,
        "Rows left out, as they could not be asked or a service failed (failures.jsonl says why)":
          of.n_failed,
      };
      const how = [
        LOOPS[of.loop],
        ...of.threshold === null ? [] : [`threshold ${+of.threshold.toPrecision(3)}`],
        ...of.total_dollars ? [`${dollars(of.total_dollars)} for models`] : [],
      ];
      const caveats = Object.entries(counts).filter(([, some]) => some)
        .map(([what, some]) => ` ${what}: ${count(some)}.`);
      return `${titleOf(of.model)}: ${how.join(", ")}.${caveats.join("")}`;
    }),
  ];
}
