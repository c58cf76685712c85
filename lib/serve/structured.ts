/** Structured output: an answer that is JSON of the client's schema. */
import { z } from "zod";
import { messageOf } from "../base/errors.ts";
import { parseBounded } from "../base/json.ts";
import { schemaIssues } from "../traces/json_schema.ts";
import type { Raw } from "../traces/row.ts";
import type { Message } from "../traces/trace.ts";
import { ApiError, invalid } from "./errors.ts";

const schemaField = z.object({ schema: z.record(z.string(), z.unknown()) });
const plain = z.object({ type: z.enum(["text", "json_object"]) });
const typeField = { type: z.literal("json_schema") };

/** Chat Completions' `response_format`. */
export const responseFormatSchema = z.discriminatedUnion("type", [
  plain,
  z.object({ ...typeField, json_schema: schemaField }),
]);

/** Responses' `text.format`, read as the `response_format` that means the same. */
export const textFormatSchema = z.discriminatedUnion("type", [plain, schemaField.extend(typeField)])
  .transform((format) =>
    format.type === "json_schema" ? { type: format.type, json_schema: format } : format
  );

/** The schema that the answer must fit, or undefined if it is text. */
export function schemaOf(format?: z.output<typeof responseFormatSchema>): Raw | undefined {
  if (!format || format.type === "text") return;
  const schema = format.type === "json_schema" ? format.json_schema.schema : { type: "object" };
  if ((schema.type ?? "object") !== "object") {
    throw invalid("response_format", "The answer's schema must be an object's. Wrap it in one.");
  }
  try {
    schemaIssues(schema, {});
  } catch (error) {
    const message = `The answer's schema is not usable JSON Schema (${messageOf(error)}).`;
    throw invalid("response_format", message);
  }
  return schema;
}

/** Decoding can only refuse tokens, so the model is also told what is wanted. */
export function askingFor(schema: Raw, messages: Message[]): Message[] {
  const { $schema: _, ...shown } = schema;
  const rule = `Answer with one JSON object that fits this schema: ${JSON.stringify(shown)}`;
  const [first, ...rest] = messages;
  return first.role === "system"
    ? [{ ...first, content: `${first.content}\n\n${rule}` }, ...rest]
    : [{ role: "system", content: rule }, ...messages];
}

/** Decoding holds keys, types and enums, but not such keywords as `pattern` and `minimum`. */
export function checkAnswer(schema: Raw, answer: string): void {
  let faults: string[];
  try {
    faults = schemaIssues(schema, parseBounded(answer) as Raw).map(({ text }) => text);
  } catch (error) {
    faults = [messageOf(error)];
  }
  if (!faults.length) return;
  const message = `The answer does not fit its schema (${faults.join("; ")}). Loosen the schema, ` +
    `or say in the prompt what is wanted. The model wrote: ${answer}`;
  throw new ApiError(400, "response_format_not_met", message, "response_format");
}
