import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { EXTENSION_ORIGIN } from "../../lib/serve/guard.ts";
import { DEFAULTS } from "../../lib/serve/server.ts";
import { until } from "../helpers.ts";

/** Loads the extension, opens `url`, and gives what a user can do there. */
export async function withExtension(context, server, url) {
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
  await page.goto(url);
  const tab = await context.newCDPSession(page);
  const { targetInfos } = await browser.send("Target.getTargets", { filter: [{ type: "tab" }] });
  const { targetId } = targetInfos.find((target) => target.url === url);

  // The panel is in a closed shadow root, so it is read as a screen reader would read it.
  const isPanel = ({ role, name }) =>
    ["region", "group"].includes(role?.value) && name.value === "Tooltutor";
  const inPanel = async (role) => {
    const { nodes } = await tab.send("Accessibility.getFullAXTree");
    const under = (
      node,
    ) => [node, ...nodes.filter((n) => n.parentId === node.nodeId).flatMap(under)];
    return nodes.filter(isPanel).flatMap(under).filter((node) => node.role?.value === role);
  };
  const panelText = async () =>
    (await inPanel("StaticText")).map(({ name }) => name.value).join("");
  const panelWith = (text) => until(async () => (await panelText()).includes(text), 60);
  const panelId = async () =>
    (await tab.send("Accessibility.getFullAXTree")).nodes.find(isPanel)?.backendDOMNodeId;
  // An earlier panel stays until the extension has read the selection, and must not pass for the new.
  const openPanel = async (invoke) => {
    const earlier = await panelId();
    await invoke();
    await until(async () => ![undefined, earlier].includes(await panelId()), 60);
  };
  const pressToolbarButton = async () => {
    await page.bringToFront();
    await openPanel(() => browser.send("Extensions.triggerAction", { id, targetId }));
  };
  const fillIn = async (selector, within = page) => {
    await within.locator(selector).click({ position: { x: 1, y: 1 } });
    await within.locator(selector).selectText();
    await pressToolbarButton();
  };
  const press = async (label) => {
    const named = ({ name }) => name.value === label;
    const { backendDOMNodeId } = await until(async () => (await inPanel("button")).find(named), 60);
    const { model } = await tab.send("DOM.getBoxModel", { backendNodeId: backendDOMNodeId });
    await page.mouse.click(model.content[0] + 2, model.content[1] + 2);
  };
  const replace = async () => {
    await press("Replace the selection");
    await until(async () => await panelText() === "", 60);
  };
  // No protocol opens Chrome's own menu, so the event that a click on it sends is sent here.
  const chooseInMenu = (click) =>
    openPanel(() =>
      worker.evaluate(async (click) => {
        const [tab] = await chrome.tabs.query({ active: true });
        chrome.contextMenus.onClicked.dispatch({ menuItemId: "fill", ...click }, tab);
      }, click)
    );
  // Nor can it press Allow in Chrome's prompt. Chrome skips that for a site allowed in its settings.
  const consentTo = async (origin) => {
    await options.goto("chrome://extensions");
    await options.evaluate(
      ([id, host]) => chrome.developerPrivate.addHostPermission(id, host),
      [id, `${origin}/*`],
    );
    await page.bringToFront();
  };

  const panel = { inPanel, panelText, panelWith, press, replace };
  return { page, worker, configure, consentTo, pressToolbarButton, chooseInMenu, fillIn, ...panel };
}
