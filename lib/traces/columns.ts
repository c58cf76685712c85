/** The names of a sheet's columns, as `plainName` spells them. */
import { plainName } from "./row.ts";

/** Where a row has several of these, the first here is read. */
export const QUESTION_KEYS = ["question", "questions", "query", "prompt", "problem"];
/** These often mean something else, so they are read only if the file has none of the above. */
export const FALLBACK_QUESTION_KEYS = ["request", "utterance", "input"];

export const COLUMNS = {
  request: [...QUESTION_KEYS, ...FALLBACK_QUESTION_KEYS],
  tool: ["tool", "toolname", "expectedtool", "function", "functionname"],
  arguments: ["arguments", "args", "toolarguments", "toolargs", "expectedarguments", "parameters"],
  reply: ["reply", "response"],
  system: ["system"],
  id: ["id"],
};

/** The leftmost column with one of these names, since a later one may hold an argument. */
export function columnNamed(columns: string[], names: string[]): string | undefined {
  return columns.find((column) => names.includes(plainName(column)));
}
