import { z } from "zod";

const jsonObject = z.record(z.string(), z.unknown());

export const toolSpecSchema = z.object({
  type: z.literal("function").default("function"),
  function: z.object({
    name: z.string().regex(/^[\w.-]{1,64}$/, "use 1 to 64 letters, digits, dots, _ or -"),
    description: z.string().default(""),
    parameters: jsonObject.default({ type: "object", properties: {} }),
  }),
});

const toolCallSchema = z.object({
  id: z.string().optional(),
  type: z.literal("function").default("function"),
  function: z.object({ name: z.string(), arguments: jsonObject }),
});

export const messageSchema = z.discriminatedUnion("role", [
  z.object({ role: z.literal("system"), content: z.string() }),
  z.object({ role: z.literal("user"), content: z.string() }),
  z.object({
    role: z.literal("assistant"),
    content: z.string().default(""),
    tool_calls: z.array(toolCallSchema).optional(),
    /** With 0 the model reads this turn and does not learn it, so it may be wrong. 1 by default. */
    weight: z.literal([0, 1]).optional(),
  }),
  z.object({
    role: z.literal("tool"),
    content: z.string(),
    name: z.string().optional(),
    tool_call_id: z.string().optional(),
  }),
]);

export const idSchema = z.union([z.string().min(1), z.int().transform(String)], {
  error: "expected text or a whole number",
});

export const traceSchema = z.object({
  id: idSchema,
  messages: z.array(messageSchema),
  tools: z.array(toolSpecSchema),
  /** Plain text to learn whole, in place of messages. */
  text: z.string().optional(),
  metadata: jsonObject.default({}),
  labels: jsonObject.optional(),
});

/** A tool as the model sees it. */
export type ToolSpec = z.output<typeof toolSpecSchema>;
export type ToolCall = z.output<typeof toolCallSchema>;
export type Message = z.output<typeof messageSchema>;
export type ToolResult = Extract<Message, { role: "tool" }>;
/** One conversation, in OpenAI's shape with object arguments, or one plain text. */
export type Trace = z.output<typeof traceSchema>;

/** The decision to call no tool. No tool can have this name, as it has a space. */
export const ANSWER = "answer directly";

export function isConversation(trace: Trace): boolean {
  return trace.text === undefined;
}

/**
 * Such a trace is never held out or dropped by sampling. Corrections made in chat are marked so.
 */
export function isAlwaysTrained(trace: Trace): boolean {
  return trace.metadata.always_train === true;
}

/** What a trace teaches, such as "sums". Each skill is split, and sampled, by itself. */
export const skillOf = (trace: Trace): string => String(trace.metadata.skill ?? "");

/** A reply that a user corrected in chat. */
export function isCorrection(trace: Trace): boolean {
  return "corrected_model" in trace.metadata;
}

/** True of an assistant's turn, unless its weight is 0. */
export function isLearned(message: Message | undefined): boolean {
  return message?.role === "assistant" && message.weight !== 0;
}

/** True of a reply of weight 0, which must never be taken for the right one. */
export function isUnlearned(message: Message): boolean {
  return message.role === "assistant" && message.weight === 0;
}

/**
 * A conversation as far as it can be the right answer: up to the last question whose first reply
 * is learned, and the learned replies that follow. Undefined if it has no such question.
 */
export function scorablePart(trace: Trace): Trace | undefined {
  const { messages } = trace;
  const asked = messages.findLastIndex((m, at) => m.role === "user" && isLearned(messages[at + 1]));
  if (asked < 0) return;
  const wrong = messages.findIndex((message, at) => at > asked && isUnlearned(message));
  if (wrong < 0) return trace;
  const end = messages.slice(0, wrong).findLastIndex(isLearned) + 1;
  return { ...trace, messages: messages.slice(0, end) };
}

export function requiredOf({ parameters }: ToolSpec["function"]): string[] {
  return Array.isArray(parameters.required) ? parameters.required : [];
}

export function callsOf(message: Message | undefined): ToolCall[] {
  return message?.role === "assistant" ? message.tool_calls ?? [] : [];
}

/** The conversation up to the last user turn, and what the assistant did first after it. */
export function lastDecision(trace: Trace): { context: Message[]; decision: string } {
  const end = trace.messages.findLastIndex((message) => message.role === "user") + 1;
  const decision = callsOf(trace.messages[end])[0]?.function.name ?? ANSWER;
  return { context: trace.messages.slice(0, end), decision };
}

/** The last question, or the whole of a plain text. */
export function subjectOf(trace: Trace): string {
  return trace.text ?? lastDecision(trace).context.at(-1)!.content;
}

/** Two traces that share this must not be in different splits. */
export function traceKey({ text, messages }: Trace): string {
  return questionKey(text === undefined ? messages : [{ role: "user", content: text }]);
}

/** The user's turns, ignoring case, spacing and punctuation. Rows with one key are duplicates. */
export function questionKey(messages: Message[]): string {
  return messages.filter((message) => message.role === "user")
    .map(({ content }) => content.toLowerCase().replace(/[\s?!.,'’"]+/g, " ").trim()).join("\n");
}
