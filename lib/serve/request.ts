/** Checks a request to /v1/chat/completions, and converts it to a `TurnRequest`. */
import { z } from "zod";
import { isRecord } from "../base/json.ts";
import type { Tool } from "../tools/tool.ts";
import { schemaFault } from "../traces/check.ts";
import { type Raw, withoutNulls } from "../traces/row.ts";
import { type Message, type ToolCall, type ToolSpec, toolSpecSchema } from "../traces/trace.ts";
import { ApiError, invalid } from "./errors.ts";
import { callArguments, forTemplate, messagesSchema } from "./messages.ts";
import { responseFormatSchema, schemaOf } from "./structured.ts";

const MAX_TOKENS = 8192;
export const MAX_TOOLS = 128;

/** Unsupported fields. Each is accepted only with the value that has no effect. */
const ONLY_VALUE: Record<string, unknown> = {
  n: 1,
  logprobs: false,
  top_logprobs: 0,
  logit_bias: {},
  frequency_penalty: 0,
  presence_penalty: 0,
  modalities: ["text"],
  audio: null,
  web_search_options: null,
  functions: null,
  function_call: null,
};

/** OpenAI's clients may send null for a field that is unset. */
export const dropNulls = (value: unknown): unknown => isRecord(value) ? withoutNulls(value) : value;

const tokens = z.int().min(1).max(MAX_TOKENS).optional();
const stopText = z.string().min(1).max(200);
export const functionSchema = toolSpecSchema.shape.function.extend({
  strict: z.boolean().optional(),
});
const toolSchema = toolSpecSchema.extend({ function: z.preprocess(dropNulls, functionSchema) });

export const chatFields = z.looseObject({
  model: z.string(),
  messages: messagesSchema,
  tools: z.array(toolSchema).max(MAX_TOOLS).default([]),
  tool_choice: z.union([
    z.enum(["auto", "none", "required"]),
    z.object({ type: z.literal("function"), function: z.object({ name: z.string() }) }),
  ], { error: 'expected "auto", "none", "required" or one named function' }).default("auto"),
  parallel_tool_calls: z.boolean().default(true),
  response_format: responseFormatSchema.optional(),
  stream: z.boolean().default(false),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).optional(),
  stop: z.union([stopText, z.array(stopText).max(4)], {
    error: "expected a string of 1 to 200 characters, or up to 4 of them",
  }).default([]),
  max_tokens: tokens,
  max_completion_tokens: tokens,
  temperature: z.number().min(0).max(2).optional(),
  tooltutor: z.strictObject({
    project_tools: z.boolean().optional(),
    threshold: z.number().min(0).max(1).optional(),
    first_call: z.object({ name: z.string(), arguments: callArguments }).optional(),
  }).default({}),
});

export const chatRequestSchema = z.preprocess(dropNulls, chatFields);
export type ChatRequest = Omit<z.output<z.ZodObject<typeof chatFields.shape>>, "messages"> & {
  messages: Message[];
};

/** A request, checked and in the library's terms. */
export interface TurnRequest {
  messages: Message[];
  /** Calls of these go back to the client. */
  clientTools: ToolSpec[];
  /** These run here. */
  serverTools: Tool[];
  choice: "auto" | "none" | "required";
  oneCallOnly: boolean;
  /** The answer is JSON that fits this. */
  schema?: Raw;
  /** The total for all of the model's replies in the turn. */
  maxTokens?: number;
  stop: string[];
  temperature?: number;
  threshold?: number;
  /** Stands in for the model's first reply, so that a chat can go on from a corrected call. */
  firstCall?: ToolCall["function"];
  /** The fields that have no effect. */
  ignored: string[];
}

function refuseUnsupported(request: ChatRequest): void {
  for (const [field, only] of Object.entries(ONLY_VALUE)) {
    if (
      !(field in request) || JSON.stringify(Reflect.get(request, field)) === JSON.stringify(only)
    ) continue;
    const cure = field.startsWith("function")
      ? "Use tools and tool_choice."
      : `Leave it out${only === null ? "" : `, or send ${JSON.stringify(only)}`}.`;
    throw new ApiError(400, "unsupported_parameter", `${field} is not supported. ${cure}`, field);
  }
}

function toolsFor({ tools, tool_choice: choice, tooltutor }: ChatRequest, projectTools: Tool[]) {
  const client = tools.map((tool) => toolSpecSchema.parse(tool));
  // Constrained decoding would allow only null for a type that it does not know, such as "float".
  for (const fault of client.map(schemaFault)) {
    if (fault) throw invalid("tools", `A tool can't be offered: ${fault}. Mend its schema.`);
  }
  const server = tooltutor.project_tools ?? !client.length ? projectTools : [];
  const names = [...client, ...server.map((tool) => tool.spec)].map((spec) => spec.function.name);
  const twice = names.find((name, at) => names.indexOf(name) < at);
  if (twice) throw invalid("tools", `Two tools on offer are named "${twice}". Rename yours.`);
  const wanted = typeof choice === "string" ? undefined : choice.function.name;
  if (wanted === undefined ? choice === "required" && !names.length : !names.includes(wanted)) {
    const offered = names.join(", ") || "none";
    throw invalid("tool_choice", `tool_choice can't be met, since the tools are: ${offered}.`);
  }
  const isWanted = (spec: ToolSpec) => wanted === undefined || spec.function.name === wanted;
  return {
    clientTools: client.filter(isWanted),
    serverTools: server.filter((tool) => isWanted(tool.spec)),
  };
}

export function turnRequestOf(request: ChatRequest, projectTools: Tool[]): TurnRequest {
  refuseUnsupported(request);
  const isKnown = (field: string) =>
    Object.hasOwn(chatFields.shape, field) || Object.hasOwn(ONLY_VALUE, field);
  return {
    messages: forTemplate(request.messages),
    ...toolsFor(request, projectTools),
    choice: typeof request.tool_choice === "string" ? request.tool_choice : "required",
    oneCallOnly: !request.parallel_tool_calls,
    schema: schemaOf(request.response_format),
    maxTokens: request.max_completion_tokens ?? request.max_tokens,
    stop: [request.stop].flat(),
    temperature: request.temperature,
    threshold: request.tooltutor.threshold,
    firstCall: request.tooltutor.first_call,
    ignored: [
      ...Object.keys(request).filter((field) => !isKnown(field)),
      ...request.tools.some((tool) => tool.function.strict) ? ["tools[].function.strict"] : [],
    ],
  };
}
