/** Whether an answer repeats what the calculator or the calendar gave. */
import type { Step } from "../traces/steps.ts";
import { whySignDiffers } from "./signs.ts";
import { missingFrom, numbersIn, termsOf } from "./support.ts";

const DATE_WORD =
  /\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(?:Jan|Febr)uary|March|April|May|June|July|August|[SOND]\w+ber)\b/g;

/** A number may be rounded, and either way: 7.2 busloads need 8 buses. */
export function withRoundings(result: string, answer: string): string {
  if (Number.isNaN(Number(result))) return result;
  const scales = /%|per ?cent/i.test(answer) ? [1, 100] : [1];
  const rounded = scales.map((scale) => scale * Number(result)).flatMap((value) => [
    ...[Math.floor(value), Math.ceil(value)],
    ...[1, 2, 3, 4].map((places) => value.toFixed(places)),
  ]);
  return [result, ...rounded].join("\n");
}

/** `known` is all else that the model has read, from which it may repeat a number. */
export function whyMiscopied(known: string, computed: Step[], answer: string): string | undefined {
  const isDated = computed.some(({ call }) => call.function.name === "calendar");
  const claims = [...numbersIn(answer), ...isDated && answer.match(DATE_WORD) || []];
  const rounded = computed.map(({ result }) => withRoundings(result!, answer)).join("\n");
  const [results, flipped] = [termsOf(rounded), whySignDiffers(rounded, answer)];
  if (flipped) return flipped;
  if (!missingFrom(results, claims).length) return undefined;
  const inputs = computed.flatMap(({ call }) => Object.values(call.function.arguments));
  const given = termsOf(`${known}\n${inputs.join("\n")}`);
  const news = results.isSubsetOf(given) ? results : results.difference(given);
  const statesResult = !termsOf(claims.join("\n")).isDisjointFrom(news);
  const wrong = missingFrom(statesResult ? given.union(results) : results, claims);
  const { call, result } = computed.at(-1)!;
  if (!wrong.length) return undefined;
  return `it says ${wrong.slice(0, 5).join(", ")}, and the ${call.function.name} gave ${result}`;
}
