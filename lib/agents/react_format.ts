import { z } from "zod";
import { messageOf } from "../base/errors.ts";
import { parseBounded } from "../base/json.ts";
import { callsOf, type Message, type ToolCall, type ToolSpec } from "../traces/trace.ts";

export const OBSERVATION = "Observation:";
const FINAL_ANSWER = "Final Answer:";
const BLOB = '{"action": "the tool\'s name", "action_input": {"argument": "value"}}';

const blobSchema = z.object({
  action: z.string(),
  action_input: z.record(z.string(), z.unknown()).default({}),
});

/** One of these is set: what a reply asks for, its answer, or why it is neither. */
export interface ReactStep {
  call?: ToolCall;
  answer?: string;
  fault?: string;
}

function describe({ function: { name, description, parameters } }: ToolSpec): string {
  return `${name}: ${description} Arguments: ${JSON.stringify(parameters.properties ?? {})}`;
}

/** The system prompt: the tools, then the Thought, Action, Observation cycle. */
export function reactPrompt(tools: ToolSpec[]): string {
  return `You answer questions with the help of these tools:

${tools.map(describe).join("\n")}

To use a tool, write:

Thought: what you need to find out
Action: ${BLOB}
${OBSERVATION} the tool's result

Once you know the answer, write:

Thought: I know the answer.
${FINAL_ANSWER} your answer`;
}

/** The first {…} of `text`, or all that follows its { if it never closes. */
function firstObject(text: string): string {
  const rest = text.slice(text.indexOf("{"));
  let [depth, quoted] = [0, false];
  for (let at = 0; at < rest.length; at++) {
    if (rest[at] === "\\") at++;
    else if (rest[at] === '"') quoted = !quoted;
    else if (!quoted && rest[at] === "{") depth++;
    else if (!quoted && rest[at] === "}" && --depth === 0) return rest.slice(0, at + 1);
  }
  return rest;
}

/** An action wins over an answer that follows it, since that answer has seen no result. */
export function parseReact(text: string): ReactStep {
  const [lead, ...answered] = text.split(/final answer:/i);
  const action = lead.search(/action:[^{]{0,200}\{|\{\s*"action"/i);
  if (action < 0) {
    const answer = answered[0]?.trim();
    if (answer) return { answer };
    return { fault: `write "Action: ${BLOB}", or "${FINAL_ANSWER}" and your answer` };
  }
  try {
    const blob = blobSchema.safeParse(parseBounded(firstObject(text.slice(action)))).data;
    if (!blob) return { fault: `an action has the form ${BLOB}` };
    const call = { name: blob.action, arguments: blob.action_input };
    return { call: { type: "function", function: call } };
  } catch (error) {
    return { fault: `the action is not JSON (${messageOf(error)}); write ${BLOB}` };
  }
}

export function observed(result: string): Message {
  return { role: "user", content: `${OBSERVATION} ${result}` };
}

/** A conversation with native calls, as the ReAct agent would have had it: one call a step. */
export function inReactForm(messages: Message[]): Message[] {
  const waiting: ToolCall[] = [];
  return messages.flatMap((message): Message[] => {
    if (message.role === "tool") {
      const { name, arguments: input } = waiting.shift()!.function;
      const blob = `{"action": ${JSON.stringify(name)}, "action_input": ${JSON.stringify(input)}}`;
      const content = `Thought: I need ${name}.\nAction: ${blob}`;
      return [{ role: "assistant", content }, observed(message.content)];
    }
    if (message.role !== "assistant") return [message];
    if (waiting.push(...callsOf(message))) return [];
    const content = `Thought: I know the answer.\n${FINAL_ANSWER} ${message.content}`;
    return [{ role: "assistant", content }];
  });
}
