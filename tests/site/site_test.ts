import assert from "node:assert/strict";
import { existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { notebookNames } from "../../lib/cli/course.ts";
import { onnx } from "../../lib/export/onnx.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import { calculator } from "../../lib/tools/calculator.ts";
import { calendar } from "../../lib/tools/calendar.ts";
import { launchChromium, testWithChromium } from "../browser/chromium.ts";
import { callingProject } from "../export/calling_model.ts";
import { calls, result, says, tempDir, user } from "../helpers.ts";
import { build, LOOPBACK_ONLY, serve, sources, watchedPage } from "./built.ts";

const SVG = "image/svg+xml";
const RUNS = "globalThis.ran = true";
const ODD_TEXT = `{{ 6 * 7 }} {% raw %} \${1} **bold** </pre><script>${RUNS}</script>`;
const ODD_MARKUP = `<img src="x" onerror="${RUNS}">`;
const SQUARE = `<svg xmlns="http://www.w3.org/2000/svg" width="900" height="9" onload="${RUNS}"/>`;

/** The tiny model learns this by heart, so it shows the page's path, and no skill at sums. */
const SUM = {
  id: "sum",
  messages: [
    user("What is 6 * 7?"),
    calls("calculator", { expression: "6 * 7" }),
    result("42"),
    says("It is <b>42</b>."),
  ],
  tools: [calculator.spec, calendar().spec],
};

/** With no check of agreement, which tests/export has. */
async function exportSumModel(folder) {
  const merged = (await callingProject([SUM])).project.output("merged");
  // So tiny a model gives no token much chance, so it calls only when it has no threshold.
  const manifest = () => (
    { format: 1, tools: [], threshold: null, constrain: "schema", max_new_tokens: 40 }
  );
  const [tokenizer, { signal }] = [await readTokenizer(merged), new AbortController()];
  const settings = { precision: "fp32", contextLength: 1024, tokenizer, manifest, signal };
  mkdirSync(folder);
  await onnx.write(merged, folder, settings);
}

/** Gives one lesson outputs that look like templates and scripts, and the manual one more page. */
function addOddities(root) {
  const path = join(root, "notebooks/01_agent.ipynb");
  const notebook = JSON.parse(readFileSync(path));
  const shown = [{ "text/html": ODD_MARKUP }, { [SVG]: SQUARE }].map((data) => ({ data }));
  const outputs = [{ output_type: "stream", text: [ODD_TEXT] }, ...shown];
  notebook.cells.push({ cell_type: "code", source: [], metadata: {}, outputs });
  writeFileSync(path, JSON.stringify(notebook));
  mkdirSync(join(root, "docs/pictures"), { recursive: true });
  writeFileSync(join(root, "docs/pictures/square.svg"), SQUARE);
  const links = "![A square](pictures/square.svg) [The loop](../lib/agents/tool_loop.ts)";
  writeFileSync(join(root, "docs/added.md"), `# Added\n\n${links}`);
}

/** Runs in the browser. A frame is cheaper to load than a tab's page, and is laid out the same. */
async function survey(src) {
  const frame = Object.assign(document.createElement("iframe"), { src, width: 400 });
  frame.style.cssText = "border: 0; visibility: hidden";
  document.body.replaceChildren(frame);
  await new Promise((resolve) => frame.onload = resolve);
  const { document: shown, ran } = frame.contentWindow;
  const all = (selector) => [...shown.querySelectorAll(selector)];
  return {
    width: shown.documentElement.scrollWidth,
    blank: all("img").filter((image) => !image.naturalWidth).map(({ alt }) => alt),
    charts: all(".output img").length,
    links: all("a[href]").map(({ href }) => href),
    anchors: all("[id]").map(({ id }) => id),
    turns: Object.fromEntries(all("a[rel]").map(({ rel, href }) => [rel, href])),
    ran,
  };
}

const chartsIn = (path) =>
  JSON.parse(readFileSync(path)).cells.flatMap(({ outputs = [] }) => outputs)
    .filter(({ data }) => data?.[SVG]).length;

async function choose(page, folder) {
  const chooser = page.waitForEvent("filechooser");
  await page.getByRole("button", { name: "Choose a folder" }).click();
  await (await chooser).setFiles(folder);
}

async function assertAnswers(page) {
  await page.getByText("The model is ready.").waitFor();
  await page.getByLabel("Your question").fill("What is 6 * 7?");
  await page.keyboard.press("Enter");
  await page.locator("#question:enabled").waitFor();
  assert.deepEqual(await page.locator("#turns section:first-child span").allInnerTexts(), [
    "What is 6 * 7?",
    'calculator({"expression":"6 * 7"})',
    "42",
    "It is <b>42</b>.",
  ]);
}

testWithChromium("the site, in Chromium with no network", async (t) => {
  const [root, exports] = [sources(), tempDir()];
  const output = join(root, "work/site");
  await using site = serve(output, "/course/");
  await using hub = serve(exports, "/models/");
  addOddities(root);
  const built = await build(root, ["--model", `${hub.url}sum`], "https://github.com/a/course.git");
  assert.equal(built.code, 0, built.stderr);

  await using browser = await launchChromium(LOOPBACK_ONLY);
  const { page, faults } = await watchedPage(browser, site, hub);
  const lessons = (await notebookNames()).map((name) => `notebooks/${name}`);
  const addressOf = (source) => site.url + source.replace(/\.\w+$/, ".html");
  const pages = new Map();

  await t.step("every page draws its pictures and charts, and fits 400 px", async () => {
    await page.goto(`${site.url}index.html`);
    for (const name of globSync("**/*.html", { cwd: output })) {
      const { width, blank, ran, ...rest } = await page.evaluate(survey, site.url + name);
      assert.deepEqual({ width, blank, ran }, { width: 400, blank: [], ran: undefined }, name);
      pages.set(site.url + name, rest);
    }
    assert.deepEqual(faults, []);
    assert.deepEqual(
      lessons.map((lesson) => pages.get(addressOf(lesson)).charts),
      lessons.map((lesson) => chartsIn(join(root, lesson))),
    );
    const texts = globSync(["docs/*.md", "notebooks/**/*.md"], { cwd: root });
    assert.deepEqual(texts.filter((source) => !pages.has(addressOf(source))), []);
  });

  await t.step("no link or anchor is broken, and previous and next join the lessons", () => {
    const isBroken = (link) => {
      const [address, anchor] = decodeURI(link).split("#");
      if (anchor) return !pages.get(address)?.anchors.includes(anchor);
      return !address.startsWith(site.url) ||
        !existsSync(join(output, address.slice(site.url.length)));
    };
    const broken = [...pages].flatMap(([from, { links }]) =>
      links.filter((link) => !link.startsWith("https:") && isBroken(link))
        .map((link) => `${from} links to ${link}`)
    );
    assert.deepEqual(broken, []);
    const order = lessons.map(addressOf);
    assert.deepEqual(order.slice(0, -1).map((at) => pages.get(at).turns.next), order.slice(1));
    assert.deepEqual(order.slice(1).map((at) => pages.get(at).turns.prev), order.slice(0, -1));
    assert.ok(
      pages.get(addressOf("notebooks/13_train.ipynb")).links.includes(
        "https://colab.research.google.com/github/a/course/blob/colab/10_flow.ipynb",
      ),
    );
  });

  await t.step("an output's text stays text", async () => {
    await page.goto(addressOf("notebooks/01_agent.ipynb"));
    const outputs = await page.locator(".cell").last().locator(".output").allInnerTexts();
    assert.deepEqual(outputs, [ODD_TEXT, ODD_MARKUP, ""]);
  });

  await t.step("search and the menu lead to a page", async () => {
    await page.getByRole("button", { name: "Search" }).click();
    await page.getByRole("searchbox").fill("prefix tree");
    await page.getByRole("dialog").getByRole("link", { name: "20 · Shared prefixes" }).first()
      .click();
    await page.waitForURL(addressOf("notebooks/20_shared_prefixes.ipynb"));
    await page.getByRole("button", { name: "Menu" }).click();
    await page.getByRole("link", { name: "Try a model" }).click();
    await page.getByText("No model is loaded yet.").waitFor();
    assert.deepEqual(faults, []);
  });

  await t.step("the model page says what is wrong with an address or a folder", async () => {
    await page.getByRole("button", { name: "Download the model" }).click();
    await page.getByText(/models\/sum has no runtime.json.*or choose a folder/s).waitFor();
    assert.deepEqual(faults.splice(0), [`missing: ${hub.url}sum/runtime.json`]);
    await choose(page, join(root, "docs/pictures"));
    await page.getByText(/^pictures has no runtime.json/).waitFor();
    assert.ok(await page.getByLabel("Your question").isDisabled());
  });

  await t.step("it answers a sum, with a model from another origin or from a folder", async () => {
    const folder = join(exports, "sum");
    await exportSumModel(folder);
    await page.evaluate(() => {
      const keep = (changes) => changes.forEach((c) => said.push(c.addedNodes[0].textContent));
      globalThis.said = [];
      new MutationObserver(keep).observe(document.getElementById("status"), { childList: true });
    });
    await page.getByRole("button", { name: "Download the model" }).click();
    await assertAnswers(page);
    assert.match(await page.evaluate("said.join()"), /Downloading onnx\/model\S+ \d+ of \d+ MB/);
    await page.reload();
    await choose(page, folder);
    await assertAnswers(page);
    assert.deepEqual(faults, []);
  });
});

Deno.test("the build names a link to no file, and a model that is no address", async () => {
  const root = sources();
  writeFileSync(join(root, "docs/added.md"), "# Added\n\n[Gone](gone.md)");
  const [link, model] = [await build(root), await build(root, ["--model", "outputs/export/onnx"])];
  assert.deepEqual([link.code, model.code], [1, 1]);
  assert.match(link.stderr, /^docs\/added.md links to gone.md, which is no file/m);
  assert.match(model.stderr, /^--model takes the web address/m);
});
