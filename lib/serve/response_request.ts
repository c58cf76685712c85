/** Checks a request to /v1/responses, and converts it to the chat request that means the same. */
import { z } from "zod";
import type { Tool } from "../tools/tool.ts";
import { callsOf, type Message } from "../traces/trace.ts";
import { ApiError, invalid } from "./errors.ts";
import { callArguments, forTemplate, MAX_MESSAGES } from "./messages.ts";
import {
  chatFields,
  dropNulls,
  functionSchema,
  MAX_TOOLS,
  type TurnRequest,
  turnRequestOf,
} from "./request.ts";
import { textFormatSchema } from "./structured.ts";

/** The text of earlier replies, by their item's id. */
export interface KeptReplies {
  get(id: string): string | undefined;
  set(id: string, text: string): void;
}

const SEND_ALL = "Send the whole conversation as input.";
/** Unsupported fields, each with its cure. */
const REFUSED = {
  previous_response_id: SEND_ALL,
  conversation: SEND_ALL,
  prompt: "Send its text as instructions.",
  background: "Leave it out, and wait for the reply or stream it.",
};

const part = z.union([
  z.object({ type: z.enum(["input_text", "output_text"]), text: z.string() })
    .transform(({ text }) => text),
  z.object({ type: z.literal("refusal"), refusal: z.string() }).transform(({ refusal }) => refusal),
]);
const content = z.union([z.string(), z.array(part).transform((parts) => parts.join("\n"))], {
  error: "expected a string, or parts of text; these models read nothing else",
});

const itemSchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("message").optional(),
    role: z.enum(["system", "developer", "user", "assistant"]),
    content,
  }),
  z.object({
    type: z.literal("function_call"),
    call_id: z.string(),
    name: z.string(),
    arguments: callArguments,
  }),
  z.object({ type: z.literal("function_call_output"), call_id: z.string(), output: content }),
  z.object({ type: z.literal("item_reference"), id: z.string() }),
], { error: "expected a message, function_call, function_call_output or item_reference" });
type Item = z.output<typeof itemSchema>;

const onlyFunctions = 'expected "function"; OpenAI\'s built-in tools do not run here';

export const responseRequestSchema = z.preprocess(
  dropNulls,
  chatFields.omit({ messages: true }).extend({
    input: z.preprocess(
      (input) => typeof input === "string" ? [{ role: "user", content: input }] : input,
      z.array(itemSchema, "expected a string, or a list of items").min(
        1,
        "expected at least one item",
      ).max(MAX_MESSAGES, `over the limit of ${MAX_MESSAGES} items; send fewer`),
    ),
    instructions: z.string().optional(),
    tools: z.array(z.preprocess(
      dropNulls,
      z.object({ type: z.literal("function", onlyFunctions), ...functionSchema.shape }),
    )).max(MAX_TOOLS).default([]),
    tool_choice: z.union([
      z.enum(["auto", "none", "required"]),
      z.object({ type: z.literal("function"), name: z.string() }),
    ], { error: 'expected "auto", "none", "required" or one named function' }).default("auto"),
    max_output_tokens: chatFields.shape.max_tokens,
    text: z.looseObject({ format: textFormatSchema.nullish() }).default({}),
    store: z.boolean().default(true),
  }),
);
export type ResponseRequest = z.output<typeof responseRequestSchema>;

function refuseUnsupported(request: ResponseRequest): void {
  for (const [field, cure] of Object.entries(REFUSED)) {
    if (!request[field]) continue;
    throw new ApiError(400, "unsupported_parameter", `${field} is not supported. ${cure}`, field);
  }
}

function messageOf(item: Item, index: number, kept: KeptReplies): Message {
  switch (item.type) {
    case "function_call": {
      const { call_id: id, name, arguments: args } = item;
      const call = { id, type: "function" as const, function: { name, arguments: args } };
      return { role: "assistant", content: "", tool_calls: [call] };
    }
    case "function_call_output":
      return { role: "tool", content: item.output, tool_call_id: item.call_id };
    case "item_reference": {
      const content = kept.get(item.id);
      if (content !== undefined) return { role: "assistant", content };
      throw invalid(
        "input",
        `input[${index}] refers to an item that the server does not have. It keeps only the text ` +
          "of its latest replies, until it stops. Send the item itself; the AI SDK does so with " +
          "providerOptions: { openai: { store: false } }.",
      );
    }
    default:
      return { role: item.role === "developer" ? "system" : item.role, content: item.content };
  }
}

/** A reply's text and each of its calls are items of their own, and become one turn. */
function messagesOf({ input, instructions }: ResponseRequest, kept: KeptReplies): Message[] {
  const messages: Message[] = instructions ? [{ role: "system", content: instructions }] : [];
  const places = messages.map(() => "instructions");
  for (const [index, item] of input.entries()) {
    const [last, message] = [messages.at(-1), messageOf(item, index, kept)];
    const calls = [...callsOf(last), ...callsOf(message)];
    if (last?.role === "assistant" && message.role === "assistant" && calls.length) {
      last.content = [last.content, message.content].filter(Boolean).join("\n");
      last.tool_calls = calls;
    } else {
      messages.push(message);
      places.push(`input[${index}]`);
    }
  }
  return forTemplate(messages, "input", places);
}

export function turnRequestOfResponse(
  request: ResponseRequest,
  projectTools: Tool[],
  kept: KeptReplies,
): TurnRequest {
  refuseUnsupported(request);
  const { input: _, instructions: __, store: ___, text, max_output_tokens, ...shared } = request;
  const { tools, tool_choice: choice } = request;
  const turn = turnRequestOf({
    ...shared,
    messages: messagesOf(request, kept),
    tools: tools.map(({ type, ...spec }) => ({ type, function: spec })),
    tool_choice: typeof choice === "string" ? choice : { type: "function", function: choice },
    response_format: text.format ?? request.response_format,
    max_completion_tokens: max_output_tokens ?? request.max_completion_tokens,
  }, projectTools);
  const ofText = Object.keys(text).filter((key) => key !== "format").map((key) => `text.${key}`);
  return { ...turn, ignored: [...turn.ignored, ...ofText] };
}
