// @ts-check
import { showPanel } from "./panel.js";
import { holdSelection } from "./selection.js";
import { readSettings } from "./settings.js";

/**
 * @typedef {import("./panel.js").Found} Found
 * @typedef {{ frameId?: number, frameUrl?: string, pageUrl?: string }} Click The context menu names its frame.
 */

/** Chrome ends a worker that has been idle for 30 s, and a model may take longer to load. */
const KEEP_AWAKE_MS = 20_000;
const NO_ACCESS = "The selection's frame could not be read. Try the context menu, or open the " +
  "frame in a tab of its own.";

/**
 * Follows the focus from the page down through its frames.
 * @param {number} tabId
 * @param {Click} click
 * @returns {Promise<Found>}
 */
async function findSelection(tabId, { frameId, frameUrl = "", pageUrl = "" }) {
  const target = frameId ? { tabId, frameIds: [frameId] } : { tabId, allFrames: true };
  const results = await chrome.scripting
    .executeScript({ target, func: holdSelection, injectImmediately: true }).catch(() => []);
  const frames = results.flatMap(({ result, documentId }) =>
    result ? { ...result, documentId } : []
  );
  let here = frameId ? frames[0] : frames.find(({ path }) => path === "");
  while (here?.inner) {
    const { path, url } = here.inner;
    // Frames in shadow roots have no index, so several may share a path.
    const matches = frames.filter((frame) => frame.path === path);
    here = matches.length > 1 ? matches.find((frame) => frame.hasFocus) : matches[0];
    frameUrl = url;
  }
  if (here) return here;
  if (frameUrl.startsWith("about:")) frameUrl = pageUrl; // a sandbox that the page wrote itself
  const site = frameUrl.startsWith("http") && new URL(frameUrl).origin;
  const canAsk = site && !await chrome.permissions.contains({ origins: [`${site}/*`] });
  return canAsk ? { site, click: { frameId, frameUrl } } : { error: NO_ACCESS };
}

/**
 * Call this from a click or a shortcut, since only that grants access to the tab. The panel goes in
 * the page itself, as a frame may be too small for it.
 * @param {chrome.tabs.Tab | undefined} tab
 * @param {Click} click
 */
async function openPanel(tab, click = {}) {
  const tabId = tab?.id;
  if (tabId === undefined) return;
  let found = await findSelection(tabId, click);
  if ("error" in found) {
    // On a busy machine the page can hear of our access only after our first script.
    await new Promise((resolve) => setTimeout(resolve, 300));
    found = await findSelection(tabId, click);
  }
  const title = await chrome.scripting
    .executeScript({ target: { tabId }, func: showPanel, args: [found], injectImmediately: true })
    .then(() => "", () => "Chrome keeps extensions out of this page.");
  await chrome.action.setBadgeText({ tabId, text: title && "!" });
  await chrome.action.setTitle({ tabId, title });
}

/**
 * Gives the reason, if the calls could not be added.
 * @param {number} tabId
 * @param {{ documentId: string, additions: import("./selection.js").Addition[] }} request
 */
function addCalls(tabId, { documentId, additions }) {
  return chrome.scripting.executeScript({
    target: { tabId, documentIds: [documentId] },
    func: (additions) => Reflect.get(globalThis, "addToSelection")(additions),
    args: [additions],
    injectImmediately: true,
  }).then(([{ result }]) => result, () => "The text is gone. Select it again.");
}

/**
 * Invoking the extension opens the page's own site to it. A frame's site has to be asked for.
 * @param {chrome.tabs.Tab} tab
 * @param {{ site: string, click: Click }} request
 */
async function allowSite(tab, { site, click }) {
  const isAllowed = await chrome.permissions.request({ origins: [`${site}/*`] });
  return isAllowed ? openPanel(tab, click) : `Access to ${site} was not given.`;
}

/**
 * @param {string} text
 * @param {AbortSignal} signal
 */
async function annotate(text, signal) {
  const { address, token } = await readSettings();
  try {
    const response = await fetch(`${address}/tooltutor/annotate`, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        ...token && { authorization: `Bearer ${token}` },
      },
      body: JSON.stringify({ text }),
      signal,
    });
    const reply = await response.json();
    if (response.status === 401) {
      return { error: "Put the server's token in the extension's options." };
    }
    return response.ok ? reply : { error: reply.error.message };
  } catch {
    return {
      error: `No Tooltutor server answers at ${address}. Run tt serve, or see the options.`,
    };
  }
}

chrome.runtime.onInstalled.addListener(() => {
  chrome.contextMenus.create({
    id: "fill",
    title: "Fill in with Tooltutor",
    contexts: ["selection"],
  });
});
chrome.contextMenus.onClicked.addListener((click, tab) => openPanel(tab, click));
chrome.action.onClicked.addListener((tab) => openPanel(tab));
chrome.runtime.onMessage.addListener((request, { tab }, reply) => {
  if (tab?.id === undefined) return;
  (request.site ? allowSite(tab, request) : addCalls(tab.id, request)).then(reply);
  return true; // the reply comes later
});

// Closing the panel or its tab disconnects the port, which cancels the request.
chrome.runtime.onConnect.addListener((port) => {
  const closed = new AbortController();
  port.onDisconnect.addListener(() => closed.abort());
  port.onMessage.addListener(async (text) => {
    const awake = setInterval(() => chrome.runtime.getPlatformInfo(), KEEP_AWAKE_MS);
    const reply = await annotate(text, closed.signal).finally(() => clearInterval(awake));
    if (!closed.signal.aborted) port.postMessage(reply);
  });
});
