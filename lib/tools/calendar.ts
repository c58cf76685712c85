import { z } from "zod";
import { defineTool, type Tool } from "./tool.ts";

/** A month and day alone mean the next time that they come round. */
function parseDate(text: string, today: Temporal.PlainDate): Temporal.PlainDate {
  try {
    if (!/^\d\d-\d\d$/.test(text)) return Temporal.PlainDate.from(text);
    const { monthCode, day } = Temporal.PlainMonthDay.from(text);
    for (let year = today.year;; year++) {
      const date = Temporal.PlainDate.from({ year, monthCode, day });
      if (date.day === day && Temporal.PlainDate.compare(date, today) >= 0) return date;
    }
  } catch {
    throw new RangeError(`"${text}" is not a date. Write YYYY-MM-DD or MM-DD.`);
  }
}

function describe(date: Temporal.PlainDate, today: Temporal.PlainDate): string {
  const name = (part: "weekday" | "month") => date.toLocaleString("en-GB", { [part]: "long" });
  const { days } = today.until(date);
  const span = `${Math.abs(days)} day${Math.abs(days) === 1 ? "" : "s"}`;
  const distance = days === 0 ? "today" : days > 0 ? `${span} from today` : `${span} ago`;
  return `${name("weekday")} ${date.day} ${name("month")} ${date.year}, ${distance}`;
}

/** The calendar tool. `today` pins the date (YYYY-MM-DD); without it the clock is read. */
export function calendar({ today }: { today?: string | null } = {}): Tool {
  return defineTool({
    name: "calendar",
    description: "Look up today or a date ([YYYY-]MM-DD), plus any days.",
    parameters: z.object({ date: z.string().optional(), add_days: z.number().optional() }),
    run({ date, add_days = 0 }) {
      const now = today ? Temporal.PlainDate.from(today) : Temporal.Now.plainDateISO();
      if (!Number.isInteger(add_days) || Math.abs(add_days) > 1e6) {
        throw new RangeError("add_days must be a whole number of at most a million.");
      }
      return describe((date ? parseDate(date, now) : now).add({ days: add_days }), now);
    },
  });
}
