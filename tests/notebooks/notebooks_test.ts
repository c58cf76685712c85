import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { notebookNames } from "../../lib/cli/course.ts";
import { readmePictures } from "../../scripts/readme_pictures.ts";
import { formatNotebook } from "../../scripts/run_notebooks.ts";
import { CLAIMED, EXPECTED } from "./expected.ts";
import { assertOutputs, cellsOf, textOf } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

const sourceOf = (cell) => cell.source.join("");

Deno.test("the committed notebooks hold a run's outputs, and no path of its machine", async () => {
  assert.deepEqual(await notebookNames(), Object.keys(EXPECTED));
  for (const name of Object.keys(EXPECTED)) {
    const json = Deno.readTextFileSync(packagePath(`notebooks/${name}`));
    const { cells } = JSON.parse(json);
    assertOutputs(name, cells, /^Not solved yet/, { saved: true });
    for (const claim of CLAIMED[name] ?? []) assert.match(cells.map(textOf).join("\n"), claim);
    assert.doesNotMatch(json, /\/(tmp|root|home|Users|work)\/|<iframe/);
  }
});

Deno.test("the README's pictures are the saved run's", () => {
  const readme = Deno.readTextFileSync(packagePath("README.md"));
  for (const [path, svg] of Object.entries(readmePictures())) {
    assert.ok(readme.includes(`](${path})`), path);
    assert.ok(Deno.readTextFileSync(packagePath(path)) === svg, `${path} is out of date`);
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

Deno.test("each lesson ends with what was found, and a link to the next", async () => {
  const [, ...lessons] = await notebookNames();
  lessons.forEach((name, at) => {
    const ending = sourceOf(cellsOf(packagePath(`notebooks/${name}`)).at(-1));
    assert.match(ending, /^## What you found$/m, name);
    if (lessons[at + 1]) assert.ok(ending.endsWith(`](${lessons[at + 1]})`), name);
  });
});

Deno.test("each exercise is set by the text above it", async () => {
  for (const name of (await notebookNames()).slice(1)) {
    const cells = cellsOf(packagePath(`notebooks/${name}`));
    cells.forEach((cell, at) => {
      if (!cell.metadata.tags?.includes("exercise") || cells[at - 1].cell_type === "code") return;
      assert.match(sourceOf(cells[at - 1]), /^\*\*\d\.\*\* /m, name);
    });
  }
});

Deno.test("a student's lessons start unrun, and link only to files in their folder", async () => {
  const { root } = await smallCourse();
  const pages = [Deno.readTextFileSync(join(root, "glossary.md"))];
  for (const name of await notebookNames()) {
    const [mine, shipped] = [cellsOf(join(root, name)), cellsOf(packagePath(`notebooks/${name}`))];
    assert.deepEqual(mine.map(sourceOf), shipped.map(sourceOf));
    assert.deepEqual(mine.flatMap((cell) => cell.outputs ?? []), [], name);
    assert.deepEqual(cellsOf(join(root, "saved", name)), shipped);
    pages.push(...mine.filter((cell) => cell.cell_type === "markdown").map(sourceOf));
  }
  const links = [...pages.join("\n").matchAll(/\]\((.+?)\)/g)].map(([, link]) => link);
  assert.ok(links.includes("pictures/lora.svg"));
  for (const folder of [root, join(root, "saved")]) {
    assert.deepEqual(links.filter((link) => !existsSync(join(folder, link))), []);
  }
});
