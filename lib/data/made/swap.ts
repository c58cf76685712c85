/** A row's sentence with other rows' values, so that the model learns to copy and not to recall. */
import { callFault } from "../../traces/check.ts";
import type { Trace } from "../../traces/trace.ts";
import { calling, madeFrom, type Pick, toolByTool } from "./maker.ts";
import type { CallRow, Span } from "./spans.ts";

/** Spans with one key can trade places. What "tomorrow" stands for may depend on the system turn. */
function keyOf({ call, trace: { messages: [first] } }: CallRow, span: Span): string {
  const isLiteral = span.said.toLowerCase() === String(span.value).toLowerCase();
  const system = !isLiteral && first.role === "system" ? first.content : "";
  return `${call.name} ${span.argument} ${system}`;
}

/** A value that another argument repeats, as a message does its addressee, must stay. */
function isRepeated({ call, spans }: CallRow, { said }: Span): boolean {
  return Object.entries(call.arguments).some(([name, value]) =>
    !spans.some(({ argument }) => argument === name) &&
    String(JSON.stringify(value)).toLowerCase().includes(said.toLowerCase())
  );
}

function swap(row: CallRow, donors: Map<string, Span[]>, pick: Pick): Trace | undefined {
  const call = { ...row.call, arguments: { ...row.call.arguments } };
  let { request } = row;
  for (const span of row.spans.filter((span) => !isRepeated(row, span)).toReversed()) {
    const { said, value } = pick(donors.get(keyOf(row, span))!);
    request = request.slice(0, span.start) + said + request.slice(span.end);
    call.arguments[span.argument] = value;
  }
  // Two values that met by chance would teach a trip from Oslo to Oslo.
  const distinct = (args: object) => new Set(Object.values(args)).size;
  if (distinct(call.arguments) < distinct(row.call.arguments)) return;
  if (callFault({ type: "function", function: call }, row.trace.tools)) return;
  return madeFrom(row.trace, request, [calling(call)], "swapped");
}

export function* swapped(rows: CallRow[], tries: number, pick: Pick): Generator<Trace> {
  const donors = new Map<string, Span[]>();
  for (const row of rows) {
    for (const span of row.spans) {
      const key = keyOf(row, span);
      if (!donors.has(key)) donors.set(key, []);
      donors.get(key)!.push(span);
    }
  }
  for (const row of toolByTool(rows.filter(({ spans }) => spans.length), tries)) {
    const trace = swap(row, donors, pick);
    if (trace) yield trace;
  }
}
