/** Replies made from BFCL's own answers, right and spoiled. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { isRecord } from "../../lib/base/json.ts";
import { readGroundTruths } from "../../lib/eval/benchmarks/bfcl.ts";
import { jsonOf } from "../../lib/eval/benchmarks/python_values.ts";
import { HERMES } from "../../lib/tokenize/call_format.ts";

export const hermes = (calls) =>
  calls.map((call) => `<tool_call>\n${jsonOf(call)}\n</tool_call>`).join("\n");

export const replyOf = (text, tools = [], format = HERMES) => ({
  ...format.parse(text, tools),
  text,
  finish: "end",
  usage: { inputTokens: 0, outputTokens: 0 },
});

/** The answers of `rows`, by id. */
export async function truthsOf(folder, rows) {
  const answers = join(folder, "possible_answer");
  const files = readdirSync(answers)
    .filter((file) => rows.some(({ category }) => file.slice(8) === `${category}.json`));
  const all = await Promise.all(files.map((file) => readGroundTruths(join(answers, file))));
  return new Map(all.flatMap((truths) => [...truths]));
}

/** One value for each key of a pattern. `pick` chooses among its right values. */
function filled(pattern, pick) {
  if (Array.isArray(pattern)) return pattern.map((item) => filled(item, pick));
  if (!isRecord(pattern) || !Object.values(pattern).every(Array.isArray)) return pattern;
  const picked = Object.entries(pattern).map(([key, values]) => [key, pick(values, key)]);
  return Object.fromEntries(
    picked.filter(([, value]) => value !== undefined).map(([k, v]) => [k, filled(v, pick)]),
  );
}

export const callsFrom = (truth, pick) =>
  truth.flatMap(Object.entries).map(([name, pattern]) => ({
    name,
    arguments: filled(pattern, (values, key) => pick(values, key, name)),
  }));

/** A reply from `truth` with up to two random changes, which may or may not make it wrong. */
export function mutatedReply(truth, random) {
  const any = (items) => items[Math.floor(random() * items.length)];
  const changed = (value) => {
    if (typeof value === "object" && value && random() < 0.7) {
      const [copy, key] = [structuredClone(value), any(Object.keys(value))];
      if (key === undefined) return copy;
      if (random() < 0.75) return Object.assign(copy, { [key]: changed(copy[key]) });
      if (Array.isArray(copy)) return any([copy.toReversed(), copy.slice(1), [...copy, copy[0]]]);
      random() < 0.5 ? delete copy[key] : copy.extra = 1n;
      return copy;
    }
    const near = {
      bigint: () => [Number(value), value + 1n, String(value), Boolean(value)],
      number: () => [BigInt(Math.round(value)), value + 0.5, String(value)],
      string: () => [value.toUpperCase(), ` ${value}.`, `${value}x`, `${value}\t`, `'${value}'`],
      boolean: () => [!value, BigInt(value), Number(value), String(value)],
    }[typeof value];
    return near && random() < 0.8 ? any(near()) : any([null, "", [], {}, [value], 0n]);
  };
  let calls = callsFrom(truth, (values) => {
    const value = any(values);
    return value === "" && random() < 0.9 ? undefined : value;
  });
  for (let count = any([0, 1, 1, 1, 2]); count; count--) {
    const call = any(calls);
    const key = any(Object.keys(Object(call.arguments)));
    if (isRecord(call.arguments) && key && random() < 0.7) {
      call.arguments[key] = changed(call.arguments[key]);
    } else {
      any([
        () => call.arguments = changed(call.arguments),
        () => call.name = changed(call.name),
        () => calls = calls.toReversed(),
        () => calls = [...calls, call],
      ])();
    }
  }
  const text = hermes(calls);
  return random() < 0.85 ? text : any([
    "",
    "I can't help with that.",
    `Let me see, 1.0 "first.\n${text}\nDone.`,
    text.slice(0, Math.floor(random() * text.length)),
    text.replace("<tool_call>\n", "<tool_call>"),
    text.replace("\n</tool_call>", "</tool_call>"),
    text.replace('"arguments"', '"parameters"'),
    `${text}\n<tool_call>\n{oops\n</tool_call>`,
    `${text}\n<tool_call>\n{"name": "f"}\n</tool_call>`,
    `${text}\n<tool_call>\n{"name": "f", "argu`,
    `<tool_call>\n${text}`,
  ]);
}
