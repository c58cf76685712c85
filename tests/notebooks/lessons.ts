import assert from "node:assert/strict";
import { join } from "node:path";
import { notebookNames } from "../../lib/cli/course.ts";
import { executeNotebook } from "../../scripts/run_notebooks.ts";
import { CHAT_PAGE, EXPECTED } from "./expected.ts";

export const cellsOf = (path) => JSON.parse(Deno.readTextFileSync(path)).cells;

export const hasTag = (cell, tag) => cell?.metadata.tags?.includes(tag) ?? false;

export const textOf = ({ outputs = [] }) =>
  outputs.map((output) => [output.text ?? output.data?.["text/plain"]].flat().join(""))
    .join("\n").replace(/\p{Cc}\[\d+m/gu, "").trim();

/** `verdict` is what the check after each exercise must say. A `saved` live cell must be empty. */
export function assertOutputs(name, cells, verdict, { saved = false, withoutLive = false } = {}) {
  const code = cells.filter((cell) => cell.cell_type === "code");
  const patterns = EXPECTED[name].filter((pattern) => !withoutLive || pattern !== CHAT_PAGE);
  assert.ok(code.some((cell) => hasTag(cell, "exercise")), name);
  code.forEach((cell, at) => {
    const isCheck = hasTag(code[at - 1], "exercise");
    const pattern = hasTag(cell, "exercise") ? /^$/ : isCheck ? verdict : patterns.shift();
    const [text, { outputs }] = [textOf(cell), cell];
    if (saved && hasTag(cell, "live")) return assert.deepEqual(outputs, [], name);
    assert.match(text, pattern, `${name}, code cell ${at + 1}:\n${text}`);
    const faults = outputs.filter((out) => out.output_type === "error" || out.name === "stderr");
    assert.deepEqual(faults, [], `${name}, code cell ${at + 1}:\n${JSON.stringify(faults)}`);
    if (text.includes("[Chart:")) assert.ok(outputs.some(({ data }) => data?.["image/svg+xml"]));
  });
  assert.deepEqual(patterns, [], name);
}

/** Runs a course's lesson, after `edit` has changed its cells, and gives the cells. */
export async function runEdited(root, name, edit) {
  const notebook = JSON.parse(Deno.readTextFileSync(join(root, name)));
  notebook.cells = edit(notebook.cells);
  Deno.writeTextFileSync(join(root, name), JSON.stringify(notebook));
  return JSON.parse(await executeNotebook(root, name)).cells;
}

export function solutionsOf(root, name) {
  const page = Deno.readTextFileSync(join(root, "solutions", name.replace("ipynb", "md")));
  return [...page.matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
}

export function runSolved(root, name, edit = (cell) => cell) {
  const solutions = solutionsOf(root, name);
  const solved = (cell) => hasTag(cell, "exercise") ? { ...cell, source: solutions.shift() } : cell;
  return runEdited(root, name, (cells) => cells.map(edit).map(solved));
}

/** Which test of this folder runs a lesson. A new one runs on the tiny model until it is named. */
function testOf(name) {
  if (/^0[1-3]/.test(name)) return "prompting";
  if (/^1/.test(name)) return "real_flow, in the Colab edition";
  if (/^26/.test(name)) return "real_flow";
  return /^21/.test(name) ? "teacher" : "tiny_model";
}

/** Runs that test's lessons, solved and each in a fresh kernel, after `replacements` in their code. */
export async function runLessons(t, root, test, replacements = []) {
  const edit = (cell) => ({
    ...cell,
    source: replacements.reduce((code, pair) => code.replace(...pair), cell.source.join("")),
  });
  for (const name of (await notebookNames()).filter((name) => testOf(name) === test)) {
    await t.step(
      name,
      async () => assertOutputs(name, await runSolved(root, name, edit), /^Solved/),
    );
  }
}
