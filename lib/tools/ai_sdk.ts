/** Tools that were written for the AI SDK. */
import type { FlexibleSchema } from "ai";
import { messageOf } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import type { Raw } from "../traces/row.ts";
import { contentText } from "./content.ts";
import { checkedSpec, resultText, type Tool, toolWithoutFunction } from "./tool.ts";

const isAiSdkTool = (entry: [string, unknown]): entry is [string, Raw] =>
  isRecord(entry[1]) && "inputSchema" in entry[1] && !("run" in entry[1]);

/** Such a tool has no name of its own. It takes its key in a record, or else its export's name. */
export function aiSdkToolsIn(exports: Raw): [string, Raw][] {
  const records = Object.entries(exports).filter((entry) => !isAiSdkTool(entry))
    .map(([, value]) => value).filter(isRecord);
  const keyed = records.flatMap((record) => Object.entries(record).filter(isAiSdkTool));
  const named = Object.entries(exports).filter(isAiSdkTool)
    .filter(([, tool]) => !keyed.some(([, other]) => other === tool));
  const all = [...keyed, ...named];
  return all.filter(([name, tool], at) =>
    !all.some(([otherName, other], otherAt) =>
      other === tool && (otherName === name ? otherAt < at : name === "default")
    )
  );
}

/** A tool that streams its progress gives its result last. */
async function finalOutput(output: unknown): Promise<unknown> {
  const isStream = Symbol.asyncIterator in Object(output);
  return isStream ? (await Array.fromAsync(output as AsyncIterable<unknown>)).at(-1) : output;
}

export async function aiSdkTool(name: string, tool: Raw): Promise<Tool> {
  if (name === "default") throw new Error("it needs a name; export it by one, or in a record");
  if (String(tool.type).startsWith("provider")) throw new Error("only its provider can run it");
  if (isRecord(tool.inputSchema) && Object.hasOwn(tool.inputSchema, "properties")) {
    throw new Error("its inputSchema is a bare JSON Schema");
  }
  // The SDK's own conversion, so that the model is trained on the schema that the app will send.
  const schema = (await import("ai")).asSchema(tool.inputSchema as FlexibleSchema);
  const spec = checkedSpec(name, tool.description, await schema.jsonSchema);
  if ((spec.function.parameters.type ?? "object") !== "object") {
    throw new Error("its input is not an object");
  }
  const { execute, needsApproval, toModelOutput } = tool;
  // Only the app can ask for approval, so such a call is handed to it.
  if (typeof execute !== "function" || needsApproval) return toolWithoutFunction(spec);
  return {
    spec,
    mayAct: true,
    async run(args) {
      const checked = await schema.validate?.(args) ?? { success: true, value: args };
      if (!checked.success) throw new Error(messageOf(checked.error));
      const [input, toolCallId] = [checked.value, crypto.randomUUID()];
      const output = await finalOutput(
        await execute.call(tool, input, { toolCallId, messages: [] }),
      );
      if (typeof toModelOutput !== "function") return resultText(output);
      const { type, value } = await toModelOutput({ toolCallId, input, output });
      if (type === "content") return contentText(value);
      if (type.startsWith("error")) throw new Error(resultText(value));
      return resultText(value);
    },
  };
}
