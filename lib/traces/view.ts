import { z } from "zod";
import { type Html, html, tag, TINT } from "../display/html.ts";
import { View } from "../display/view.ts";
import type { AssistantTurn, Pair } from "./pair.ts";
import { callsOf, isUnlearned, type Message, type Trace } from "./trace.ts";

const searchResultSchema = z.object({
  results: z.array(z.object({ title: z.string(), url: z.string(), snippet: z.string() })),
});

export type Source = z.output<typeof searchResultSchema>["results"][number];

/** The passages in a tool's result, if it is a search's. */
export function sourcesIn(result: string): Source[] | undefined {
  try {
    return searchResultSchema.parse(JSON.parse(result)).results;
  } catch {
    return undefined;
  }
}

/** One labelled line of a conversation. */
export interface Line {
  label: string;
  text: string;
  /** Stands for the text in a notebook. */
  rich?: Html;
  tint: string;
}

export function linesOf(message: Message): Line[] {
  const { role, content } = message;
  if (role === "tool") {
    const found = sourcesIn(content)?.map((s) => `${s.title}: ${s.snippet}\n  source: ${s.url}`);
    const text = found ? found.join("\n") || "(nothing found)" : content;
    return [{ label: "result", text, tint: TINT.grey }];
  }
  const tint = { system: TINT.grey, user: TINT.blue, assistant: TINT.green }[role];
  const lines = [
    ...content ? [{ label: role, text: content, tint }] : [],
    ...callsOf(message).map(({ function: call }) => ({
      label: "call",
      text: `${call.name}(${JSON.stringify(call.arguments)})`,
      tint: TINT.amber,
    })),
  ];
  if (!isUnlearned(message)) return lines;
  return lines.map((line) => ({ ...line, text: `(not learned) ${line.text}`, tint: TINT.grey }));
}

export function linesView(lines: Line[]): View {
  const blocks = lines.map(({ label, text, rich, tint }) =>
    tag("div", `display:flex;margin:3px 0;padding:5px 8px;border-radius:5px;background:${tint}`, [
      tag("b", "min-width:80px", label),
      tag("span", "white-space:pre-wrap;overflow-wrap:anywhere", rich ?? text),
    ])
  );
  const indent = "\n" + " ".repeat(10);
  const text = lines.map((line) => line.label.padEnd(10) + line.text.replaceAll("\n", indent));
  return new View(text.join("\n"), html`${blocks}`);
}

/** A conversation, turn by turn, with its calls, results, sources and a critic's reasons. */
export function showTrace(
  { messages, text, metadata }: Pick<Trace, "messages" | "text"> & Partial<Pick<Trace, "metadata">>,
): View {
  if (text !== undefined) return linesView([{ label: "text", text, tint: TINT.green }]);
  const critiques = Array.isArray(metadata?.critiques) ? [...metadata.critiques] : [];
  return linesView(messages.flatMap((message, at) => {
    const searchesAgain = callsOf(message).length > 0 && messages[at - 1]?.role === "tool";
    const critique = searchesAgain && critiques.shift();
    const lead = critique ? [{ label: "critic", text: String(critique), tint: "transparent" }] : [];
    return [...lead, ...linesOf(message)];
  }));
}

/** A pair's prompt, then its chosen reply and its rejected one. */
export function showPair({ prompt, chosen, rejected }: Pair): View {
  const side = (label: string, turn: AssistantTurn, tint: string, end = "") => {
    const text = linesOf({ ...turn, weight: 1 }).map((line) => line.text).join("\n") || "(nothing)";
    return { label, text: text + end, tint };
  };
  return linesView([
    ...prompt.flatMap(linesOf),
    side("chosen", chosen, TINT.green),
    side("rejected", rejected, TINT.red, rejected.cut_off ? " (cut off)" : ""),
  ]);
}
