// @ts-check
import { readSettings } from "./settings.js";

/** Chrome ends a worker that has been idle for 30 s, and a model may take longer to load. */
const KEEP_AWAKE_MS = 20_000;

/**
 * Call this from a click or a shortcut, since only that grants access to the tab.
 * @param {chrome.tabs.Tab | undefined} tab
 */
async function openPanel(tab, frameId = 0) {
  const tabId = tab?.id;
  if (tabId === undefined) return;
  const target = { tabId, frameIds: [frameId] };
  const title = await chrome.scripting.executeScript({ target, files: ["panel.js"] })
    .then(() => "", () => "Chrome keeps extensions out of this page or frame.");
  await chrome.action.setBadgeText({ tabId, text: title && "!" });
  await chrome.action.setTitle({ tabId, title });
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
chrome.contextMenus.onClicked.addListener((click, tab) => openPanel(tab, click.frameId));
chrome.action.onClicked.addListener((tab) => openPanel(tab));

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
