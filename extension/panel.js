// @ts-check
/// <reference lib="dom" />
/**
 * @typedef {{ text: string, call?: { at: number } }} Part
 * @typedef {{ url: string, parts: { text: string, marked: boolean }[] }} Quote
 * @typedef {{ quotes: Quote[], unsupported?: string }} Grounding
 * @typedef {{ parts: Part[], groundings?: Grounding[], problems: string[] } | { error: string }} Reply
 * @typedef {{ text: string, isEditable: boolean, documentId: string }} Selected
 * @typedef {Selected | { site: string, click: object } | { error: string }} Found
 */

/**
 * Chrome runs this function's source in the page, so it can use nothing else in this file.
 * @param {Found} found
 */
export function showPanel(found) {
  const STYLE = `
    :host { all: initial !important; display: contents !important; }
    section { box-sizing: border-box; position: fixed; inset: auto 16px 16px auto; margin: 0;
      width: min(460px, 100vw - 32px); max-height: 60vh; overflow: auto; padding: 14px;
      border: 1px solid #8886; border-radius: 12px; box-shadow: 0 6px 24px #0004;
      color-scheme: light dark; background: Canvas; color: CanvasText;
      font: 14px/1.5 system-ui, sans-serif; }
    p { margin: 0 0 10px; white-space: pre-wrap; overflow-wrap: anywhere; }
    mark { border-radius: 4px; background: rgb(240 160 20 / .28); color: inherit; }
    .quote { padding-left: 10px; border-left: 3px solid rgb(40 170 90); }
    .problem { background: rgb(220 60 60 / .2); }
    button { float: right; margin-left: 8px; font: inherit; }`;
  const CLOSE = "tooltutor-close";
  const STOPPED = "The extension was stopped. Try again.";

  /**
   * Strings become text nodes.
   * @param {string} tag
   * @param {Partial<HTMLElement>} properties
   * @param {...(Node | string)} children
   */
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };

  /** The dialog that has the focus. Outside it the panel would be inert, or a click would shut it. */
  const openDialog = () => {
    /** @type {Node | null} */
    let node = null;
    for (let inner = document.activeElement; inner instanceof HTMLElement;) {
      node = inner;
      inner = chrome.dom.openOrClosedShadowRoot(inner)?.activeElement ?? null;
    }
    while (node instanceof Element && !node.matches(":modal, :popover-open, [role=dialog]")) {
      /** @type {Node | null} */
      const parent = node.assignedSlot ?? node.parentNode;
      node = parent instanceof ShadowRoot ? parent.host : parent;
    }
    return node instanceof Element ? node : undefined;
  };

  document.dispatchEvent(new Event(CLOSE));
  const port = chrome.runtime.connect();
  const listening = new AbortController();
  const host = make("div", {});
  const close = () => {
    listening.abort();
    port.disconnect();
    host.remove();
  };
  /**
   * Pressing it leaves the focus in the field, which a page may put away once it is left.
   * @param {string} label
   * @param {HTMLElement["onclick"]} onclick
   */
  const button = (label, onclick) =>
    make("button", { onclick, onmousedown: (event) => event.preventDefault() }, label);
  const body = make("div", { role: "status" }, make("p", {}, "Filling in…"));
  const panel = make("section", { popover: "manual", ariaLabel: "Tooltutor" }, body);
  panel.append(button("Close", close));

  /** @param {string} problem */
  const problemLine = (problem) => make("p", { className: "problem" }, problem);

  /** @param {Grounding} grounding */
  const groundingLines = ({ quotes, unsupported }) =>
    unsupported ? [problemLine(unsupported)] : quotes.map(({ url, parts }) => {
      const sentence = parts.map(({ text, marked }) => marked ? make("mark", {}, text) : text);
      return make("p", { className: "quote" }, make("b", {}, url), "\n", ...sentence);
    });

  /**
   * A button that has the extension's worker do something, and shows why if it can't.
   * @param {string} label
   * @param {object} request
   */
  const offer = (label, request) => {
    const outcome = problemLine("");
    const offered = button(label, async () => {
      offered.inert = true;
      const problem = await chrome.runtime.sendMessage(request).catch(() => STOPPED);
      offered.inert = false;
      if (!problem) return close();
      outcome.textContent = problem;
      body.append(outcome);
      outcome.scrollIntoView({ block: "nearest" });
    });
    panel.append(offered);
  };

  /** @param {Reply} reply */
  const show = (reply) => {
    port.disconnect();
    if ("error" in reply) return body.replaceChildren(problemLine(reply.error));
    const parts = reply.parts.map(({ text, call }) => call ? make("mark", {}, text) : text);
    const grounded = reply.groundings?.flatMap(groundingLines) ?? [];
    body.replaceChildren(make("p", {}, ...parts), ...grounded, ...reply.problems.map(problemLine));
    const additions = reply.parts
      .flatMap(({ text, call }) => call ? { at: call.at, text: ` ${text}` } : []);
    if (!additions.length) body.append(make("p", {}, "Nothing was filled in."));
    else if ("text" in found && found.isEditable) {
      offer("Replace the selection", { documentId: found.documentId, additions });
    }
  };

  /** @param {KeyboardEvent} event */
  const closeOnEscape = (event) => {
    if (event.key !== "Escape") return;
    // Or the page's dialog would close too, with the text in it.
    event.preventDefault();
    event.stopPropagation();
    close();
  };

  // A closed shadow root, so that the page's scripts can't read results from the user's files.
  const root = host.attachShadow({ mode: "closed" });
  root.append(make("style", {}, STYLE), panel);
  const dialog = openDialog();
  (dialog ?? document.documentElement).append(host);
  panel.showPopover();
  const { signal } = listening;
  dialog?.addEventListener("close", close, { signal });
  document.addEventListener(CLOSE, close, { signal });
  addEventListener("keydown", closeOnEscape, { signal, capture: true });
  port.onMessage.addListener(show);
  port.onDisconnect.addListener(() => show({ error: STOPPED }));
  if ("error" in found) show(found);
  else if ("site" in found) {
    show({ error: `The selection is in a frame from ${found.site}, which needs your permission.` });
    offer("Allow this site", found);
  } else if (found.text.trim()) port.postMessage(found.text);
  else show({ error: "Select some text first." });
}
