import { digest } from "../base/digest.ts";
import { isRecord } from "../base/json.ts";
import { isCorrection, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";
import { shuffled } from "./split.ts";

const DIGEST_VALUES = 16 ** 12;
/** Any other keyword, such as `anyOf`, may refer to a parameter by its name. */
const PLAIN_KEYWORDS =
  /^(type|properties|required|additionalProperties|title|description|\$schema|\$defs)$/;
const LOOKS_LIKE_CODE = /[_.\d-]|[a-z][A-Z]/;

interface Mask {
  name: string;
  parameters: Map<string, string>;
}

/** A number from 0 to 1 that depends on the seed alone. */
export const seededFraction = (seed: unknown[]): number =>
  parseInt(digest(seed), 16) / DIGEST_VALUES;

/** Starts with a letter, since JavaScript reorders keys that are numbers. */
function randomName(seed: unknown[]): string {
  const hash = digest(seed);
  const letter = String.fromCharCode(97 + parseInt(hash.slice(0, 2), 16) % 26);
  return letter + parseInt(hash.slice(2), 16).toString(36).slice(-6);
}

function propertiesOf({ function: { parameters } }: ToolSpec): Record<string, unknown> {
  return isRecord(parameters.properties) ? parameters.properties : {};
}

function descriptionOf(schema: unknown): string {
  return isRecord(schema) ? String(schema.description ?? "").trim() : "";
}

function proseOf({ messages, tools }: Trace): string {
  const described = tools.flatMap((tool) => [tool.function, ...Object.values(propertiesOf(tool))]);
  return [...messages.map(({ content }) => content), ...described.map(descriptionOf)].join("\n");
}

/** Chooses new names. One is kept if it has no description, or if the trace's text mentions it. */
function maskOf(tool: ToolSpec, prose: string, seed: unknown[]): Mask {
  const { name, parameters } = tool.function;
  const words = new Set(prose.match(/\w+(?:[.-]\w+)*/g));
  const isMentioned = (key: string) =>
    LOOKS_LIKE_CODE.test(key) ? words.has(key) : prose.includes(`\`${key}\``);
  const isPlain = Object.keys(parameters).every((keyword) => PLAIN_KEYWORDS.test(keyword));
  const hidden = Object.entries(isPlain ? propertiesOf(tool) : {})
    .filter(([key, schema]) => descriptionOf(schema) && !isMentioned(key));
  return {
    name: descriptionOf(tool.function) && !words.has(name) ? randomName([...seed, name]) : name,
    parameters: new Map(hidden.map(([key]) => [key, randomName([...seed, name, key])])),
  };
}

function withKeys(record: Record<string, unknown>, mask: Mask): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(record).map(([key, value]) => [mask.parameters.get(key) ?? key, value]),
  );
}

function maskedTool(tool: ToolSpec, mask: Mask): ToolSpec {
  const parameters = { ...tool.function.parameters };
  if (mask.parameters.size) parameters.properties = withKeys(propertiesOf(tool), mask);
  if (Array.isArray(parameters.required)) {
    parameters.required = parameters.required.map((key) => mask.parameters.get(key) ?? key);
  }
  return { ...tool, function: { ...tool.function, name: mask.name, parameters } };
}

function maskedMessage(message: Message, masks: Map<string, Mask>): Message {
  if (message.role === "tool" && message.name) {
    return { ...message, name: masks.get(message.name)?.name ?? message.name };
  }
  if (message.role !== "assistant" || !message.tool_calls) return message;
  const tool_calls = message.tool_calls.map((call) => {
    const mask = masks.get(call.function.name);
    if (!mask) return call; // a reply of weight 0 may call a tool that doesn't exist
    const args = withKeys(call.function.arguments, mask);
    return { ...call, function: { name: mask.name, arguments: args } };
  });
  return { ...message, tool_calls };
}

function maskedTrace(trace: Trace, seed: unknown[]): Trace {
  const prose = proseOf(trace);
  const nameOf = (tool: ToolSpec) => tool.function.name;
  const masks = new Map(trace.tools.map((tool) => [nameOf(tool), maskOf(tool, prose, seed)]));
  return {
    ...trace,
    tools: shuffled(trace.tools, nameOf, ["order", seed])
      .map((tool) => maskedTool(tool, masks.get(nameOf(tool))!)),
    messages: trace.messages.map((message) => maskedMessage(message, masks)),
  };
}

/**
 * Gives tools and parameters random names in a share of checked traces, so that a model must read
 * the descriptions. What happens to a trace depends only on the seed and its id. A correction is
 * about the tools as they are named, so it stays as it is.
 */
export function maskNames(traces: Trace[], share: number, seed: number): Trace[] {
  if (!share) return traces;
  return traces.map((trace) =>
    !isCorrection(trace) && seededFraction(["mask", seed, trace.id]) < share
      ? maskedTrace(trace, [seed, trace.id])
      : trace
  );
}
