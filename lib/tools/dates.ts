/** Reads a date as people write it. A small model copies words far better than it converts them. */
import { casual } from "chrono-node/en";
import { inDigits, MONTHS } from "./number_words.ts";

type Day = Temporal.PlainDate;
/** Whether a date with no year is the next such day (1) or the last (-1). */
type Direction = 1 | -1;

const HOLIDAYS: Record<string, string> = {
  "new years": "01-01",
  "new year": "01-01",
  "valentines": "02-14",
  "st patricks": "03-17",
  "april fools": "04-01",
  "halloween": "10-31",
  "christmas eve": "12-24",
  "christmas": "12-25",
  "boxing": "12-26",
  "new years eve": "12-31",
};
const WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const ORDINALS = ["first", "second", "third", "fourth", "fifth"];
const WEEKDAY = `(?<weekday>${WEEKDAYS.join("|")})`;
const MAX_LENGTH = 200;
const ISO_DATE = /^([+-]\d\d)?\d{4}-?\d\d-?\d\d([t ]\d\d:\S+)?$/;
const SPAN = String
  .raw`(?:\w+(?:-\w+)? (?:day|night|week|fortnight|month|year)s?(?:,? and |, | (?=\d))?)+`;
/** A span before or after a date, which is today if it is left out. */
const OFFSETS = [
  String.raw`(?:in )?(?<span>${SPAN})(?: time| later| ahead| (?:after|from|past) (?<date>.+))?`,
  String.raw`(?<span>${SPAN})(?<back> ago| back| earlier| (?:before|prior to) (?<date>.+))`,
  String.raw`(?<date>.+?) (?:\+|plus|(?<back>-|minus)) (?<span>${SPAN})`,
].map((pattern) => new RegExp(`^${pattern}$`));
/** Where "a" is left out, as in "the day after" and "fortnight from today". */
const UNCOUNTED =
  /^(the )?(?=(day|week) (after|before))|^(?=(week|fortnight|month|year) (from|on|ago))/;
/** "A week on Friday" is a week from Friday. */
const WEEK_ON = new RegExp(
  `(?<=(?<!last |this |next )(?:week|fortnight)s?) on (?=${WEEKDAY})`,
  "g",
);
const IN_WEEK = [
  `${WEEKDAY},? (?:of )?(?<which>last|this|next) week`,
  `(?<which>last|this|next) week,? (?:on )?${WEEKDAY}`,
].map((pattern) => new RegExp(`^${pattern}$`));
const NEXT_BUT_ONE = new RegExp(
  `^(?:a )?(?<unit>${WEEKDAY}|week|month|year) (?:after next|(?<back>before last))$`,
);
const IN_MONTH = new RegExp(
  String.raw`^(?<nth>last|${ORDINALS.join("|")}|[1-5](?:st|nd|rd|th)) (?:day|${WEEKDAY}) ` +
    String
      .raw`(?:of|in) (?:(?:(?<which>last|this|next) )?month|(?<month>[a-z]{3,}),?(?: (?<year>\d{4}))?)$`,
);
const BUSINESS_DAYS = /\b(business|working|work|week)[ -]?days?\b/;
const DAY_OR_MONTH_FIRST = /^(0?[1-9]|1[0-2])[/.-](?!0?\1\b)(0?[1-9]|1[0-2])([/.-]\d+)?$/;

/** A date that is understood but has no one answer. Its message says why. */
class Refusal extends RangeError {}

/** -1, 0 or 1. */
const stepOf = (which = "this") => ["last", "this", "next"].indexOf(which) - 1;

function nearest(monthDay: Temporal.PlainMonthDay, from: Day, direction: Direction): Day {
  for (let year = from.year;; year += direction) {
    const date = monthDay.toPlainDate({ year });
    const isOnThatSide = direction * Temporal.PlainDate.compare(date, from) >= 0;
    if (date.day === monthDay.day && isOnThatSide) return date;
  }
}

/** A whole date, or a month and day. It throws unless it understands every word. */
function parseWords(words: string, today: Day): Day | Temporal.PlainMonthDay {
  const [, name, year] = words.match(/^(.*?)(?: day)?,?(?: (\d{4}))?$/)!;
  if (Object.hasOwn(HOLIDAYS, name)) {
    const holiday = Temporal.PlainMonthDay.from(HOLIDAYS[name]);
    return year ? holiday.toPlainDate({ year: Number(year) }) : holiday;
  }
  if (/^\d\d-\d\d$/.test(words)) return Temporal.PlainMonthDay.from(words);
  if (DAY_OR_MONTH_FIRST.test(words)) throw new RangeError();
  const read = (text: string) => {
    const [found] = casual.parse(text, new Date(today.year, today.month - 1, today.day, 12));
    const namesADay = found?.start.isCertain("day") || found?.tags().has("result/relativeDate");
    if (found?.text !== text || found.end || !namesADay) return undefined;
    const [year, month, day] = (["year", "month", "day"] as const).map((f) => found.start.get(f)!);
    const date = new Temporal.PlainDate(year, month, day);
    return found.start.isCertain("year") ? date : date.toPlainMonthDay();
  };
  // The second try is for 29 February, which chrono reads only with a leap year.
  return read(words) ?? Temporal.PlainMonthDay.from(read(`${words} 2000`)!);
}

function parseDay(words: string, today: Day, from: Day, direction: Direction): Day {
  if (ISO_DATE.test(words)) return Temporal.PlainDate.from(words);
  const [, which, rest] = words.match(/^(?:(last|since|next|this coming|this) )?(.*)$/)!;
  if (which) [from, direction] = [today, /last|since/.test(which) ? -1 : 1];
  const skipsToday = which === "last" || which === "next";
  if (skipsToday && /^(week|month|year)$/.test(rest)) return add(today, `1 ${rest}`, direction);
  const start = skipsToday ? from.add({ days: direction }) : from;
  if (WEEKDAYS.includes(rest)) {
    const away = (direction * (WEEKDAYS.indexOf(rest) + 1 - start.dayOfWeek) + 7) % 7;
    return start.add({ days: direction * away });
  }
  const parsed = parseWords(/^(week|month)$/.test(rest) ? words : rest, today);
  if (parsed instanceof Temporal.PlainDate) return parsed;
  // In "Monday 12 October", the weekday says which year is meant.
  const days = [direction, -direction as Direction].map((side) => nearest(parsed, start, side));
  return days.find(({ dayOfWeek }) => rest.startsWith(WEEKDAYS[dayOfWeek - 1].slice(0, 3))) ??
    days[0];
}

/** "45", "forty-five" or "a". Anything else is NaN, which no date accepts. */
const amountOf = (number: string) => Number(inDigits(number.replace(/^an?$/, "1")));

/** Adds "two weeks and 3 days", or with a sign of -1 takes it away. */
function add(start: Day, span: string, sign: number): Day {
  return span.matchAll(/([\w-]+) (day|night|week|fortnight|month|year)/g)
    .reduce((date, [, number, unit]) => {
      const [name, size] = { night: ["day", 1], fortnight: ["day", 14] }[unit] ?? [unit, 1];
      return date.add({ [`${name}s`]: sign * amountOf(number) * Number(size) });
    }, start);
}

/** "Friday next week". */
function dayInWeek(words: string, today: Day): Day | undefined {
  const found = IN_WEEK.map((form) => words.match(form)?.groups).find(Boolean);
  if (!found) return undefined;
  const wanted = WEEKDAYS.indexOf(found.weekday) + 1;
  if ((wanted === 7) !== (today.dayOfWeek === 7)) {
    throw new Refusal("it depends on whether a week starts on Sunday or Monday");
  }
  return today.add({ days: 7 * stepOf(found.which) + wanted - today.dayOfWeek });
}

/** "Tuesday after next", "the week before last". */
function nextButOne(words: string, today: Day): Day | undefined {
  const { unit, weekday, back } = words.match(NEXT_BUT_ONE)?.groups ?? {};
  if (!unit) return undefined;
  const sign = back ? -1 : 1;
  if (!weekday) return add(today, `2 ${unit}`, sign);
  return parseDay(weekday, today, today.add({ days: 8 * sign }), sign);
}

/** "First Monday of June", "last day of February 2028". */
function dayInMonth(words: string, today: Day, from: Day, direction: Direction): Day | undefined {
  const { nth, weekday, which, month, year } = words.match(IN_MONTH)?.groups ?? {};
  if (!nth) return undefined;
  const pick = (within: Day) =>
    Array.from({ length: within.daysInMonth }, (_, at) => within.with({ day: at + 1 }))
      .filter(({ dayOfWeek }) => !weekday || WEEKDAYS[dayOfWeek - 1] === weekday)
      .at(nth === "last" ? -1 : (parseInt(nth) || ORDINALS.indexOf(nth) + 1) - 1);
  let within = today.add({ months: stepOf(which) });
  if (month) {
    const number = MONTHS.findIndex((name) => name.toLowerCase().startsWith(month)) + 1;
    within = new Temporal.PlainDate(Number(year ?? from.year), number, 1);
    const isPassed = direction * Temporal.PlainDate.compare(pick(within) ?? within, from) < 0;
    if (!year && isPassed) within = within.add({ years: direction });
  }
  const day = pick(within);
  if (!day) throw new Refusal("that month has only four of that weekday");
  return day;
}

function parse(words: string, today: Day, from: Day, direction: Direction): Day {
  if (BUSINESS_DAYS.test(words)) throw new Refusal("business days depend on local holidays");
  const placed = dayInWeek(words, today) ?? nextButOne(words, today) ??
    dayInMonth(words, today, from, direction);
  if (placed) return placed;
  const offset = OFFSETS.map((form) => words.match(form)?.groups).find(Boolean);
  // "Next week" and "Boxing Day" look like spans, but begin with no number.
  if (!offset || Number.isNaN(amountOf(offset.span.split(" ")[0]))) {
    return parseDay(words, today, from, direction);
  }
  const start = offset.date ? parse(offset.date, today, from, direction) : today;
  return add(start, offset.span, offset.back ? -1 : 1);
}

function plain(text: string, today: Day): string {
  if (text.length > MAX_LENGTH) throw new RangeError(`Use at most ${MAX_LENGTH} characters.`);
  return text.toLowerCase().replace(UNCOUNTED, "a ")
    .replace(/['’]|(?<=\p{L})\.|\bthe\b/gu, "").trim().replace(/\s+/g, " ")
    .replace(/ (last|this|next) year\b/g, (_, which) => ` ${today.year + stepOf(which)}`)
    .replace(WEEK_ON, " from ");
}

/** With no year, it is the nearest such day on or after `from`, or on or before it. */
export function parseDate(text: string, today: Day, from = today, direction: Direction = 1): Day {
  const words = plain(text, today);
  try {
    return parse(words, today, from, direction);
  } catch (error) {
    if (error instanceof Refusal) {
      throw new RangeError(`"${text}" can't be worked out: ${error.message}.`);
    }
    // It gives no example, since a small model would copy that and answer from it.
    throw new RangeError(`"${text}" is not a date. Give only a day, month and year, or a span.`);
  }
}

/** A start with no year is the last such day before the end. */
function range(first: string, second: string, today: Day): [Day, Day] {
  const end = parseDate(second, today, parseDate(first, today));
  return [parseDate(first, today, end, -1), end];
}

function isDate(words: string, today: Day): boolean {
  try {
    return Boolean(parseDate(words, today));
  } catch {
    return false;
  }
}

/** The dash may mean "to" or "minus", so both must give the same two days. */
function dashedRange(words: string, today: Day): [Day, Day] | undefined {
  const [, first, second] = words.match(/^(.+?) [-–] (.+)$/) ?? [];
  // "1 May - 2 weeks" is one date.
  if (!first || isDate(words.replace("–", "-"), today)) return undefined;
  if (!isDate(first, today) || !isDate(second, today)) return undefined;
  const [days, reversed] = [range(first, second, today), range(second, first, today)];
  if (days[0].equals(reversed[1]) && days[1].equals(reversed[0])) return days;
  throw new RangeError(
    'The dash may mean "to" or "minus". Write "to", with the earlier date first.',
  );
}

/** "3 March to today", "between 1 May and 9 June". Undefined for anything else. */
export function parseRange(text: string, today: Day): [Day, Day] | undefined {
  const words = plain(text, today);
  const [, first, second] = words.match(/^between (.+?) and (.+)$/) ??
    words.match(/^(?:from )?(.+?)(?<! prior) (?:to|until|till) (.+)$/) ?? [];
  return first ? range(first, second, today) : dashedRange(words, today);
}
