/** Writes the static site into work/site: `deno task site`. See docs/site.md. */
import { readFile, rm } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import Eleventy from "@11ty/eleventy";
import type UserConfig from "@11ty/eleventy/UserConfig";
import * as pagefind from "pagefind";
import { messageOf } from "../lib/base/errors.ts";
import type { Html } from "../lib/display/html.ts";
import { openLinks } from "../scripts/colab/links.ts";
import { EDITION, layout } from "./layout.ts";
import { Markdown } from "./markdown.ts";
import { modelPage, writeModelScripts } from "./model_page.ts";
import { renderNotebook } from "./notebook.ts";
import { addressOf, findPages, isLesson, MODEL_PAGE, type Page } from "./pages.ts";

const OUTPUT = "work/site";

function modelAddress(): string | undefined {
  const { model } = parseArgs({ options: { model: { type: "string" } } }).values;
  if (!model || /^https?:$/.test(URL.parse(model)?.protocol ?? "")) return model;
  throw new Error(
    `--model takes the web address of an ONNX export, and ${model} is none. ` +
      "To try a folder, leave it out, and choose the folder on the page.",
  );
}

async function writePages(model?: string): Promise<void> {
  const pages = findPages();
  const markdown = new Markdown(pages);
  const contentOf = async (page: Page): Promise<Html> => {
    if (page === MODEL_PAGE) return modelPage(model);
    const { source } = page;
    const text = await readFile(source, "utf8");
    return isLesson(source)
      ? renderNotebook(source, text, markdown)
      : markdown.render(source, text);
  };
  const contents = await Promise.all(pages.map(contentOf));

  const config = (eleventy: UserConfig) => {
    // Pages are functions, so no template language ever reads a model's text.
    pages.forEach((page, at) =>
      eleventy.addTemplate(`${page.source}.11ty.js`, {
        render: () => layout(page, pages, contents[at]).markup,
      }, { permalink: addressOf(page.source) })
    );
    eleventy.addPassthroughCopy({
      "site/assets": "assets",
      ...Object.fromEntries(markdown.linkedFiles),
    });
  };
  await new Eleventy("site", OUTPUT, { config, configPath: false, quietMode: true }).write();
}

async function writeSearchIndex(): Promise<void> {
  const { index, errors } = await pagefind.createIndex();
  if (index) {
    errors.push(...(await index.addDirectory({ path: OUTPUT })).errors);
    errors.push(...(await index.writeFiles({ outputPath: `${OUTPUT}/pagefind` })).errors);
  }
  await pagefind.close();
  if (errors.length) throw new Error(`The search index was not written: ${errors.join("; ")}`);
}

/** In a process of its own, since it needs the library's packages. */
async function writeEdition(): Promise<void> {
  const script = fileURLToPath(import.meta.resolve("../scripts/colab/edition.ts"));
  const args = ["run", "-A", script, `${OUTPUT}/${EDITION}`];
  if (!(await new Deno.Command(Deno.execPath(), { args }).spawn().status).success) Deno.exit(1);
}

try {
  const model = modelAddress();
  await rm(OUTPUT, { recursive: true, force: true });
  await writePages(model);
  await writeSearchIndex();
  await writeEdition();
  await writeModelScripts(`${OUTPUT}/model`);
} catch (error) {
  console.error(messageOf(error));
  Deno.exit(1);
}
if (!openLinks("")) {
  console.log(
    'Lessons have no "Open in Colab" link, since no repository on GitHub is set: see docs/site.md.',
  );
}
console.log(`To read it: python3 -m http.server --bind 127.0.0.1 --directory ${OUTPUT}`);
