import { greatest, mean, sum } from "d3-array";
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import type { LocalModel } from "../../models/local/local.ts";
import { hubUrl } from "../../runtime/hub.ts";
import { readCall, readJson } from "../../tokenize/call_format.ts";
import type { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import { literalIn } from "../../traces/literal.ts";
import { ANSWER, type Message, type ToolCall } from "../../traces/trace.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";
import { bfclFunctionSchema, toolSpecOf } from "./bfcl_tools.ts";
import { withDownloads } from "./download.ts";
import { readRecords, textCell } from "./records.ts";

const REVISION = "0582f7749df63a96fdc3070932e83e72396ace53";
const FILE = "when2call_test_mcq.jsonl";
const CALL = "tool_call";
const classSchema = z.enum(["direct", CALL, "request_for_info", "cannot_answer"]);

export interface Ranking {
  logProbabilities: Record<string, number>;
  chosen: string;
  /** The best by log-probability per character. */
  chosenNormalised: string;
}

export interface RankedRow extends Omit<Ranking, "logProbabilities"> {
  gold: string;
  hasTools: boolean;
}

export interface When2CallMetrics {
  macroF1: number;
  accuracy: number;
  normalisedAccuracy: number;
  /** Calls chosen where no tool is offered and declining is right. NaN with no such row. */
  toolHallucination: number;
}

function callIn(json: string): ToolCall {
  const [call] = readJson(json, (value) => [readCall(value)]);
  if (typeof call === "string") throw new TooltutorError(`answers.${CALL}: ${call}`);
  return call;
}

const orItsJson = <T extends z.ZodType>(schema: T) =>
  z.preprocess((cell) => typeof cell === "string" ? literalIn(cell) : cell, schema);

function readWhen2Call(path: string): Promise<BenchmarkRow[]> {
  return readRecords(path, {
    columns: {
      uuid: textCell,
      question: z.string().min(1),
      correct_answer: classSchema,
      answers: orItsJson(z.record(classSchema, z.string().min(1))),
      tools: orItsJson(z.array(orItsJson(bfclFunctionSchema))),
    },
    rowOf({ uuid, question, correct_answer, answers, tools }): BenchmarkRow {
      const { name } = callIn(answers[CALL]).function;
      return {
        id: uuid,
        context: [{ role: "user", content: question }],
        tools: tools.map(toolSpecOf),
        expected: correct_answer === CALL ? name : ANSWER,
        choices: answers,
        gold: correct_answer,
        category: correct_answer,
      };
    },
  });
}

export async function loadWhen2Call(path?: string): Promise<Benchmark> {
  const url = `${hubUrl()}/datasets/nvidia/When2Call/resolve/${REVISION}/test`;
  const rows = path ? await readWhen2Call(path) : await withDownloads(
    { benchmark: "when2call", url },
    [FILE],
    (folder) => readWhen2Call(join(folder, FILE)),
  );
  return { name: "when2call", kind: "choices", rows, available: rows.length };
}

/** The call as the model's template writes it, from its opener to before the end of the turn. */
function callText(tokenizer: ChatTokenizer, row: BenchmarkRow, call: ToolCall): string {
  const { format, endToken } = tokenizer;
  const turn: Message = { role: "assistant", content: "", tool_calls: [call] };
  const text = tokenizer.render([...row.context, turn], row.tools);
  const start = text.lastIndexOf(format.opener + format.lead(call.function.name));
  if (start < 0) {
    throw new TooltutorError(`${row.id}: this model's template can't write the row's call.`);
  }
  return text.slice(start).split(endToken.text)[0];
}

/** Each class's reply as this model would write it. */
export function writtenChoices(tokenizer: ChatTokenizer, row: BenchmarkRow): Map<string, string> {
  if (!row.choices) throw new TooltutorError(`${row.id} has no replies to rank. Use When2Call.`);
  return new Map(
    Object.entries(row.choices).map(([name, text]) => [
      name,
      name === CALL ? callText(tokenizer, row, callIn(text)) : tokenizer.escape(text),
    ]),
  );
}

/** As the publisher does, no end token is scored and length is counted in characters. */
export async function rankChoices(model: LocalModel, row: BenchmarkRow): Promise<Ranking> {
  const { tokenizer } = model;
  const prompt = model.prompt(row.context, row.tools);
  const promptText = tokenizer.render(row.context, row.tools, { open: true });
  const scored = await Promise.all([...writtenChoices(tokenizer, row)].map(async ([name, text]) => {
    const total = sum(await model.score(prompt, tokenizer.encodeAfter(promptText, text)));
    return { name, total, perCharacter: total / [...text].length };
  }));
  return {
    logProbabilities: Object.fromEntries(scored.map(({ name, total }) => [name, total])),
    chosen: greatest(scored, (choice) => choice.total)!.name,
    chosenNormalised: greatest(scored, (choice) => choice.perCharacter)!.name,
  };
}

/** Shares from 0 to 1. F1 is averaged over the classes that are right or chosen at least once. */
export function when2callMetrics(results: RankedRow[]): When2CallMetrics {
  const share = (rows: RankedRow[], holds: (row: RankedRow) => boolean): number =>
    rows.filter(holds).length / rows.length;
  const named = results.flatMap(({ gold, chosen }) => [gold, chosen]);
  const f1 = ([name, mentions]: [string, string[]]): number =>
    2 * results.filter((row) => row.gold === name && row.chosen === name).length / mentions.length;
  const toolless = results.filter((row) => !row.hasTools && row.gold === "cannot_answer");
  return {
    macroF1: mean(Map.groupBy(named, (name) => name), f1) ?? NaN,
    accuracy: share(results, (row) => row.chosen === row.gold),
    normalisedAccuracy: share(results, (row) => row.chosenNormalised === row.gold),
    toolHallucination: share(toolless, (row) => row.chosen === CALL),
  };
}
