import { sum } from "d3-array";
import { TooltutorError } from "../base/errors.ts";
import type { LocalModel } from "../models/local/local.ts";
import { type InlineCall, writeCall } from "./inline.ts";

const WEIGHTS = [5, 4, 3, 2, 1].map((share) => share / 15);

/** The weighted loss of the five tokens after a call's place, in three settings. */
export interface CallLosses {
  noCall: number;
  noResult: number;
  withResult: number;
  /** min(noCall, noResult) - withResult */
  gain: number;
}

/**
 * How much a call's result helps to predict what follows its place. The call goes before the whole
 * text, since an untuned model has never seen one in the middle of a sentence.
 */
export async function callGain(
  model: LocalModel,
  text: string,
  call: InlineCall & { result: string },
): Promise<CallLosses> {
  const { tokenizer } = model;
  const [before, after] = tokenizer.escape([text.slice(0, call.at), text.slice(call.at)]);
  if (!(call.at > 0 && after)) {
    throw new TooltutorError(`A call at ${call.at} needs text before it and after it. Move it.`);
  }
  const next = tokenizer.encodeAfter(before, after).slice(0, WEIGHTS.length);
  const lossAfter = async (lead: string) => {
    const scores = await model.score(tokenizer.encodeDocument(lead + before), next);
    return -sum(scores, (score, at) => WEIGHTS[at] * score);
  };
  const lead = (result: string) => `${tokenizer.escape(writeCall({ ...call, result }))} `;
  const [noCall, noResult, withResult] = await Promise.all(
    ["", lead(""), lead(call.result)].map(lossAfter),
  );
  return { noCall, noResult, withResult, gain: Math.min(noCall, noResult) - withResult };
}
