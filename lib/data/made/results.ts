/**
 * A row's call, an invented result, and a reply that says what the result holds. The real tool is
 * not run, since it may book or send something. So the results vary, and the model learns to read.
 */
import type { Trace } from "../../traces/trace.ts";
import { calling, madeFrom, type Pick, saying, toolByTool } from "./maker.ts";
import type { CallRow } from "./spans.ts";

const list = (text: string) => text.split(", ");
const upTo = (limit: number, pick: Pick) => pick([...Array(limit).keys()]) + 1;

const WORDS = {
  status: list("confirmed, pending, sent, open, cancelled, queued, delayed, saved, in progress"),
  summary: list("light rain, sold out, all clear, two seats left, needs review, dry and mild"),
  owner: list("Priya Nair, Tom Okafor, Lena Weiss, Marco Ruiz, Hana Sato, the front desk"),
  location: list("Gate 4, Leeds, aisle 12, Porto, the east wing, Denver, Room 209"),
  next_step: list("pay the deposit, wait for a call, sign the form, none, check in online"),
};
const NUMBERS = list("count, total, price, temperature, minutes_left, balance, rating, available");
const CODES = list("id, reference, ticket, confirmation_code");
const ERRORS = list(
  "the service is unavailable, nothing has that name, permission denied, the request timed out, " +
    "that slot is taken, the limit for today is reached, no such record",
);

function field({ spans }: CallRow, pick: Pick): [string, unknown] {
  const [name, words] = pick(Object.entries(WORDS));
  return pick<[string, unknown]>([
    [name, pick(words)],
    [pick(NUMBERS), upTo(pick([9, 99, 4000]), pick) / pick([1, 1, 10])],
    [pick(CODES), `${pick([..."BKQRTX"])}${pick(["-", "", "C-"])}${upTo(9000, pick)}`],
    ...spans.slice(0, 1).map(({ argument, value }): [string, unknown] => [argument, value]),
  ]);
}

/** A result, and the reply to it. */
function exchange(row: CallRow, pick: Pick): [string, string] {
  const fields = new Map(Array.from({ length: upTo(4, pick) }, () => field(row, pick)));
  const facts = [...fields].map(([name, value]) => `the ${name.replaceAll("_", " ")} is ${value}`);
  const said = `${new Intl.ListFormat("en").format(facts).replace("t", "T")}.`;
  const json = JSON.stringify(Object.fromEntries(fields));
  const error = pick(ERRORS);
  const failure = pick([`Error: ${error}`, JSON.stringify({ error })]);
  const plain = [...fields].map(([name, value]) => `${name}: ${value}`).join(", ");
  return pick<[string, string]>([
    [json, said],
    [json, said],
    [json, said],
    [plain, said],
    [said.slice(4), said.slice(4)],
    [failure, `That didn't work: ${error}.`],
    pick([[pick(["[]", '{"results":[]}']), "Nothing was found."], ['{"ok":true}', "Done."]]),
  ]);
}

export function* afterResults(rows: CallRow[], tries: number, pick: Pick): Generator<Trace> {
  for (const row of toolByTool(rows, tries)) {
    const [content, reply] = exchange(row, pick);
    const result = { role: "tool" as const, name: row.call.name, content };
    yield madeFrom(row.trace, row.request, [calling(row.call), result, saying(reply)], "result");
  }
}
