import { messageOf } from "../base/errors.ts";
import { firstJsonEnd, parseArguments } from "../base/json.ts";
import { pairResults } from "../traces/pairing.ts";
import type { Message, ToolCall, ToolSpec } from "../traces/trace.ts";
import { z } from "zod";

export const OBSERVATION = "Observation:";
const FINAL_ANSWER = "Final Answer:";
const BLOB = '{"action": "the tool\'s name", "action_input": {"argument": "value"}}';

const ACTION = /\baction:[^{]{0,200}\{|\{\s*"action"/i;
const STRAY_INPUT = /^\W*(action[ _])?(input|arguments|args|parameters)\b/i;
const ANSWER_LINE = /^[ \t#>-]*final answer:/im;
/** Inside a line the words may be part of a thought, so an action on a later line overrules them. */
const ANSWER_IN_LINE = /^.*final answer:(?!.*\n[ *_]*action[*_]*:(?![ *_]*none\b))(.*)/is;
const ACTION_LINE = /\n[ \t#>*_`-]*(action[*_]*:(?![ *_]*none\b)|\{\s*"action")/i;
const CLOSING_NO_ACTION = /(\n[ *_]*action( input)?[*_]*:[ *_]*none[.*_]*\s*)+$/i;
const MARKER = /final answer[*_]*:/i;
const EMPHASISED_MARKER = /(\*{1,3}|_{1,2})(final answer.*?)\1/gi;

/** Strict, or arguments under another key would be dropped and the tool run without them. */
const blobSchema = z.strictObject({
  action: z.string(),
  action_input: z.record(z.string(), z.unknown()).default({}),
});

/** Exactly one is set: the call in a reply, its answer, or why it has neither. */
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

/** The part that may hold an action. After the answer's marker, one must begin a later line. */
function fromAction(text: string): string {
  const [thought] = text.split(MARKER, 1);
  if (ACTION.test(thought)) return text;
  const after = text.slice(thought.length);
  return ACTION_LINE.test(after) ? after.slice(after.search(ACTION_LINE)) : "";
}

/** An action wins over an answer after it, since that answer was written without the result. */
export function parseReact(text: string): ReactStep {
  const plain = text.replace(EMPHASISED_MARKER, "$2");
  const [lead, ...answers] = plain.split(ANSWER_LINE);
  if (!ACTION.test(fromAction(lead))) {
    const written = answers.find((one) => one.trim()) ?? lead.match(ANSWER_IN_LINE)?.[1];
    const answer = written?.replace(CLOSING_NO_ACTION, "").trim();
    if (answer) return { answer };
    return { fault: `write "Action: ${BLOB}", or "${FINAL_ANSWER}" and your answer` };
  }
  const action = fromAction(text);
  const rest = action.slice(action.indexOf("{", action.search(ACTION)));
  const end = firstJsonEnd(rest);
  try {
    const blob = blobSchema.safeParse(parseArguments(rest.slice(0, end))).data;
    if (!blob || !Object.keys(blob.action_input).length && STRAY_INPUT.test(rest.slice(end))) {
      return { fault: `an action has the form ${BLOB}` };
    }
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
  return pairResults(messages).flatMap(({ message, pairs }): Message[] => {
    if (message.role !== "assistant") return [message];
    if (!pairs.length) {
      const content = `Thought: I know the answer.\n${FINAL_ANSWER} ${message.content}`;
      return [{ role: "assistant", content }];
    }
    return pairs.flatMap(
      ({ call: { function: { name, arguments: input } }, result }): Message[] => {
        const blob = `{"action": ${JSON.stringify(name)}, "action_input": ${
          JSON.stringify(input)
        }}`;
        const content = `Thought: I need ${name}.\nAction: ${blob}`;
        return result ? [{ role: "assistant", content }, observed(result.content)] : [];
      },
    );
  });
}
