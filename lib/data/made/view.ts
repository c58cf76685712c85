/** Shows the user what was made, and what could not be. */
import { count } from "../../display/format.ts";
import { prose, type View } from "../../display/view.ts";
import { callsOf, type Message, requiredOf, type Trace } from "../../traces/trace.ts";
import { ASK, decisionRows } from "../decisions.ts";
import { isMade } from "./augment.ts";
import { callRows } from "./spans.ts";

const KINDS = {
  swapped: "with values swapped between rows",
  missing_argument: "with a required value cut out",
  cannot: "that no tool serves",
  chat: "of small talk",
  result: "with a reply to an invented result",
};

function lineOf(message: Message): string {
  const [call] = callsOf(message);
  return call
    ? `${call.function.name} ${JSON.stringify(call.function.arguments)}`
    : message.content;
}

/** Required arguments that no request was seen to say, so that none could be cut out. */
function neverAskedFor(train: Trace[]): string[] {
  const rows = callRows(train.filter((trace) => !isMade(trace)));
  const said = rows.flatMap(({ tool, spans }) =>
    spans.map((span) => `${tool.name}.${span.argument}`)
  );
  const tools = new Set(rows.map(({ tool }) => tool));
  const required = [...tools].flatMap((tool) => requiredOf(tool).map((n) => `${tool.name}.${n}`));
  return [...new Set(required).difference(new Set(said))];
}

/** How many were made of each kind, with the first `shown` of each. */
export function madeView(train: Trace[], shown: number): View {
  const made = train.filter(isMade);
  const kinds = Object.entries(KINDS).flatMap(([kind, what]) => {
    const ofKind = made.filter(({ metadata }) => metadata.kind === kind);
    const samples = ofKind.slice(0, shown).map(({ messages }) =>
      `    ${messages.filter(({ role }) => role !== "system").map(lineOf).join("  →  ")}`
    );
    return ofKind.length ? [`  ${count(ofKind.length)} ${what}:`, ...samples] : [];
  });
  const unasked = neverAskedFor(train);
  const hasAsks = decisionRows(train.filter((trace) => !isMade(trace)))
    .some(({ expected }) => expected === ASK);
  const cure = hasAsks
    ? "Check that your own ask rows do."
    : "Add rows that lack it, with ask as the tool and the question as the reply.";
  return prose([
    `Made ${count(made.length)} examples to go with your ${count(train.length - made.length)}.`,
    ...kinds,
    ...unasked.length
      ? [
        `None asks for ${
          unasked.join(", ")
        }, as no request has such a value word for word. ${cure}`,
      ]
      : [],
  ]);
}
