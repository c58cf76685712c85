import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { EXTENSION_ORIGIN } from "../../lib/serve/guard.ts";
import { DEFAULTS } from "../../lib/serve/server.ts";
import { newProject, until } from "../helpers.ts";
import { served, untilAborted, writingModel } from "../serve/served.ts";
import { launchForExtensions, site, testWithChromium } from "./chromium.ts";

const TOKEN = "a-token-for-this-test";
const MARKUP = '<img src="x.png" onerror="document.title=1">';
/** Each sentence's task, and the model's copy of it. */
const SENTENCES = {
  "Six crates of 7 hold 42.": ["Calculator", "Six crates of 7 hold [Calculator(6 * 7)] 42."],
  "Today is Saturday.": ["Calendar", "Today is [Calendar()] Saturday."],
  "It is by <b>Ada</b>.": ["QA", "It is by [QA(Who?)] <b>Ada</b>."],
};
const PAGE = `<title>Site</title>
  <p id="all">Six crates of <i>7</i> hold 42. Today is Saturday. It is by &lt;b>Ada&lt;/b>.</p>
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
  const browser = await context.browser().newBrowserCDPSession();
  const { id } = await browser.send("Extensions.loadUnpacked", { path: packagePath("extension") });
  assert.equal(`chrome-extension://${id}`, EXTENSION_ORIGIN);
  // Chrome drops a click that comes before the worker listens, which it does once its menu is made.
  const worker = await until(() => context.serviceWorkers()[0], 60);
  const touchMenu = () => chrome.contextMenus.update("fill", {});
  await until(() => worker.evaluate(touchMenu).then(() => true, () => false), 60);

  const [options, page] = [await context.newPage(), await context.newPage()];
  await options.goto(`${EXTENSION_ORIGIN}/options.html`);
  const address = options.getByLabel("Server address");
  assert.equal(await until(() => address.inputValue()), `http://127.0.0.1:${DEFAULTS.port}`);
  const configure = async (token) => {
    await address.fill(`${server.url}/v1`);
    await options.getByLabel("Token").fill(token);
    await options.getByRole("button").click();
    await options.getByText("Saved.").waitFor();
  };
  await page.goto(web.url);
  const tab = await context.newCDPSession(page);
  const { targetInfos } = await browser.send("Target.getTargets", { filter: [{ type: "tab" }] });
  const { targetId } = targetInfos.find(({ url }) => url === web.url);

  // The panel is in a closed shadow root, so it is read as a screen reader would read it.
  const inPanel = async (role) => {
    const { nodes } = await tab.send("Accessibility.getFullAXTree");
    const under = (
      node,
    ) => [node, ...nodes.filter((n) => n.parentId === node.nodeId).flatMap(under)];
    return nodes.filter((node) => node.role?.value === "region" || node.role?.value === "group")
      .filter((node) => node.name.value === "Tooltutor").flatMap(under)
      .filter((node) => node.role?.value === role);
  };
  const panelText = async () =>
    (await inPanel("StaticText")).map(({ name }) => name.value).join("");
  const panelWith = (text) => until(async () => (await panelText()).includes(text), 60);
  const pressToolbarButton = async () => {
    await page.bringToFront();
    await browser.send("Extensions.triggerAction", { id, targetId });
  };
  const fillIn = async (selector) => {
    await page.locator(selector).selectText();
    await pressToolbarButton();
  };
  const replace = async () => {
    const named = ({ name }) => name.value === "Replace the selection";
    const { backendDOMNodeId } = await until(async () => (await inPanel("button")).find(named), 60);
    await tab.send("DOM.focus", { backendNodeId: backendDOMNodeId });
    await page.keyboard.press("Enter");
  };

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
    // No protocol opens Chrome's own menu, so the event that a click on it sends is sent here.
    await worker.evaluate(async () => {
      const [tab] = await chrome.tabs.query({ active: true });
      chrome.contextMenus.onClicked.dispatch({ menuItemId: "fill", frameId: 0 }, tab);
    });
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
