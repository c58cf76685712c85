import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { TINT } from "../../lib/display/html.ts";
import { exam, pierModel, QUESTIONS } from "../eval/exam.ts";
import { launchChromium, testWithChromium } from "./chromium.ts";

const MARKUP = '</summary></script><img src="x.png" onerror="document.title=1"> [a](b) | "&amp;';

testWithChromium("report.html filters by cell or verdict, and keeps text as text", async () => {
  await using at = exam({
    model: (body) =>
      /^How long is the quay/.test(body.messages[0].content) ? MARKUP : pierModel(body),
    search: () => [{ title: MARKUP, url: "javascript:alert(1)", content: "It is 8 metres long." }],
    questions: QUESTIONS.map((row) => ({
      ...row,
      question: `${row.question} ${MARKUP}`,
      category: MARKUP,
    })),
  });
  await at.evaluate({ models: ["openai:shy", "openai:keen"] });
  await using browser = await launchChromium();
  const page = await browser.newPage();
  const [requests, faults] = [[], []];
  page.on("request", (request) => requests.push(request.url()));
  page.on("console", (message) => faults.push(message.text()));
  const address = pathToFileURL(at.path("scores/report.html")).href;
  await page.goto(address);

  const section = page.locator("section").first();
  const shown = () => section.locator("details:visible summary b").allTextContents();
  assert.deepEqual(await shown(), ["q2", "q3", "q4"]);
  await section.getByTitle("web_search → web_search").click();
  assert.deepEqual(await shown(), ["q0", "q2"]);
  await section.locator("details:visible summary").first().click();
  assert.ok((await section.locator("details[open]").innerText()).includes(`${MARKUP}: It is 8`));
  await section.getByTitle("web_search → answer directly").click();
  assert.deepEqual(await shown(), ["q3"]);
  await section.getByTitle("wrong arguments").click();
  assert.deepEqual(await shown(), ["q2"]);
  await section.getByTitle("done").click();
  assert.deepEqual(await shown(), ["q0", "q1"]);
  assert.equal(await section.getByTitle("web_search → web_search").innerText(), "2 (1 done)");
  await section.getByText("All failures").click();
  assert.equal(await section.locator("output").textContent(), "3 shown: failures");

  await page.setViewportSize({ width: 400, height: 800 });
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 400);

  const widths = await page.locator("img").evaluateAll((all) => all.map((img) => img.naturalWidth));
  assert.ok(widths.length === 1 && widths[0] > 500);
  assert.deepEqual([await page.title(), await page.locator("a").count()], [
    "openai:keen on local",
    0,
  ]);
  assert.deepEqual([requests, faults], [[address], []]);
  assert.doesNotMatch(at.text("scores/report.md"), /(?<!\\)[<[]/);
});

testWithChromium("report.html shows failures and earlier turns, at any width", async () => {
  const turns = (...texts) =>
    texts.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content }));
  const traces = [
    turns("I moor at the quay.", "Noted.", "How long is it?", "40 metres"),
    turns("Greet the guest.", "Hello."),
  ].map((messages, at) => ({
    id: `t${at}`,
    messages,
    metadata: { kind: `multi_turn_kind_${at}` },
  }));
  await using at = exam({ questions: traces });
  await at.evaluate({ models: ["openai:shy", "openai:keen"] });
  await using browser = await launchChromium();
  const page = await browser.newPage();
  await page.goto(pathToFileURL(at.path("scores/report.html")).href);

  const failure = page.locator("section").first().locator("details:visible");
  await failure.locator("summary").click();
  assert.match(await failure.innerText(), /I moor at the quay.*Noted.*How long is it.*Hello/s);
  const markup = await failure.innerHTML();
  assert.deepEqual([markup.includes(TINT.red), markup.includes(TINT.green)], [true, false]);

  await page.getByText("Share done by category").waitFor();
  for (const width of [1200, 700, 375]) {
    await page.setViewportSize({ width, height: 800 });
    const cutOff = await page.locator("html, div").evaluateAll((all) =>
      all.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.textContent)
    );
    assert.deepEqual(cutOff, [], `at ${width} px`);
  }
});
