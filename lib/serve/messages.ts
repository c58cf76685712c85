/** Conversations as OpenAI's API writes them, to and from our own. */
import { messageOf } from "../base/errors.ts";
import { isRecord, parseArguments } from "../base/json.ts";
import { apiCall } from "../traces/formats/openai.ts";
import { pairResults } from "../traces/pairing.ts";
import { callsOf, type Message } from "../traces/trace.ts";
import { invalid } from "./errors.ts";
import { z } from "zod";

export const MAX_MESSAGES = 1000;

const content = z.union([
  z.string(),
  z.array(z.object({ type: z.literal("text"), text: z.string() }))
    .transform((parts) => parts.map((part) => part.text).join("\n")),
], { error: 'expected a string, or parts of the type "text"; these models read nothing else' });

export const callArguments = z.string().transform((json, context) => {
  try {
    const value = parseArguments(json.trim() || "{}");
    if (isRecord(value)) return value;
    context.addIssue("expected the JSON of an object");
  } catch (error) {
    context.addIssue(`not usable JSON (${messageOf(error)})`);
  }
  return z.NEVER;
});

const messageSchema = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["system", "developer"]).transform(() => "system" as const), content }),
  z.object({ role: z.literal("user"), content }),
  z.object({
    role: z.literal("assistant"),
    content: content.nullish().transform((text) => text ?? ""),
    tool_calls: z.array(z.object({
      id: z.string(),
      type: z.literal("function").default("function"),
      function: z.object({ name: z.string(), arguments: callArguments }),
    })).max(MAX_MESSAGES).nullish().transform((calls) => calls ?? undefined),
    /** Read only in a correction. */
    weight: z.literal([0, 1]).optional().catch(undefined),
  }),
  z.object({ role: z.literal("tool"), content, tool_call_id: z.string() }),
]);

export const messagesSchema = z.array(messageSchema).min(1).max(MAX_MESSAGES);

/**
 * Joins the leading system turns and puts results in the order of their calls, as templates need. A
 * call without its result, or a result without its call, is refused. `places` say where in the
 * request's `field` each message came from.
 */
export function forTemplate(messages: Message[], field = "messages", places?: string[]): Message[] {
  const start = messages.findIndex(({ role }) => role !== "system");
  if (start < 0) throw invalid(field, "There are only instructions. Add a user's message.");
  const instructions = messages.slice(0, start).map((message) => message.content).join("\n\n");
  const turns = pairResults(messages).slice(start).flatMap(({ message, index, pairs }) => {
    const place = places?.[index] ?? `${field}[${index}]`;
    if (message.role === "tool") {
      throw invalid(field, `${place} is a result that answers no call. Add the call.`);
    }
    const results = pairs.map(({ call: { id, function: { name } }, result }): Message => {
      if (result && result.tool_call_id === id) return { ...result, name };
      throw invalid(field, `${place} makes the call "${id}". Add its result after it.`);
    });
    return [message, ...results];
  });
  return start ? [{ role: "system", content: instructions }, ...turns] : turns;
}

export function apiMessage(message: Message): object {
  const calls = callsOf(message);
  if (!calls.length) return { ...message, tool_calls: undefined };
  return { role: message.role, content: message.content || null, tool_calls: calls.map(apiCall) };
}
