/** runtime.json: what chat would take from the project, which an app does not have. */
import { z } from "zod";
import { toolSpecSchema } from "../traces/trace.ts";

export const MANIFEST_FILE = "runtime.json";

export const manifestSchema = z.object({
  format: z.literal(1),
  tools: z.array(toolSpecSchema),
  /** Null for a model that writes prose before its calls, and so is decoded greedily. */
  threshold: z.number().min(0).max(1).nullable(),
  constrain: z.enum(["spans", "schema", "none"]),
  max_new_tokens: z.int().positive(),
});
export type Manifest = z.output<typeof manifestSchema>;
