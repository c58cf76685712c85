/** Forms: replies that must be a small JSON object, such as the router's decision and reason. */
import { maxIndex, sum } from "d3-array";
import { randomLcg } from "d3-random";
import { digest } from "../base/digest.ts";
import { isRecord, isText, parseBounded } from "../base/json.ts";
import type { Message } from "../traces/trace.ts";
import { stringAt } from "./local/json_prefix.ts";
import type { LocalModel } from "./local/local.ts";
import type { Form, Reply } from "./model.ts";

/** A small model may ramble in its "reason", which should not cost the decision before it. */
const REASON_TOKENS = 48;

export type Filled<F extends Form> = {
  [Name in keyof F]: F[Name] extends readonly string[] ? F[Name][number]
    : F[Name] extends number ? string[]
    : string;
};

export function plainWord(text: string): string {
  return text.trim().toLowerCase().replace(/[\s-]+/g, "_");
}

function valueOf(kind: Form[string], given: unknown): string | string[] | undefined {
  if (typeof kind === "number") {
    return Array.isArray(given) ? given.filter(isText).map((item) => item.trim()) : undefined;
  }
  if (!isText(given)) return undefined;
  return kind === "text"
    ? given.trim()
    : kind.find((choice) => plainWord(choice) === plainWord(given));
}

/** Reads the fields, ignoring text around the object. Undefined if one is missing or invalid. */
export function readForm<F extends Form>(text: string, form: F): Filled<F> | undefined {
  const reply = text.split("</think>").at(-1)!;
  let object: unknown;
  try {
    object = parseBounded(reply.slice(reply.indexOf("{"), reply.lastIndexOf("}") + 1));
  } catch {
    return undefined;
  }
  if (!isRecord(object)) return undefined;
  const given = new Map(Object.entries(object).map(([name, value]) => [plainWord(name), value]));
  const fields = Object.entries(form).map((
    [name, kind],
  ) => [name, valueOf(kind, given.get(plainWord(name)))]);
  return fields.every(([, value]) => value) ? Object.fromEntries(fields) : undefined;
}

/** A string's value, given what follows its opening quote. One that is not JSON is taken as it is. */
function readString(text: string): { value: string; isClosed: boolean } {
  const string = stringAt(`"${text}`, 0);
  if (string) return { value: string.value, isClosed: string.end !== undefined };
  const [value, ...rest] = text.split(/(?<!\\)"/);
  return { value, isClosed: rest.length > 0 };
}

/**
 * Constrained decoding for a local model, which would seldom get the JSON right: we write the
 * braces and keys, and it writes only the values. Of a field's choices, the likeliest is taken.
 */
export async function fillForm(
  model: LocalModel,
  messages: Message[],
  form: Form,
  { maxNewTokens, signal }: { maxNewTokens: number; signal?: AbortSignal },
): Promise<Reply> {
  const { tokenizer } = model;
  const opening = model.prompt(messages, []);
  const after = (written: string) => [...opening, ...tokenizer.encode(tokenizer.escape(written))];
  const random = randomLcg(parseInt(digest(messages).slice(0, 7), 16));
  const writeText = async (written: string, sampled: boolean, maxNewTokens: number) => {
    const stopWhen = (text: string) => readString(text).isClosed;
    const options = { maxNewTokens, stop: ["\n"], stopWhen, signal };
    // Greedy decoding would give a list the same item over and over.
    const { text, finish } = sampled
      ? await model.sample(after(written), random, options)
      : (await model.generate([{ prompt: after(written) }], options))[0];
    return { value: readString(text).value, isCut: finish === "length" };
  };
  const choose = async (written: string, choices: readonly string[]) => {
    const scores = await Promise.all(
      choices.map((choice) => model.score(after(written), tokenizer.encodeAfter(written, choice))),
    );
    return choices[maxIndex(scores, (tokens) => sum(tokens))];
  };

  const replyOf = (text: string, finish: Reply["finish"]): Reply => {
    const usage = { inputTokens: opening.length, outputTokens: tokenizer.encode(text).length };
    return { text, content: text, calls: [], finish, usage };
  };

  let text = "";
  for (const [name, kind] of Object.entries(form)) {
    const isList = typeof kind === "number";
    const isReason = name === "reason";
    text += `${text ? ", " : "{"}"${name}": ${isList ? "[" : ""}`;
    for (let item = 0; item < (isList ? kind : 1); item++) {
      text += item ? ", " : "";
      const { value, isCut } = typeof kind === "object"
        ? { value: await choose(`${text}"`, kind), isCut: false }
        : await writeText(`${text}"`, isList, isReason ? REASON_TOKENS : maxNewTokens);
      // The string is left open, so that `readForm` can't take it for whole.
      if (isCut && !isReason) return replyOf(text + JSON.stringify(value).slice(0, -1), "length");
      text += JSON.stringify(isCut ? `${value}…` : value);
    }
    text += isList ? "]" : "";
  }
  return replyOf(`${text}}`, "end");
}
