// @ts-check
/// <reference types="npm:@types/chrome@0.3.10" />

/**
 * Local, not synced, so that the token stays on this machine.
 * @returns {Promise<{ address: string, token: string }>}
 */
export function readSettings() {
  return chrome.storage.local.get({ address: "http://127.0.0.1:8642", token: "" });
}
