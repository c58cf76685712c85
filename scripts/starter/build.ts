/** Builds data/traces.jsonl and the corpus's long pages: `deno task data`. */
import { readFileSync } from "node:fs";
import { jsonLines, packagePath, writeText } from "../../lib/base/files.ts";
import { parseConfig } from "../../lib/config/parse.ts";
import { splitFiles } from "../../lib/data/split.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { articleTraces } from "./articles.ts";
import { dateTraces } from "./dates.ts";
import { questionTraces } from "./questions.ts";
import { readingTraces } from "./reading.ts";
import { requestTraces } from "./requests.ts";
import { sumTraces } from "./sums.ts";
import type { Row } from "./turns.ts";
import { withFreshResults, withRefusals } from "./written.ts";

const TRACES = "data/traces.jsonl";

/** Drops the rows that the default split would leave out, for having a twin in another split. */
function withoutTwins(rows: Row[]): Row[] {
  const traces = rows.map((row) => ({ tools: builtInSpecs(), ...row }));
  const { leftOut } = splitFiles([traces], parseConfig("").config.data);
  const ids = new Set(leftOut.map(({ trace }) => trace.id));
  return ids.size ? withoutTwins(rows.filter(({ id }) => !ids.has(id))) : rows;
}

/** The starter files as today's sources and tools give them, by their paths in the package. */
async function starterFiles(): Promise<Map<string, string>> {
  const stored: Row[] = readFileSync(packagePath(TRACES), "utf8").trim().split("\n")
    .map((line) => JSON.parse(line));
  const written = (skill: string) =>
    stored.filter(({ metadata }) => metadata.skill === skill && metadata.kind !== "withheld");
  const searched = [
    await readingTraces(),
    await articleTraces("articles"),
    await articleTraces("paraphrases"),
  ];
  const rows = [
    ...await withFreshResults(written("deciding")),
    ...written("limits"),
    ...withRefusals(written("tools")),
    ...await sumTraces(),
    ...await dateTraces(),
    ...searched.flatMap(({ rows }) => rows),
    ...requestTraces(),
    ...questionTraces(),
  ];
  const sameQuestion = ({ id, messages, metadata }: Row) =>
    metadata.kind === "withheld" ? id : messages[0].content.toLowerCase();
  const distinct = [...Map.groupBy(rows, sameQuestion).values()]
    .map(([first]) => ({ ...first, metadata: { ...first.metadata, starter: true } }));
  const kept = withoutTwins(distinct);
  const ids = new Set(kept.map(({ id }) => id));
  const lost = ["deciding", "limits", "tools"].flatMap(written).filter(({ id }) => !ids.has(id));
  if (lost.length) {
    const names = lost.map(({ id }) => id).join(", ");
    throw new Error(`${TRACES}: ${names} repeat other rows' questions. Reword or remove them.`);
  }
  return new Map([
    [TRACES, jsonLines(kept)],
    ...searched.flatMap(({ pages }) => [...pages]).map(([url, text]) =>
      [`data/corpus/${url}`, text] as const
    ),
  ]);
}

for (const [path, text] of await starterFiles()) await writeText(packagePath(path), text);
