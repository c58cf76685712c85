/** rewordings.tsv has a kind, a starter test row's id and a model-written rewording on each line. */
import { packagePath } from "../../lib/base/files.ts";
import { sameMeaning, TwinIndex } from "../../lib/data/twins.ts";

export const linesOf = (path) => Deno.readTextFileSync(packagePath(path)).trim().split("\n");

/** For each kind: how many are caught by the question alone, and as a copy of the whole trace. */
export function caughtByKind() {
  const starter = new Map(linesOf("data/traces.jsonl").map(JSON.parse).map((t) => [t.id, t]));
  const rows = linesOf("tests/bench/rewordings.tsv").map((line) => line.split("\t"));
  const isCaught = ([, id, content], turns) => {
    const source = starter.get(id);
    const copy = { messages: [{ role: "user", content }, ...source.messages.slice(1, turns)] };
    const [marks, index] = [sameMeaning([source, copy]), new TwinIndex()];
    index.add(source, marks(source).scored);
    return Boolean(index.find(marks(copy).taught));
  };
  return Object.fromEntries(
    [...Map.groupBy(rows, ([kind]) => kind)].map(([kind, some]) => [
      kind,
      [1, undefined].map((turns) => some.filter((row) => isCaught(row, turns)).length),
    ]),
  );
}
