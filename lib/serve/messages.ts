/** Conversations as OpenAI's API writes them, to and from our own. */
import { z } from "zod";
import { messageOf } from "../base/errors.ts";
import { isRecord, parseBounded } from "../base/json.ts";
import { answeredCalls } from "../tokenize/turns.ts";
import { callsOf, type Message, type ToolCall } from "../traces/trace.ts";
import { invalid } from "./errors.ts";

const MAX_MESSAGES = 1000;

const content = z.union([
  z.string(),
  z.array(z.object({ type: z.literal("text"), text: z.string() }))
    .transform((parts) => parts.map((part) => part.text).join("\n")),
], { error: 'expected a string, or parts of the type "text"; these models read nothing else' });

const callArguments = z.string().transform((json, context) => {
  try {
    const value = parseBounded(json.trim() || "{}");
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
  }),
  z.object({ role: z.literal("tool"), content, tool_call_id: z.string() }),
]);

export const messagesSchema = z.array(messageSchema).min(1).max(MAX_MESSAGES);

/** Most templates have room for one system turn, and match results to calls by their order. */
export function forTemplate(messages: Message[]): Message[] {
  const start = messages.findIndex(({ role }) => role !== "system");
  if (start < 0) throw invalid("messages", "There are only instructions. Add a user's message.");
  const instructions = messages.slice(0, start).map((message) => message.content).join("\n\n");
  const fitted: Message[] = start ? [{ role: "system", content: instructions }] : [];
  for (let at = start; at < messages.length;) {
    const [place, message] = [`messages[${at}]`, messages[at++]];
    if (message.role === "tool") {
      throw invalid("messages", `${place} is a result that answers no call. Add the call.`);
    }
    const calls = callsOf(message);
    const results = messages.slice(at, at += calls.length);
    const ids = results.map((result) => result.role === "tool" ? result.tool_call_id : undefined);
    const open = calls.find(({ id }) => !ids.includes(id));
    if (open || ids.length < calls.length || ids.includes(undefined)) {
      const call = (open ?? calls.at(-1)!).id;
      throw invalid("messages", `${place} makes the call "${call}". Add its result after it.`);
    }
    const answered = answeredCalls(calls, ids);
    fitted.push(
      message,
      ...calls.map(({ id, function: { name } }, n): Message => (
        { role: "tool", content: results[answered.indexOf(n)].content, name, tool_call_id: id }
      )),
    );
  }
  return fitted;
}

export function apiCall({ id, type, function: call }: ToolCall): object {
  return { id, type, function: { name: call.name, arguments: JSON.stringify(call.arguments) } };
}

export function apiMessage(message: Message): object {
  const calls = callsOf(message);
  if (!calls.length) return { ...message, tool_calls: undefined };
  return { role: message.role, content: message.content || null, tool_calls: calls.map(apiCall) };
}
