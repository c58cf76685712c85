import { z } from "zod";
import { parseDate } from "./dates.ts";
import { defineTool, type Tool } from "./tool.ts";

type Day = Temporal.PlainDate;
const MOST_ADDED = { days: 1e6, weeks: 1e5, months: 1e4, years: 1e4 };

function inWords(date: Day): string {
  const name = (part: "weekday" | "month") => date.toLocaleString("en-GB", { [part]: "long" });
  return `${name("weekday")} ${date.day} ${name("month")} ${date.year}`;
}

function daysBetween(a: Day, b: Day): string {
  const days = Math.abs(a.until(b).days);
  return `${days} day${days === 1 ? "" : "s"}`;
}

function describe(date: Day, today: Day): string {
  const side = Temporal.PlainDate.compare(date, today) > 0 ? "from today" : "ago";
  return `${inWords(date)}, ${
    date.equals(today) ? "today" : `${daysBetween(today, date)} ${side}`
  }`;
}

function durationOf(args: Record<string, unknown>): Temporal.DurationLike[] {
  // One at a time, largest first, since a Duration can't mix signs.
  return Object.entries(MOST_ADDED).reverse().map(([unit, most]) => {
    const amount = Number(args[`add_${unit}`] ?? 0);
    if (Number.isInteger(amount) && Math.abs(amount) <= most) return { [unit]: amount };
    throw new RangeError(`add_${unit} must be a whole number of at most ${most}.`);
  });
}

/** The calendar tool. `today` pins the date (YYYY-MM-DD); without it the clock is read. */
export function calendar({ today }: { today?: string | null } = {}): Tool {
  return defineTool({
    name: "calendar",
    description: "Look up today or a date, add to it, or count days until another.",
    parameters: z.object({
      date: z.string(),
      add_days: z.number(),
      add_weeks: z.number(),
      add_months: z.number(),
      add_years: z.number(),
      until: z.string(),
    }).partial(),
    run(args) {
      const now = today ? Temporal.PlainDate.from(today) : Temporal.Now.plainDateISO();
      const { date, until } = args;
      let start = date ? parseDate(date, now) : now;
      const end = until ? parseDate(until, now, start) : undefined;
      // "From 3 March until today" means the 3 March that has passed.
      if (date && end) start = parseDate(date, now, end, -1);
      const moved = durationOf(args).reduce((day, duration) => day.add(duration), start);
      if (!end) return describe(moved, now);
      return `${daysBetween(moved, end)} from ${inWords(moved)} to ${inWords(end)}`;
    },
  });
}
