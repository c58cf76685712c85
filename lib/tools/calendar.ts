import { z } from "zod";
import { parseDate, parseRange } from "./dates.ts";
import { defineTool, type Tool } from "./tool.ts";

type Day = Temporal.PlainDate;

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
  const distance = date.equals(today) ? "today" : `${daysBetween(today, date)} ${side}`;
  return `${inWords(date)}, ${distance}`;
}

/** The calendar tool. `today` pins the date (YYYY-MM-DD); without it the clock is read. */
export function calendar({ today }: { today?: string | null } = {}): Tool {
  return defineTool({
    name: "calendar",
    description: 'Look up today, a date in words, or the days from "DATE to DATE".',
    parameters: z.object({ date: z.string().optional(), add_days: z.number().optional() }),
    run({ date, add_days = 0 }) {
      const now = today ? Temporal.PlainDate.from(today) : Temporal.Now.plainDateISO();
      if (!Number.isInteger(add_days) || Math.abs(add_days) > 1e6) {
        throw new RangeError("add_days must be a whole number of at most a million.");
      }
      const [start, end] = date && parseRange(date, now) || [date ? parseDate(date, now) : now];
      const moved = (end ?? start).add({ days: add_days });
      if (!end) return describe(moved, now);
      return `${daysBetween(start, moved)} from ${inWords(start)} to ${inWords(moved)}`;
    },
  });
}
