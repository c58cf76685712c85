import { type Raw, recordsIn } from "../row.ts";
import type { RowLog } from "./log.ts";

/** OpenAI's key, ms-swift's two, LLaMA-Factory's, and axolotl's two. */
export const WEIGHT_KEYS = ["weight", "loss", "loss_scale", "loss_weight", "training", "train"];

const ZERO = /^(false|0(\.0*)?)$/i;

function marksOf(marked: Raw): string[] {
  const marks = WEIGHT_KEYS.flatMap((key) => marked[key] ?? []);
  // torchtune marks the turns that are not learned.
  return [...marks, ...marked.masked === true ? [0] : []].map((mark) =>
    typeof mark === "object" ? JSON.stringify(mark) : String(mark)
  );
}

/** Whether a reply is to be learned, in any trainer's spelling. Empty if the turn doesn't say. */
export function weightOf(turn: Raw, log: RowLog): { weight?: 0 | 1 } {
  // axolotl can also mark each part of a reply, or spans of its text.
  const pieces = recordsIn(turn.train_detail ?? turn.training_detail ?? turn.content)
    .filter(({ type }) => type !== "thinking" && type !== "reasoning").map(marksOf);
  if (new Set(pieces.map((marks) => marks.some((mark) => ZERO.test(mark)))).size > 1) {
    log.fault("only a part of a reply is marked to be learned; give the whole reply one weight");
  }
  const marks = [...marksOf(turn), ...pieces.flat()];
  if (!marks.length) return {};
  if (marks.some((mark) => ZERO.test(mark))) return { weight: 0 };
  for (const mark of marks.filter((mark) => !/^(true|1(\.0*)?)$/i.test(mark))) {
    if (Number(mark) > 0) log.note("A reply's weight is 0 or 1, so any other counts as 1", mark);
    else log.fault(`a reply has the weight "${mark}"; write 1 to learn it, or 0 not to`);
  }
  return { weight: 1 };
}
