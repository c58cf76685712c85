import { join } from "node:path";
import Papa from "papaparse";
import { calls, user } from "../helpers.ts";

// CLINC150 has only intents. This mapping of them is model-labelled.
const LIVE_DATA = ["weather", "traffic", "exchange_rate", "flight_status", "travel_alert"];
const SMALL_TALK = [
  ...["greeting", "goodbye", "thank_you", "tell_joke"],
  ...["are_you_a_bot", "spelling", "translate"],
];

/** Labelled questions from each set's "train" or "test" part, less those that stand in both. */
export function publicQuestions(folder, part) {
  const read = (path) => Deno.readTextFileSync(join(folder, path));
  const evergreen = (name) =>
    Papa.parse(read(`evergreenqa/${name}.csv`), { header: true, skipEmptyLines: true }).data;
  const other = new Set(evergreen(part === "test" ? "train" : "test").map((row) => row.English));
  const numbered = (rows) =>
    rows.map(([question, should_search], id) => ({ id, question, should_search }));
  return {
    evergreenqa: numbered(
      evergreen(part).filter((row) => !other.has(row.English))
        .map((row) => [row.English, Number(row.is_evergreen) === 0]),
    ),
    clinc150: numbered(
      JSON.parse(read("clinc150/data_full.json"))[part]
        .filter(([, intent]) => [...LIVE_DATA, ...SMALL_TALK].includes(intent))
        .map(([question, intent]) => [question, LIVE_DATA.includes(intent)]),
    ),
  };
}

/** CLINC150's test and validation questions for two tools. Only a call's name means anything. */
export function publicCalls(folder) {
  const { test, val } = JSON.parse(Deno.readTextFileSync(join(folder, "clinc150/data_full.json")));
  const tracesOf = (wanted, call) =>
    [...test, ...val].filter(([, intent]) => intent === wanted).map(([question], at) => (
      { id: `clinc150-${wanted}-${at}`, messages: [user(question), call] }
    ));
  return {
    calculator: tracesOf("calculator", calls("calculator", { expression: "0" })),
    calendar: tracesOf("date", calls("calendar", {})),
  };
}

/** SVAMP's word problems, or for development MAWPS's, whose text is stored as tokens. */
export function wordProblems(folder, dev) {
  const text = Deno.readTextFileSync(join(folder, dev ? "mawps/dev.csv" : "svamp/SVAMP.json"));
  if (!dev) {
    return JSON.parse(text).map(({ ID, Body, Question, Answer }) => (
      { id: ID, question: `${Body.replace(/\w$/, "$&.")} ${Question}`, answer: Answer }
    ));
  }
  return Papa.parse(text, { header: true, skipEmptyLines: true }).data.map((row, id) => ({
    id,
    question: row.Question.replace(/number(\d+)/g, (_, at) => Number(row.Numbers.split(" ")[at]))
      .replace(/ (?=[.,?%'’]|n't)|(?<=\$) |(?<=’) (?=[st]\b)/g, "").replaceAll(" - ", "-"),
    answer: Number(row.Answer),
  }));
}
