/** The questions of a run, and what their rows say beside the question. */
import { COLUMNS } from "../traces/columns.ts";
import { type Question, readQuestions } from "../traces/questions.ts";
import { plainName } from "../traces/row.ts";

/** The metadata that later steps read, whatever a sheet's heading makes of its name. */
const METADATA_KEYS = new Map([
  ...["topic", "skill", "written_as", "answer"].map((key) => [plainName(key), key] as const),
  ...COLUMNS.tool.map((name) => [name, "tool"] as const),
]);

function withUsualKeys(metadata: Question["metadata"]): Question["metadata"] {
  const taken = new Set(Object.keys(metadata));
  return Object.fromEntries(
    Object.entries(metadata).map(([key, value]) => {
      const usual = METADATA_KEYS.get(plainName(key));
      if (!usual || taken.has(usual)) return [key, value];
      taken.add(usual);
      return [usual, value];
    }),
  );
}

export async function readInput(source: string): Promise<Question[]> {
  const rows = await readQuestions(source);
  return rows.map((row) => ({ ...row, metadata: withUsualKeys(row.metadata) }));
}

/** What a row hands on to its trace. */
export function metadataOf({ metadata, answer, requiresSearch }: Question): Question["metadata"] {
  return {
    ...metadata,
    answer: answer ?? metadata.answer,
    requires_search: requiresSearch ?? metadata.requires_search,
  };
}
