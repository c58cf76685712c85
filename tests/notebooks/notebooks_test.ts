import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { notebookNames } from "../../lib/cli/course.ts";
import { formatNotebook } from "../../scripts/run_notebooks.ts";
import { CLAIMED, EXPECTED } from "./expected.ts";
import { assertOutputs, runSolved, textOf } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

Deno.test("the committed notebooks hold a run's outputs, and no path of its machine", async () => {
  assert.deepEqual(await notebookNames(), Object.keys(EXPECTED));
  for (const name of Object.keys(EXPECTED)) {
    const json = Deno.readTextFileSync(packagePath(`notebooks/${name}`));
    const { cells } = JSON.parse(json);
    assertOutputs(name, cells, /^Not solved yet/);
    for (const claim of CLAIMED[name] ?? []) assert.match(cells.map(textOf).join("\n"), claim);
    assert.doesNotMatch(json, /\/(tmp|root|home|Users|work)\//);
  }
});

Deno.test("the notebooks' code is formatted", async () => {
  for (const name of await notebookNames()) {
    const json = Deno.readTextFileSync(packagePath(`notebooks/${name}`));
    assert.ok(formatNotebook(json) === json, `Pass ${name} through deno fmt --ext=ipynb -`);
    const untidy = json.replace('"import {', '"import   {');
    assert.ok(untidy !== json && formatNotebook(untidy) === json, name);
  }
});

Deno.test("the index links to every lesson", async () => {
  const [index, ...lessons] = await notebookNames();
  const json = Deno.readTextFileSync(packagePath(`notebooks/${index}`));
  assert.deepEqual(lessons.filter((name) => !json.includes(`](${name})`)), []);
});

const fewerRows = (cell) => ({
  ...cell,
  source: cell.source.join("").replace("limit: 200", "limit: 8")
    .replace("slice(0, 8)", "slice(0, 4)").replace("rows = 60", "rows = 4"),
});

Deno.test("each fine-tuning lesson runs in a fresh Deno kernel, with its solutions", async (t) => {
  const { root } = await smallCourse();
  for (const name of (await notebookNames()).filter((name) => !/^(0|21|22)/.test(name))) {
    await t.step(
      name,
      async () => assertOutputs(name, await runSolved(root, name, fewerRows), /^Solved/),
    );
  }
});
