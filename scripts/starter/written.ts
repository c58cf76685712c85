/** The traces that were written one by one. Their calls are run again, and their results kept. */
import { readFileSync } from "node:fs";
import { packagePath } from "../../lib/base/files.ts";
import { withholdTools } from "../../lib/data/withhold.ts";
import { calculator } from "../../lib/tools/calculator.ts";
import { calendar } from "../../lib/tools/calendar.ts";
import { runCall, type Tool } from "../../lib/tools/tool.ts";
import { callsOf, type Trace } from "../../lib/traces/trace.ts";
import { Dice } from "./placeholders.ts";
import { reply, type Row, searchOf } from "./turns.ts";

const WITHHELD_SHARE = 0.35;
const REFUSALS = [
  "I'm sorry, but I can't do that with the tools I have.",
  "Unfortunately, I don't have a tool for that.",
  "Apologies, I'm unable to do that with these tools.",
];

/** Each trace searches its own topic's page, so no held-out passage reaches a training trace. */
export async function withFreshResults(rows: Row[]): Promise<Row[]> {
  const searches = new Map<string, Tool>();
  for (const { messages, metadata } of rows) {
    const url = `invented/${metadata.topic}.md`;
    const page = () => readFileSync(packagePath(`data/corpus/${url}`), "utf8");
    if (!searches.has(url)) searches.set(url, searchOf(page(), url));
    const tools = [searches.get(url)!, calculator, calendar({ today: metadata.today as string })];
    for (const [turn, message] of messages.entries()) {
      for (const [at, call] of callsOf(message).entries()) {
        messages[turn + 1 + at].content = await runCall(call, tools);
      }
    }
  }
  return rows;
}

/** Adds twins that lack the right tool and decline, so that the model must read the tool list. */
export function withRefusals(rows: Row[]): Row[] {
  const twins = withholdTools(rows as Trace[], WITHHELD_SHARE, 1).slice(rows.length);
  for (const { id, messages } of twins) messages.splice(-1, 1, reply(new Dice(id).pick(REFUSALS)));
  return [...rows, ...twins];
}
