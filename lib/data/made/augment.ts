/** Makes what a sheet of calls lacks, from its training rows alone and with no teacher. */
import { callsOf, requiredOf, type Trace, traceKey } from "../../traces/trace.ts";
import { ASK, decisionRows, needsCall } from "../decisions.ts";
import { QuestionIndex } from "../duplicates.ts";
import { shuffled, type Splits } from "../split.ts";
import { questionsOf } from "../twins.ts";
import { picker } from "./maker.ts";
import { missingValues } from "./missing.ts";
import { offTopic } from "./off_topic.ts";
import { afterResults } from "./results.ts";
import { callRows } from "./spans.ts";
import { swapped } from "./swap.ts";

/** A small sheet gains most from swaps. A large one has variety, and takes long enough already. */
const SWAPS = { aRow: 5, most: 700, upToCalls: 2000 };
/** For each call, own or swapped. */
const SHARES = { missing: 0.35, offTopic: 0.15, result: 0.08 };
const [FEWEST_OFF_TOPIC, MOST_OFF_TOPIC, MOST_RESULTS] = [30, 250, 80];

export const isMade = (trace: Trace): boolean => trace.metadata.made === true;

async function first(
  wanted: number,
  made: Iterable<Trace> | AsyncIterable<Trace>,
  isKept: (trace: Trace) => boolean,
): Promise<Trace[]> {
  const kept: Trace[] = [];
  if (wanted < 1) return kept;
  for await (const trace of made) if (isKept(trace) && kept.push(trace) >= wanted) break;
  return kept;
}

export async function madeTraces(splits: Splits, seed: number): Promise<Trace[]> {
  const own = shuffled(callRows(splits.train), ({ request }) => request, seed);
  if (!own.length) return [];
  const pick = picker(["made", seed]);

  const heldOut = new QuestionIndex<true>();
  for (const question of [...splits.validation, ...splits.test].flatMap(questionsOf)) {
    heldOut.add(question, true);
  }
  // Where the user has a row for a request, their label stands.
  const taken = new Set(splits.train.map(traceKey));
  const isNew = (trace: Trace) =>
    taken.size < taken.add(traceKey(trace)).size && !heldOut.find(questionsOf(trace)[0]);

  const swaps = Math.min(SWAPS.aRow * own.length, SWAPS.most, SWAPS.upToCalls - own.length);
  const swappedRows = await first(swaps, swapped(own, 2 * swaps, pick), isNew);
  const rows = shuffled([...own, ...callRows(swappedRows)], ({ request }) => request, seed);

  // The user's own rows of each kind count towards its share.
  const noCalls = decisionRows(splits.train).filter(({ expected }) => !needsCall(expected));
  const asks = noCalls.filter(({ expected }) => expected === ASK).length;
  const replies =
    splits.train.filter(({ messages }) =>
      messages.some((turn, at) => messages[at - 1]?.role === "tool" && !callsOf(turn).length)
    ).length;
  const missing = SHARES.missing * rows.filter(({ tool }) => requiredOf(tool).length).length - asks;
  const offTopicRows = Math.max(SHARES.offTopic * rows.length, FEWEST_OFF_TOPIC);
  const unserved = Math.min(offTopicRows, MOST_OFF_TOPIC) - (noCalls.length - asks);
  const results = Math.min(SHARES.result * rows.length, MOST_RESULTS) - replies;
  return [
    ...swappedRows,
    ...await first(missing, missingValues(rows, 2 * missing, pick), isNew),
    ...await first(unserved, offTopic(own, pick), isNew),
    ...await first(results, afterResults(rows, results, pick), () => true),
  ].map((trace, at) => {
    const isBorrowed = ["cannot", "chat"].includes(String(trace.metadata.kind));
    const metadata = { ...trace.metadata, ...!isBorrowed && { made_from: trace.id } };
    return { ...trace, id: `made-${at + 1}`, metadata };
  });
}
