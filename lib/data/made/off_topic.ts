/** Requests that no tool serves: the starter data's, less those that are near any tool's rows. */
import { readFile } from "node:fs/promises";
import { quantile } from "d3-array";
import { packagePath } from "../../base/files.ts";
import { embed, similarity } from "../../tools/embedding.ts";
import { DEFAULT_REPLY } from "../../traces/sheet.ts";
import type { Trace } from "../../traces/trace.ts";
import { shuffled } from "../split.ts";
import { inTurn, madeFrom, type Pick, saying } from "./maker.ts";
import type { CallRow } from "./spans.ts";

/** The starter's kinds that are drawn on, each with its share. Most people ask for an errand. */
const SHARES = {
  "limits/cannot": 2,
  "tools/cannot": 3,
  "tools/call": 1,
  "deciding/changing": 2,
  "deciding/known": 1,
  "deciding/writing": 1,
  "deciding/chat": 1,
};
const MAX_ROWS_A_TOOL = 100;
/** A request is near a tool if it is nearer than this share of the tool's own rows… */
const OWN_ROWS_BEYOND = 0.05;
/** …or has this cosine with their mean. A few rows that are much alike understate a tool's reach. */
const ALWAYS_NEAR = 0.3;

function direction(vectors: Float32Array[]): Float32Array {
  const sum = vectors[0].map((_, at) => vectors.reduce((total, one) => total + one[at], 0));
  const length = Math.sqrt(similarity(sum, sum));
  return sum.map((part) => part / length);
}

/** A tool that serves any subject, as a search does, has scattered rows and so a wide reach. */
async function reachOf(texts: string[]): Promise<(request: Float32Array) => boolean> {
  const vectors: Float32Array[] = [];
  for (const text of texts) vectors.push(await embed(text));
  const own = vectors.length < 2
    ? []
    : vectors.map((one, at) => similarity(one, direction(vectors.toSpliced(at, 1))));
  const limit = Math.min(quantile(own, OWN_ROWS_BEYOND) ?? 1, ALWAYS_NEAR);
  const centre = direction(vectors);
  return (request) => similarity(request, centre) >= limit;
}

async function starterRequests(): Promise<Trace[]> {
  const lines = (await readFile(packagePath("data/traces.jsonl"), "utf8")).trim().split("\n");
  const traces = shuffled<Trace>(lines.map((line) => JSON.parse(line)), ({ id }) => id, 0);
  const byKind = Map.groupBy(
    traces.filter(({ messages }) => messages[0].role === "user"),
    ({ metadata }) => `${metadata.skill}/${metadata.kind}`,
  );
  const groups = Object.entries(SHARES).flatMap(([kind, share]) =>
    Array.from({ length: share }, (_, n) => byKind.get(kind)!.filter((_, at) => at % share === n))
  );
  return [...new Set(inTurn(groups, Math.max(...groups.map(({ length }) => length))))];
}

export async function* offTopic(rows: CallRow[], pick: Pick): AsyncGenerator<Trace> {
  const byTool = Map.groupBy(rows, ({ call }) => call.name);
  // A tool that no row calls has only its description to go by.
  const tools = new Map(rows.flatMap(({ trace }) => trace.tools.map((t) => [t.function.name, t])));
  const reaches = [];
  for (const [name, { function: { description } }] of tools) {
    const requests = byTool.get(name)?.slice(0, MAX_ROWS_A_TOOL).map((row) => row.request) ?? [];
    reaches.push(await reachOf([`${name.replaceAll("_", " ")}. ${description}`, ...requests]));
  }
  for (const { messages: [asked, reply], metadata: { kind } } of await starterRequests()) {
    const vector = await embed(asked.content);
    if (reaches.some((isNear) => isNear(vector))) continue;
    const [words, made] = kind === "chat" ? [reply.content, "chat"] : [DEFAULT_REPLY, "cannot"];
    yield madeFrom(pick(rows).trace, asked.content, [saying(words)], made);
  }
}
