import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { notebookNames } from "../../lib/cli/course.ts";
import { formatNotebook } from "../../scripts/run_notebooks.ts";
import { CLAIMED, EXPECTED } from "./expected.ts";
import { assertOutputs, textOf } from "./lessons.ts";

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
