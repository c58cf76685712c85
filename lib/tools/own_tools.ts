import { z } from "zod";
import { faultReport, messageOf } from "../base/errors.ts";
import { isRecord, issuesOf } from "../base/json.ts";
import { importFile } from "../base/modules.ts";
import { callFault } from "../traces/check.ts";
import { withDefaults } from "../traces/json_schema.ts";
import { aiSdkTool, aiSdkToolsIn } from "./ai_sdk.ts";
import { checkedSpec, defineTool, nameClashes, resultText, type Tool } from "./tool.ts";

const SHAPE = "{ name, description, parameters, run }";
const AI_SDK_SHAPE =
  "tool({ description, inputSchema, execute }), with a zod object or jsonSchema()";

const definitionSchema = z.object({
  name: z.string(),
  description: z.string().min(1, "say what the tool does, since the model chooses by this"),
  parameters: z.custom<Record<string, unknown>>(
    isRecord,
    "expected z.object({…}) or a JSON Schema",
  ),
  run: z.function({ input: [z.unknown()] }),
});

function jsonSchemaTool({ run, ...described }: z.output<typeof definitionSchema>): Tool {
  const { name, description, parameters: schema } = described;
  // A spec is in every prompt and cache key, so these defaults must stay spelt out, in this order.
  const additionalProperties = schema.additionalProperties ?? {};
  const parameters = { type: "object", properties: {}, ...schema, additionalProperties };
  const spec = checkedSpec(name, description, parameters);
  return {
    spec,
    async run(args) {
      const call = { name, arguments: args };
      const fault = callFault({ type: "function", function: call }, [spec]);
      if (fault) throw new Error(fault);
      return resultText(await run(withDefaults(parameters, args)));
    },
  };
}

function toolOf(exported: Record<string, unknown>): Tool {
  if ("spec" in exported && typeof exported.run === "function") return exported as unknown as Tool;
  const definition = definitionSchema.parse(exported);
  if (!("_zod" in definition.parameters)) return jsonSchemaTool(definition);
  return defineTool({ ...definition, parameters: definition.parameters as unknown as z.ZodObject });
}

/** The tools that a module exports, alone or in lists, and those of the AI SDK. */
export async function readOwnTools(path: string): Promise<Tool[]> {
  const { exports } = await importFile(path);
  // Other exports, such as a helper or a table of data, have neither of these.
  const candidates = [...new Set(Object.values(exports).flat())].filter(isRecord)
    .filter((value) => "run" in value || "parameters" in value);
  const [tools, faults] = [[] as Tool[], [] as string[]];
  const add = async (name: unknown, make: () => Tool | Promise<Tool>, shape: string) => {
    try {
      tools.push(await make());
    } catch (error) {
      const causes = error instanceof z.ZodError ? issuesOf(error).join("; ") : messageOf(error);
      faults.push(`the tool ${name ?? "with no name"}: ${causes}. A tool is ${shape}.`);
    }
  };
  for (const exported of candidates) await add(exported.name, () => toolOf(exported), SHAPE);
  for (const [name, exported] of aiSdkToolsIn(exports)) {
    await add(name, () => aiSdkTool(name, exported), AI_SDK_SHAPE);
  }
  faults.push(...nameClashes(tools));
  if (!tools.length && !faults.length) {
    faults.push(
      `it exports no tool. Write \`export default [${SHAPE}]\`, or export the AI SDK's tools.`,
    );
  }
  if (faults.length) throw faultReport(path, faults);
  return tools;
}
