import type { Raw } from "../row.ts";
import type { RowLog } from "./log.ts";

/** OpenAI's key, ms-swift's two, LLaMA-Factory's, and axolotl's two. */
const WEIGHT_KEYS = ["weight", "loss", "loss_scale", "loss_weight", "training", "train"];

/** Whether a reply is to be learned, in any trainer's spelling. Empty if the turn doesn't say. */
export function weightOf(turn: Raw, log: RowLog): { weight?: 0 | 1 } {
  const marks = WEIGHT_KEYS.flatMap((key) => turn[key] ?? []).map(String);
  if (!marks.length) return {};
  if (marks.some((mark) => /^(false|0(\.0*)?)$/i.test(mark))) return { weight: 0 };
  for (const mark of marks.filter((mark) => !/^(true|1(\.0*)?)$/i.test(mark))) {
    if (Number(mark) > 0) log.note("A reply's weight is 0 or 1, so any other counts as 1", mark);
    else log.fault(`a reply has the weight "${mark}"; write 1 to learn it, or 0 not to`);
  }
  return { weight: 1 };
}
