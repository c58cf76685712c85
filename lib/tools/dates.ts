/** Reads a date as people write it. A small model copies words far better than it converts them. */
import { casual } from "chrono-node/en";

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
const ISO_DATE = /^[+-]?\d{4,6}-?\d\d-?\d\d/;
const DAY_OR_MONTH_FIRST = /^(0?[1-9]|1[0-2])[/.-](?!0?\1\b)(0?[1-9]|1[0-2])([/.-]\d+)?$/;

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

function parse(text: string, today: Day, from: Day, direction: Direction): Day {
  if (ISO_DATE.test(text)) return Temporal.PlainDate.from(text);
  const words = text.toLowerCase().replace(/['’]|(?<=\p{L})\.|\bthe\b/gu, "").trim()
    .replace(/\s+/g, " ")
    .replace(
      /\b(last|this|next) year$/,
      (_, which) => String(today.year + ["last", "this", "next"].indexOf(which) - 1),
    );
  const [, which, rest] = words.match(/^(?:(last|next|this coming|this) )?(.*)$/)!;
  if (which) [from, direction] = [today, which === "last" ? -1 : 1];
  if (WEEKDAYS.includes(rest)) {
    const start = which === "last" || which === "next" ? from.add({ days: direction }) : from;
    const away = (direction * (WEEKDAYS.indexOf(rest) + 1 - start.dayOfWeek) + 7) % 7;
    return start.add({ days: direction * away });
  }
  const parsed = parseWords(/^(week|month)$/.test(rest) ? words : rest, today);
  return parsed instanceof Temporal.PlainDate ? parsed : nearest(parsed, from, direction);
}

/** With no year, it is the nearest such day on or after `from`, or on or before it. */
export function parseDate(text: string, today: Day, from = today, direction: Direction = 1): Day {
  try {
    return parse(text.trim(), today, from, direction);
  } catch {
    throw new RangeError(`"${text}" is not a date. Write one such as 14 June 2027.`);
  }
}
