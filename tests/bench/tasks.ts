/** Whole tasks, on rows that no model here was trained on: `deno task bench:tasks`. */
import { Command } from "commander";
import { range } from "d3-array";
import { resolve } from "node:path";
import { writeJsonLines, writeText } from "../../lib/base/files.ts";
import { titleOf, withInterval } from "../../lib/eval/report/format.ts";
import { rate } from "../../lib/eval/statistics.ts";
import { modelsOf } from "../../lib/eval/summary.ts";
import { evaluate, loadData, openProject } from "../../lib/mod.ts";
import { admitsNotFinding } from "../../lib/tools/support.ts";
import { calls, sharedPath, user } from "../helpers.ts";
import { endsInCalendarAnswer, endsInNumber } from "./final_answers.ts";
import { publicQuestions, wordProblems } from "./public_sets.ts";
import { readingSet } from "./xquad.ts";

const program = new Command("bench:tasks")
  .requiredOption("--config <file>", "the project's config")
  .option("--model <name...>", "may be repeated", ["base", "tuned"])
  .option("--only <sets>", "with commas between them", (names) => names.split(","))
  .option("--rows <n>", "a fixed, evenly spread sample of each set", Number)
  .option("--dev", "MAWPS, SQuAD 2, the train files and the validation split, for tuning")
  .option("--no-system", "ask the reading questions with no system prompt")
  .option("--json <file>", "also write the figures here");
const { config, model: models, only, rows: limit, dev, system, json } = program
  .parse(Deno.args, { from: "user" }).opts();

const project = await openProject({ config });
const place = (name) => resolve(project.output(dev ? "tasks-dev" : "tasks", name));
const figures = {};

const ownRows = (file) =>
  Deno.readTextFileSync(new URL(file, import.meta.url)).trim().split("\n")
    .map((line) => JSON.parse(line));

async function fileOf(name, rows) {
  await writeJsonLines(place(`${name}.jsonl`), rows);
  return place(`${name}.jsonl`);
}

/** `rows` is a public benchmark's name, or a list. A measure reads a model's rows and summary. */
async function score(name, rows, measures, { overrides, ...options } = {}) {
  const count = Math.min(limit ?? Infinity, rows.length);
  const spread = () => range(count).map((nth) => rows[Math.floor(nth * rows.length / count)]);
  const report = await evaluate(await openProject({ config, overrides }), {
    ...{ models, limit, output: place(name), resume: true, cache: false, judge: "match" },
    benchmark: Array.isArray(rows) ? `local:${await fileOf(name, spread())}` : rows,
    ...options,
  });
  figures[name] = {};
  const parts = Object.entries(measures).map(([label, measure]) => {
    const values = modelsOf(report.summary).map((summary) => {
      const value = measure(report.rows[summary.model], summary);
      (figures[name][label] ??= {})[summary.model] = value;
      return `${titleOf(summary.model)} ${withInterval(value)}`;
    });
    return `${label}: ${values.join(", ")}`;
  });
  console.log(`${name} (${report.summary.n} rows) | ${parts.join(" | ")}`);
  if (json) await writeText(json, JSON.stringify(figures, null, 2));
}

const share = (holds) => (rows) => rate(rows.filter(holds).length, rows.length);
const metric = (name) => (_, { metrics }) => metrics[name];
const searched = share((row) => row.searches > 0);
/** By the model's own choice, with its odds not raised by a match in the documents. */
const unprompted = share((row) => row.greedy.decision === "web_search");

async function sums() {
  const rows = wordProblems(sharedPath(""), dev);
  const measures = {
    "right": share((row) => endsInNumber(row.answer ?? "", row.gold_answer)),
    "cut off": share((row) => row.cut_off),
  };
  // An untuned model writes out its working.
  const evaluation = { max_new_tokens: 400 };
  await score("sums", rows, measures, { overrides: { evaluation } });
  if (!models.includes("base")) return;
  const overrides = { evaluation, tool: { built_in: [] } };
  await score("sums-no-tools", rows, measures, { overrides, models: ["base"] });
}

function calendar() {
  const rows = ownRows("calendar_questions.jsonl");
  // Only a trace can set the day. Its call is a stand-in, so the report's verdicts mean nothing.
  const traces = rows.map(({ id, question, ...metadata }) => (
    { id, messages: [user(question), calls("calendar", {})], metadata }
  ));
  const isRight = ({ id, answer = "" }) =>
    endsInCalendarAnswer(answer, rows.find((row) => row.id === id));
  return score("calendar", traces, { right: share(isRight) });
}

async function read(name, measures) {
  const file = dev ? "squad2/dev.json" : "xquad/xquad.en.json";
  const { corpus, questions } = readingSet(file, name === "absent");
  const prompt = system ? { system: "Answer in as few words as possible." } : {};
  const tool = { provider: "local", corpus: await fileOf(`${name}-corpus`, corpus) };
  await score(
    system ? name : `${name}-no-system`,
    questions.map((row) => ({ ...row, ...prompt })),
    { ...measures, searched, unprompted, "answer in the results": metric("query_quality") },
    { overrides: { tool, evaluation: { max_new_tokens: 80 } } },
  );
}

/** A user's own few documents, with questions that they answer and messages that need no search. */
async function documents() {
  const set = `documents/${dev ? "dev" : "test"}`;
  const tool = { provider: "local", corpus: `${import.meta.dirname}/${set}` };
  const measures = { right: share((row) => row.right), searched, unprompted };
  for (const [kind, rows] of Map.groupBy(ownRows(`${set}.jsonl`), (row) => row.kind)) {
    const shown = kind === "chat" ? { searched } : measures;
    await score(`documents-${kind}`, rows, shown, { overrides: { tool } });
  }
}

async function bfcl() {
  for (const part of ["simple_python", "irrelevance"]) {
    const benchmark = `bfcl:${sharedPath(`bfcl/BFCL_v4_${part}.json`)}`;
    await score(`bfcl-${part}`, benchmark, { right: metric("call_accuracy") });
  }
}

function decide(name, file) {
  const rows = publicQuestions(sharedPath(""), dev ? "train" : "test")[file];
  const balanced = (_, { decision: { balanced_accuracy: value, interval } }) =>
    interval && { value, interval };
  return score(name, rows, { "balanced accuracy": balanced }, { decisionsOnly: true });
}

async function facts() {
  const held = (await loadData(project))[dev ? "validation" : "test"];
  const rows = held.filter(({ metadata: m }) => m.skill === "deciding" && m.kind === "known");
  // No chance is above 1, so the first reply is the one from memory.
  const overrides = { chat: { threshold: 1 } };
  await score("facts", rows, { right: metric("direct_answer_accuracy") }, { overrides });
}

const SETS = {
  sums,
  calendar,
  reading: () => read("reading", { "token F1": metric("token_f1") }),
  absent: () => read("absent", { "says so": share((row) => admitsNotFinding(row.answer ?? "")) }),
  documents,
  bfcl,
  when2call: () =>
    score("when2call", `when2call:${sharedPath("when2call/when2call_test_llm_judge.jsonl")}`, {
      "macro F1": metric("macro_f1"),
      "right": metric("task_done"),
    }),
  evergreen: () => decide("evergreen", "evergreenqa"),
  clinc: () => decide("clinc", "clinc150"),
  facts,
};
/** These have only test rows, so `--dev` leaves them out unless they are named. */
const TEST_ONLY = ["calendar", "bfcl", "when2call"];

const known = Object.keys(SETS);
const unknown = only?.find((name) => !known.includes(name));
if (unknown !== undefined) program.error(`There is no set "${unknown}". Use ${known.join(", ")}.`);
for (const name of only ?? known.filter((name) => !dev || !TEST_ONLY.includes(name))) {
  await SETS[name]();
}
