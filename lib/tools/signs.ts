/** Compares the signs of numbers, which the check of an answer's words leaves out. */
import { inDigits } from "./number_words.ts";
import { NUMBER } from "./support.ts";
import { sentencesOf, usualWidth } from "./words.ts";

/** A dash after a word or a number is a hyphen, a range or a subtraction. */
const SIGNED = new RegExp(
  String.raw`((?<![\p{L}\d)%°-]|\d )(?:[-−–]|minus |negative )\p{Sc}?)?(${NUMBER.source})`,
  "giu",
);
/** These may stand for the sign, as in "5 below zero" and "it fell by 5%". */
const DOWNWARD =
  /\b(below|under|less|fewer|lower|short|down|fell|fall|drop|decl|decr|shr[aiu]nk|los[st]|deficit|owe|overdra|debt|south|west)\w*\b(?! to\b)/i;

function valuesIn(text: string): Set<number> {
  return new Set(
    sentencesOf(inDigits(usualWidth(text))).flatMap((sentence) => {
      const signs = DOWNWARD.test(sentence) ? [1, -1] : [1];
      return [...sentence.matchAll(SIGNED)].flatMap(([, minus, digits]) =>
        (minus ? [-1] : signs).map((sign) => sign * Number(digits.replaceAll(",", "")))
      );
    }),
  );
}

/** Names a number that `results` have only with the other sign. */
export function whySignDiffers(results: string, answer: string): string | undefined {
  const [found, said] = [valuesIn(results), valuesIn(answer)];
  const wrong = [...said.difference(found)].find((n) => found.has(-n) && !said.has(-n));
  return wrong === undefined ? undefined : `it says ${wrong}, and the result has ${-wrong}`;
}
