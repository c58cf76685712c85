import { rounded } from "../base/big_integer.ts";
import { messageOf } from "../base/errors.ts";
import { schemaIssues } from "./json_schema.ts";
import { pairResults } from "./pairing.ts";
import { isLearned, type Message, type ToolCall, type ToolSpec, type Trace } from "./trace.ts";

/** Why a tool's schema can't be used, as with an unknown type or a `$ref` to another file. */
export function schemaFault({ function: { name, parameters } }: ToolSpec): string | undefined {
  try {
    schemaIssues(parameters, {});
  } catch (error) {
    return `the parameters of ${name} are not usable JSON Schema (${messageOf(error)})`;
  }
}

/** Why a call does not fit any of these tools, or undefined if it is valid. */
export function callFault({ function: call }: ToolCall, tools: ToolSpec[]): string | undefined {
  const tool = tools.find((spec) => spec.function.name === call.name);
  if (!tool) {
    const names = tools.map((spec) => spec.function.name).join(", ") || "none";
    return `there is no tool "${call.name}" (the tools are: ${names})`;
  }
  try {
    const issues = schemaIssues(tool.function.parameters, rounded(call.arguments)).map(({ text }) =>
      text
    );
    if (issues.length) return `wrong arguments for ${call.name} (${issues.join("; ")})`;
  } catch (error) {
    return schemaFault(tool) ??
      `the arguments of ${call.name} can't be checked (${messageOf(error)})`;
  }
}

/** Faults that the schema misses: turns out of order, empty turns and invalid calls. */
export function traceFaults({ messages, tools, text }: Trace): string[] {
  if (text !== undefined) return text.trim() ? [] : ["the text is empty; write it or drop the row"];
  const faults: string[] = [];
  let expected: Message["role"] = "user";
  for (const { message, index, pairs, results } of pairResults(messages)) {
    const fault = (text: string) => faults.push(`messages[${index}]: ${text}`);
    const { role, content } = message;
    if (role !== expected && !(role === "system" && index === 0)) {
      fault(
        `expected the role ${expected}, not ${role}; after a user turn comes the assistant's, ` +
          "and after a call comes its result",
      );
    }
    if ((role === "user" || role === "assistant") && !content.trim() && !pairs.length) {
      fault(`this ${role} turn is empty; write its content or remove it`);
    }
    // A reply of weight 0 is often there because its call was wrong.
    for (const { call } of isLearned(message) ? pairs : []) {
      const reason = callFault(call, tools);
      if (reason) fault(`${reason}; mend the call or the trace's "tools"`);
    }
    if (results.length < pairs.length) expected = "tool";
    else expected = role === "user" || role === "tool" || results.length ? "assistant" : "user";
  }
  if (messages.at(-1)?.role !== "assistant") {
    faults.push("the last message must be the assistant's; add its reply");
  } else if (!messages.some(isLearned)) {
    faults.push("every reply has the weight 0, so nothing is learned; give one the weight 1");
  }
  return faults;
}
