/** OpenTelemetry's spans, by its conventions for generative AI. */
import { isRecord } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import { type Raw, recordsIn, type SourceRow } from "../row.ts";

/** OTLP writes an object as a list of keys and values, and wraps each value in its type's name. */
function otlpObject(pairs: unknown): Raw {
  return Object.fromEntries(
    recordsIn(pairs).filter(({ key }) => typeof key === "string")
      .map(({ key, value }) => [key, otlpValue(value)]),
  );
}

function otlpValue(wrapped: unknown): unknown {
  const { arrayValue, kvlistValue, intValue, ...plain } = Object(wrapped);
  if (arrayValue) return recordsIn(arrayValue.values).map(otlpValue);
  if (kvlistValue) return otlpObject(kvlistValue.values);
  if (typeof intValue === "string" && Number.isSafeInteger(+intValue)) return +intValue;
  return intValue ?? Object.values(plain)[0] ?? null;
}

/** A span of a chat as a request with its response, or undefined if the row is none. */
export function spanAsRequest(raw: Raw): Raw | undefined {
  const { attributes = raw } = raw;
  const all = isRecord(attributes) ? attributes : otlpObject(attributes);
  if (!all["gen_ai.input.messages"]) return;
  const read = (name: string) => {
    const value = all[`gen_ai.${name}`];
    return typeof value === "string" && value[0] === "[" ? literalIn(value) ?? value : value;
  };
  return {
    name: raw.name,
    model: read("request.model"),
    system: read("system_instructions"),
    tools: read("tool.definitions"),
    messages: read("input.messages"),
    choices: read("output.messages"),
  };
}

/** A collector's file has a batch of spans on each line. Each span becomes a row. */
export function spanRows(row: SourceRow): SourceRow[] {
  const spans = recordsIn(Object(row.value).resourceSpans)
    .flatMap(({ scopeSpans }) => recordsIn(scopeSpans)).flatMap(({ spans }) => recordsIn(spans));
  if (!spans.length) return [row];
  return spans.map((value, at) => ({ place: `${row.place} span ${at + 1}`, value }));
}
