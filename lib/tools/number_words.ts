/** English words for numbers: whole ones under a million that are spelt out, and the months. */

/** Each stands at its own value. */
export const NUMBER_WORDS =
  ("zero one two three four five six seven eight nine ten eleven twelve " +
    "thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty").split(" ");
const TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split(" ");

const anyOf = (words: string[]) => `(?:${words.join("|")})\\b`;
const ORDINAL = "-(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th)";
const FROM_20 = `${anyOf(TENS)}(?:[- ]${anyOf(NUMBER_WORDS.slice(1, 10))})?`;
const UNDER_100 = `(?:${FROM_20}|${anyOf(NUMBER_WORDS)})(?!${ORDINAL})`;
/** The lookahead keeps "one hundred and two hundred" as two numbers. */
const times = (part: string, unit: string) =>
  `${part}(?: ${unit}\\b(?:(?: and)? ${part}(?! ${unit}))?)?`;
export const SPELT_NUMBER = new RegExp(
  `\\b${times(times(UNDER_100, "hundred"), "thousand")}`,
  "gi",
);

function valueOf(spelt: string): number {
  return spelt.toLowerCase().split(/[- ]/).reduce((value, word) => {
    if (word === "thousand") return value * 1000;
    if (word === "hundred") return value + 99 * (value % 1000);
    if (TENS.includes(word)) return value + 20 + 10 * TENS.indexOf(word);
    return word === "and" ? value : value + NUMBER_WORDS.indexOf(word);
  }, 0);
}

/** "twenty-five days" becomes "25 days". */
export const inDigits = (text: string): string =>
  text.replace(SPELT_NUMBER, (spelt) => String(valueOf(spelt)));

export const MONTHS = ("January February March April May June July August September October " +
  "November December").split(" ");
