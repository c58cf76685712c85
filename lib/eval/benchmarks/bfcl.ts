import { readdir, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import type { Reply } from "../../models/model.ts";
import { ANSWER, type Message } from "../../traces/trace.ts";
import type { Benchmark, BenchmarkRow, Check } from "./benchmark.ts";
import { matchCalls, PYTHON_TYPES, type RightCall } from "./bfcl_match.ts";
import { bfclFunctionSchema, toolSpecOf } from "./bfcl_tools.ts";
import { withDownloads } from "./download.ts";
import { jsonOf, parseAsPython } from "./python_values.ts";
import { readRecords, textCell } from "./records.ts";
import { type WrittenCall, writtenCalls } from "./written_calls.ts";

const FOLDER_URL = "https://raw.githubusercontent.com/ShishirPatil/gorilla/" +
  "6ea57973c7a6097fd7c5915698c54c17c5b1b6c8/berkeley-function-call-leaderboard/bfcl_eval/data";
const ANSWERS = "possible_answer";
const CATEGORY_FILE = /^BFCL_v\d+_(\w+)\.jsonl?$/i;

const MATCHED = [
  "simple_python",
  "multiple",
  "parallel",
  "parallel_multiple",
  "live_simple",
  "live_multiple",
  "live_parallel",
  "live_parallel_multiple",
];
/** These have no answers: all that counts is whether there is a call. */
const RELEVANCE = ["irrelevance", "live_irrelevance", "live_relevance"];
/** "simple" is version 3's name for simple_python. */
const SCORED = [...MATCHED, ...RELEVANCE, "simple"];
const ONLY_SCORED = "Only BFCL's single-turn Python categories are scored.";

const turnSchema = z.object({ role: z.enum(["system", "user", "assistant"]), content: z.string() });
const answerSchema = z.object({
  id: z.string(),
  ground_truth: z.array(
    z.record(z.string(), z.record(z.string(), z.array(z.unknown())))
      .refine((call) => Object.keys(call).length === 1, "expected one function's name"),
  ).min(1),
});
const typeSchema = z.enum(Object.keys(PYTHON_TYPES) as (keyof typeof PYTHON_TYPES)[]);
const parametersSchema = z.object({
  properties: z.record(
    z.string(),
    z.object({ type: typeSchema, items: z.object({ type: typeSchema }).optional() }),
  ),
  required: z.array(z.string()).default([]),
});

type GroundTruth = z.output<typeof answerSchema>["ground_truth"];
type Scoring = Pick<BenchmarkRow, "gold" | "expected"> & { check(calls: WrittenCall[]): Check };

/** The right calls by id. Numbers are read as Python reads them, since 1 and 1.0 differ to BFCL. */
export async function readGroundTruths(path: string): Promise<Map<string, GroundTruth>> {
  const answers = await readRecords(path, {
    columns: answerSchema.shape,
    parseJson: parseAsPython,
    rowOf: (answer) => answer,
  });
  return new Map(answers.map(({ id, ground_truth }) => [id, ground_truth]));
}

function byRelevance(wantsCall: boolean, names: string[]): Scoring {
  return {
    gold: wantsCall ? "any call" : "no call",
    // Any tool is right for relevance, so there is a label only where there is no choice.
    expected: !wantsCall ? ANSWER : names.length === 1 ? names[0] : undefined,
    check: (calls) => ({
      right: calls.length > 0 === wantsCall,
      reason: calls.length ? "a tool is called" : "no call is read",
    }),
  };
}

function inWords({ name, allowed }: RightCall): string {
  const choices = Object.entries(allowed).map(([key, values]) =>
    `${key}=${values.map((value) => value === "" ? "left out" : jsonOf(value)).join(" or ")}`
  );
  return `${name}(${choices.join(", ")})`;
}

function byMatching(truth: GroundTruth, offered: z.output<typeof bfclFunctionSchema>[]): Scoring {
  const rights = truth.flatMap((call) => Object.entries(call)).map(([name, allowed]): RightCall => {
    const tool = offered.find((tool) => tool.name === name);
    if (!tool) throw new TooltutorError(`its answer calls ${name}, which it does not offer`);
    const { properties, required } = parametersSchema.parse(tool.parameters);
    return { name, allowed, parameters: properties, required };
  });
  return {
    gold: rights.map(inWords).join("\n"),
    expected: rights[0].name,
    check: (calls) => matchCalls(calls, rights),
  };
}

async function categoryRows(path: string, category: string): Promise<BenchmarkRow[]> {
  const answers = join(dirname(path), ANSWERS, basename(path));
  const truths = RELEVANCE.includes(category) ? undefined : await readGroundTruths(answers);
  return readRecords(path, {
    columns: {
      id: textCell,
      question: z.tuple([z.array(turnSchema).min(1)]),
      function: z.array(bfclFunctionSchema),
    },
    rowOf({ id, question, function: offered }): BenchmarkRow {
      const truth = truths?.get(id);
      if (truths && !truth) throw new TooltutorError(`${answers} has no answer for "${id}"`);
      const tools = offered.map(toolSpecOf);
      const { check, ...labels } = truth
        ? byMatching(truth, offered)
        : byRelevance(category === "live_relevance", offered.map((tool) => tool.name));
      const checkCalls = (reply: Reply): Check => {
        const calls = writtenCalls(reply, tools);
        const { reason, ...checked } = check(calls);
        const unread = reply.malformed ??
          (calls.length < reply.calls.length && "BFCL needs each tag on a line of its own");
        return { ...checked, reason: unread ? `${reason} (${unread})` : reason };
      };
      return { id, category, context: question[0] as Message[], tools, ...labels, checkCalls };
    },
  });
}

async function readBfcl(path: string): Promise<Benchmark> {
  const info = await stat(path).catch(() => undefined);
  if (!info) throw new TooltutorError(`There is no file or folder at ${path}. Check the path.`);
  const paths = info.isDirectory()
    ? (await readdir(path)).sort().map((f) => join(path, f))
    : [path];
  const files = paths.filter((path) => /\.jsonl?$/i.test(path)).map((path) => ({
    path,
    category: basename(path).match(CATEGORY_FILE)?.[1].toLowerCase() ?? basename(path),
  }));
  const scored = files.filter(({ category }) => SCORED.includes(category));
  const others = files.filter((file) => !scored.includes(file)).map((file) => file.category);
  const leftOut = others.length ? [`Left out: ${others.join(", ")}. ${ONLY_SCORED}`] : [];
  if (!scored.length) {
    throw new TooltutorError([
      `${path} holds no category that can be scored. Give BFCL's data folder, or a file in it ` +
      "under its own name, such as BFCL_v4_simple_python.json.",
      ...leftOut,
    ].join(" "));
  }
  const rows: BenchmarkRow[] = [];
  for (const { path, category } of scored) rows.push(...await categoryRows(path, category));
  const twice = Map.groupBy(rows, (row) => row.id).values().find((same) => same.length > 1);
  if (twice) {
    throw new TooltutorError(`Two files in ${path} have "${twice[0].id}". Keep one version.`);
  }
  return { name: "bfcl", kind: "calls", rows, available: rows.length, leftOut };
}

export async function loadBfcl(path?: string): Promise<Benchmark> {
  if (path) return readBfcl(path);
  const fileOf = (category: string): string => `BFCL_v4_${category}.json`;
  const files = [
    ...[...MATCHED, ...RELEVANCE].map(fileOf),
    ...MATCHED.map((category) => `${ANSWERS}/${fileOf(category)}`),
  ];
  const benchmark = await withDownloads({ benchmark: "bfcl", url: FOLDER_URL }, files, readBfcl);
  const others = "multi-turn, memory, web search, format sensitivity, Java and JavaScript";
  return { ...benchmark, leftOut: [`Left out: ${others}. ${ONLY_SCORED}`] };
}
