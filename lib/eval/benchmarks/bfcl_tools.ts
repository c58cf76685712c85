import { z } from "zod";
import { RowLog } from "../../traces/formats/log.ts";
import { parametersOf } from "../../traces/formats/schema.ts";
import { type ToolSpec, toolSpecSchema } from "../../traces/trace.ts";

/** A tool as BFCL and When2Call write it, with Python's names for types. */
export const bfclFunctionSchema = z.object({
  name: z.string(),
  description: z.string().default(""),
  parameters: z.record(z.string(), z.unknown()),
});

export function toolSpecOf(written: z.output<typeof bfclFunctionSchema>): ToolSpec {
  const parameters = parametersOf(written.parameters, undefined, new RowLog());
  return toolSpecSchema.parse({ function: { ...written, parameters } });
}
