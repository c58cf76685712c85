/** Calendar questions. Each line of dates/FORM.txt is a template, and its file says what it asks. */
import { calendar } from "../../lib/tools/calendar.ts";
import { asTyped, Dice, filesIn, spelt, wordFiller } from "./placeholders.ts";
import { called, failed, reply, type Row, user } from "./turns.ts";

type Day = Temporal.PlainDate;
const VARIANTS = 4;
const PLACEHOLDER = /\[(\w+)\]/g;
const HOLIDAYS = ["Christmas", "Christmas Eve", "Halloween", "New Year's Day", "Valentine's Day"];
const WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const ORDINAL = new Intl.PluralRules("en", { type: "ordinal" });

/** Gives a function that writes dates in one style, as one person would. */
function dateWriter(dice: Dice): (date: Day, withYear: boolean) => string {
  const style = dice.pick(["d m", "d m", "d m", "m d", "m d", "m d", "m th", "th of m", "iso"]);
  const length = dice.chance(0.1) ? "short" : "long";
  return (date, withYear) => {
    const [day, month] = [date.day, date.toLocaleString("en-US", { month: length })];
    const nth = day + ({ one: "st", two: "nd", few: "rd" }[ORDINAL.select(day) as string] ?? "th");
    if (style === "iso" && withYear) return date.toString();
    const year = withYear ? `${style.startsWith("m") ? "," : ""} ${date.year}` : "";
    const forms = { "m d": `${month} ${day}`, "m th": `${month} ${nth}` };
    return ({ ...forms, "th of m": `the ${nth} of ${month}` }[style] ?? `${day} ${month}`) + year;
  };
}

function spanFrom(dice: Dice): string {
  const most = dice.pick([
    ...[12, 30, 60, 120, 400, 1500].map((days) => ({ days })),
    ...[12, 12, 40].map((weeks) => ({ weeks })),
    { months: 12 },
    dice.pick([{ months: 24 }, { years: 12 }, { weeks: 8, days: 6 }]),
  ]);
  const inWords = dice.chance(0.4);
  return Object.entries(most).map(([unit, limit]) => {
    const n = dice.between(1, limit);
    if (n === 1) return `${inWords ? "a" : "one"} ${unit.slice(0, -1)}`;
    return `${inWords ? spelt(n) : n} ${unit}`;
  }).join(" and ");
}

/** What each placeholder stands for, on this day. */
function datesFor(today: Day, dice: Dice): Record<string, string> {
  const [write, withYear] = [dateWriter(dice), dice.chance(0.65)];
  const away = (low: number, high: number) => today.add({ days: dice.between(low, high) });
  const start = away(-2000, 900);
  const near = `${dice.pick(["next", "next", "last", "this"])} ${dice.pick(WEEKDAYS)}`;
  return {
    date: write(dice.chance(0.7) ? away(-900, 1500) : away(-30_000, 9000), dice.chance(0.8)),
    day: dice.chance(0.15) ? dice.pick(HOLIDAYS) : write(away(3, withYear ? 900 : 330), withYear),
    past: write(away(dice.pick([-400, -2000, -30_000]), -5), true),
    recent: write(away(-200, -3), false),
    near: dice.chance(0.25) ? dice.pick(["tomorrow", "yesterday"]) : near,
    span: spanFrom(dice),
    start: write(start, withYear),
    end: write(start.add({ days: dice.between(3, withYear ? 700 : 250) }), withYear),
  };
}

/** The call's words. They keep the question's order, so the model copies first and decides last. */
function phraseFor(form: string, keys: string[], copied: (key: string) => string): string {
  const [date, end] = keys.filter((key) => key !== "span").toSorted().reverse().map(copied);
  if (form === "between") return `${date} to ${end ?? "today"}`;
  if (!keys.includes("span")) return date;
  const [span, isAfter] = [copied("span"), form === "after"];
  if (!date) return `${span} ${isAfter ? "from now" : "ago"}`;
  return keys[0] === "span" ? `${span} ${form} ${date}` : `${date} ${isAfter ? "+" : "-"} ${span}`;
}

async function traceOf(form: string, template: string, id: string, topic: string): Promise<Row> {
  const dice = new Dice(template, id.split("-").at(-1));
  const today = Temporal.PlainDate.from("2025-01-01").add({ days: dice.between(0, 1400) });
  const [dates, named] = [datesFor(today, dice), wordFiller(dice)(template)];
  const keys = named.match(PLACEHOLDER)?.map((key) => key.slice(1, -1)) ?? [];
  const question = asTyped(named.replace(PLACEHOLDER, (_, key) => dates[key]), dice, 0.25);
  const copied = (key: string) => {
    const words = dates[key].replace(/^the /, "");
    return question.substr(question.toLowerCase().indexOf(words.toLowerCase()), words.length);
  };
  const date = phraseFor(form, keys, copied);
  const tool = calendar({ today: today.toString() });
  const tooMuch = date && question.includes(date) && question.split(date)[0].match(/\S+ \S+ $/);
  const slip = tooMuch && dice.chance(0.04) ? await failed(tool, { date: tooMuch[0] + date }) : [];
  const turns = await called(tool, date ? { date } : {});
  const [day, distance] = turns[1].content.split(", ");
  // "How old is she in days?" is not answered by "12 days ago".
  const count = /\b(ago|back)\b/.test(question) ? distance : distance?.replace(/ ago$/, "");
  const answer = { distance: count, between: day.split(" from ")[0] }[form] ?? day;
  return {
    id,
    messages: [user(question), ...slip, ...turns, reply(`${answer}.`)],
    metadata: { topic, skill: "dates", kind: "date", form, today: today.toString() },
  };
}

/** A template is a topic, so a held-out question shares none with training. */
export function dateTraces(): Promise<Row[]> {
  return Promise.all(
    filesIn("dates").flatMap(({ name, text }) =>
      text.split("\n").flatMap((template, line) => {
        const topic = `dates/${name}-${line + 1}`;
        return Array.from(
          { length: template.includes("[") ? VARIANTS : 1 },
          (_, nth) => traceOf(name, template, `${topic.replace("/", "-")}-${nth + 1}`, topic),
        );
      })
    ),
  );
}
