/** Strict grading: a reply's answer is its last number, date or weekday, so a list can't pass. */
const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const MONTH = `(?<month>${MONTHS.join("|")})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\\b`;
const DAY = String.raw`(?<day>\d\d?)(?:st|nd|rd|th)?\b`;
const YEAR = String.raw`(?:,? (?<year>\d{4})\b)?`;
const ISO = String.raw`(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)`;
const DATE = new RegExp(
  `\\b(?:${ISO}|(?:${DAY} (?:of )?${MONTH}|${MONTH}\\.? (?:the )?${DAY})${YEAR})`,
  "gi",
);
const WEEKDAY = /\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b/gi;
const NUMBER = /(?:(?<![\w)])-)?\d+(?:,\d{3})*(?:\.\d+)?/g;

/** A fraction may be rounded to two places. */
export function endsInNumber(reply, answer) {
  const last = reply.match(NUMBER)?.at(-1).replaceAll(",", "");
  return Math.abs(Number(last) - Number(answer)) < 0.0051;
}

/** `answer` is a weekday, a date or a count of days. A date with no year is in today's. */
export function endsInCalendarAnswer(reply, { question, answer, today }) {
  if (/^\d+$/.test(answer)) return endsInNumber(reply.replace(DATE, ""), answer);
  const datesIn = (text) =>
    [...text.matchAll(DATE)].map(({ groups: { day, month, year = today.slice(0, 4) } }) =>
      [Number(day), Number(month) || MONTHS.indexOf(month.toLowerCase()) + 1, year].join()
    );
  const read = /\d/.test(answer) ? datesIn : (text) => text.toLowerCase().match(WEEKDAY) ?? [];
  return read(reply).findLast((said) => !read(question).includes(said)) === read(answer)[0];
}
