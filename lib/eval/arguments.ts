/** The one comparer of a call's arguments with the right ones. */
import { isRecord, jsonTypeOf } from "../base/json.ts";
import { LETTERS } from "../tools/words.ts";
import { calculator } from "../tools/calculator.ts";
import { calendar } from "../tools/calendar.ts";
import { isErrorResult, runCall } from "../tools/tool.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import type { Message, ToolCall, ToolSpec } from "../traces/trace.ts";

/** A text of at least so many words that the user did not say is the writer's own wording. */
const FREE_TEXT_WORDS = 4;

export interface ArgumentMistake {
  tool: string;
  argument: string;
  kind: "missing" | "added" | "wrong";
}

/** The conversation that the calls answer. */
export interface CallSetting {
  context: Message[];
  tools: ToolSpec[];
  /** The calendar's day. */
  today?: string | null;
}

export function propertiesOf(tool?: ToolSpec): Record<string, unknown> {
  const properties = tool?.function.parameters.properties;
  return isRecord(properties) ? properties : {};
}

const WORD = new RegExp(`${LETTERS}|\\d+`, "gv");
const wordsOf = (text: string) => new Set(text.normalize("NFKC").toLowerCase().match(WORD));
const squeezed = (text: string) =>
  text.normalize("NFKC").toLowerCase().replace(/\s+|[.!?]$/g, "").replaceAll("’", "'");

const NEGATION = /\b(not?|never|cannot)\b|n['’]t\b/i;

/** `size` says whose words must be mostly shared: the shorter text's, or the longer one's. */
function isRewording(given: string, wanted: string, said: string, size: typeof Math.min): boolean {
  const [ours, theirs] = [wordsOf(given), wordsOf(wanted)];
  const invented = [...ours.difference(theirs).difference(wordsOf(said))].some((w) => /\d/.test(w));
  return !invented && 2 * ours.intersection(theirs).size > size(ours.size, theirs.size);
}

/** A name, a date or a code must be exact. A query or a message has many right wordings. */
function sameText(given: string, wanted: string, said: string, isQuery: boolean): boolean {
  if (squeezed(given) === squeezed(wanted)) return true;
  if (isQuery) return isRewording(given, wanted, said, Math.min);
  const words = wanted.split(/\s+/).filter((word) => /^\p{L}/u.test(word));
  const isFreeText = words.length >= FREE_TEXT_WORDS && !/[=*<>{}[\]|]/.test(wanted) &&
    !squeezed(said).includes(squeezed(wanted));
  const numbersAndNames = wordsOf(wanted.match(/\d+|(?<=\w )\p{Lu}\p{L}+/gu)?.join(" ") ?? "");
  return isFreeText && numbersAndNames.isSubsetOf(wordsOf(given)) &&
    NEGATION.test(given) === NEGATION.test(wanted) && isRewording(given, wanted, said, Math.max);
}

type SameText = (given: string, wanted: string) => boolean;

/** A `BigInteger` keeps its digits, and 5.972e24 has them written out. */
const digitsOf = (number: unknown) =>
  typeof number === "number" && Math.abs(number) >= 1e21
    ? number.toLocaleString("en", { useGrouping: false })
    : String(number);

/** A value that is left out or null stands for the schema's default. */
function sameValue(given: unknown, wanted: unknown, schema: unknown, same: SameText): boolean {
  const { default: usual, enum: choices, items, properties } = Object(schema);
  const [ours, theirs] = [given ?? usual ?? null, wanted ?? usual ?? null];
  if (typeof ours === "string" && typeof theirs === "string" && !choices) return same(ours, theirs);
  if (Array.isArray(ours) && Array.isArray(theirs)) {
    return ours.length === theirs.length &&
      ours.every((item, at) => sameValue(item, theirs[at], items, same));
  }
  if ([ours, theirs].every((value) => jsonTypeOf(value) === "number")) {
    return digitsOf(ours) === digitsOf(theirs);
  }
  if (!isRecord(ours) || !isRecord(theirs)) return ours === theirs;
  return Object.keys({ ...ours, ...theirs })
    .every((key) => sameValue(ours[key], theirs[key], properties?.[key], same));
}

/** How a call's arguments differ from those of a right call to the same tool. */
export function argumentMistakes(
  given: ToolCall,
  wanted: ToolCall,
  { context, tools }: CallSetting,
): ArgumentMistake[] {
  const ours = given.function.arguments;
  const { name: tool, arguments: theirs } = wanted.function;
  const properties = propertiesOf(tools.find((spec) => spec.function.name === tool));
  const said = context.map(({ content }) => content).join("\n");
  const same: SameText = (a, b) => sameText(a, b, said, tool === SEARCH_TOOL);
  return Object.keys({ ...theirs, ...ours })
    .filter((key) => !sameValue(ours[key], theirs[key], properties[key], same))
    .map((argument) => {
      const kind = ours[argument] == null
        ? "missing"
        : theirs[argument] == null
        ? "added"
        : "wrong";
      return { tool, argument, kind };
    });
}

/** The calculator and the calendar cost nothing to run, so `3*4` can be seen to equal `4*3`. */
export async function sameBuiltInResult(
  given: ToolCall,
  wanted: ToolCall,
  { tools, today }: CallSetting,
): Promise<boolean> {
  const listed = tools.find((spec) => spec.function.name === wanted.function.name);
  const names = (spec?: ToolSpec) => Object.keys(propertiesOf(spec)).sort().join();
  const builtIn = [calculator, calendar({ today })].filter(({ spec }) =>
    names(spec) === names(listed)
  );
  const [ours, theirs] = await Promise.all([given, wanted].map((call) => runCall(call, builtIn)));
  return ours === theirs && !isErrorResult(ours);
}
