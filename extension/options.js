// @ts-check
/// <reference lib="dom" />
import { readSettings } from "./settings.js";

const [form] = document.forms;
const [address, token] = form.getElementsByTagName("input");
const [status] = form.getElementsByTagName("output");

form.oninput = () => status.value = "";
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await chrome.storage.local.set({ address: new URL(address.value).origin, token: token.value });
  status.value = "Saved.";
});

const saved = await readSettings();
[address.value, token.value] = [saved.address, saved.token];
