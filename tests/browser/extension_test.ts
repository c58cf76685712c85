import assert from "node:assert/strict";
import { newProject, until } from "../helpers.ts";
import { served, untilAborted, writingModel } from "../serve/served.ts";
import { launchForExtensions, site, testWithChromium } from "./chromium.ts";
import { withExtension } from "./extension.ts";

const TOKEN = "a-token-for-this-test";
const MARKUP = '<img src="x.png" onerror="document.title=1">';
/** Each sentence's task, and the model's copy of it. */
const SENTENCES = {
  "Six crates of 7 hold 42.": ["Calculator", "Six crates of 7 hold [Calculator(6 * 7)] 42."],
  "Today is Saturday.": ["Calendar", "Today is [Calendar()] Saturday."],
  "It is by <b>Ada</b>.": ["QA", "It is by [QA(Who?)] <b>Ada</b>."],
  "Osaka has 2.79 million.": ["Search", "Osaka has [Search(Osaka population)] 2.79 million."],
  "Osaka has 44 million.": ["Search", "Osaka has [Search(Osaka population)] 44 million."],
};
const PAGE = `<title>Site</title>
  <p id="all">Six crates of <i>7</i> hold 42. Today is Saturday. It is by &lt;b>Ada&lt;/b>.</p>
  <p id="claims">Osaka has 2.79 million. Osaka has 44 million.</p>
  <p id="slow">Slow.</p><textarea>Well. Six crates of 7 hold 42. Yes.</textarea>
  <div contenteditable>It is by &lt;b>Ada&lt;/b>.</div>`;

function annotatorReply({ content }, options, [instructions]) {
  if (content === "Slow.") return untilAborted(options);
  if (content === "Who?") return MARKUP;
  return SENTENCES[content][instructions.content.startsWith("Say which tool") ? 0 : 1];
}

testWithChromium("the loaded extension", async (test) => {
  const { project } = await newProject({ project: { paths_from: "config", today: "2026-12-26" } });
  const annotator = writingModel(annotatorReply);
  await using server = await served(() => "", { project, annotator, token: TOKEN });
  await using web = site(PAGE);
  await using context = await launchForExtensions();
  const user = await withExtension(context, server, web.url);
  const { page, configure, fillIn, inPanel, panelText, panelWith, pressToolbarButton, replace } =
    user;

  await test.step("says what is missing", async () => {
    await configure("");
    await pressToolbarButton();
    await panelWith("Select some text first.");
    await fillIn("#all");
    await panelWith("Put the server's token");
    assert.equal(annotator.asked.length, 0);
  });

  await test.step("fills in a calculation, a date and a fact, all as text", async () => {
    await configure(TOKEN);
    await fillIn("#all");
    await panelWith(
      "Six crates of 7 hold [Calculator(6 * 7) -> 42] 42. " +
        "Today is [Calendar() -> Saturday 26 December 2026, today] Saturday. " +
        `It is by [QA(Who?) -> ${MARKUP}] <b>Ada</b>.`,
    );
    assert.deepEqual([await inPanel("image"), await page.title()], [[], "Site"]);
    assert.doesNotMatch(await page.content(), /Calculator/);
  });

  await test.step("quotes what a search found for a claim, or marks the claim", async () => {
    await fillIn("#claims");
    await panelWith("Unsupported: no result has 44.");
    assert.match(
      await panelText(),
      /44 million\.invented\/japan\.md\s.*2\.79 million.*Unsupported/s,
    );
  });

  await test.step("replaces text that can be edited", async () => {
    await page.locator("textarea").evaluate((
      field,
    ) => (field.focus(), field.setSelectionRange(6, 30)));
    await pressToolbarButton();
    await replace();
    const filled = "Well. Six crates of 7 hold [Calculator(6 * 7) -> 42] 42. Yes.";
    assert.equal(await page.locator("textarea").inputValue(), filled);
    await fillIn("[contenteditable]");
    await replace();
    const written = await page.locator("[contenteditable]").innerText();
    assert.equal(written, `It is by [QA(Who?) -> ${MARKUP}] <b>Ada</b>.`);
    assert.equal(await page.locator("img, b").count(), 0);
  });

  await test.step("answers its entry in the context menu", async () => {
    await page.locator("#all").selectText();
    await user.chooseInMenu({ frameId: 0 });
    await panelWith("[Calendar() -> Saturday");
  });

  await test.step("stops the model when closed, and says when the server is gone", async () => {
    await fillIn("#slow");
    await until(() => annotator.asked.at(-1).messages.at(-1).content === "Slow.", 60);
    await page.keyboard.press("Escape");
    await until(() => annotator.asked.at(-1).signal.aborted, 60);
    assert.equal(await panelText(), "");
    await server.close();
    await fillIn("#all");
    await panelWith(`No Tooltutor server answers at ${server.url}.`);
  });
});
