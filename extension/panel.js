// @ts-check
/// <reference lib="dom" />
/**
 * @typedef {{ text: string, call?: { failed: boolean } }} Part
 * @typedef {{ text: string, parts: Part[], problems: string[] } | { error: string }} Reply
 */

// In a block, since Chrome runs this file again for each selection.
{
  const STYLE = `
    :host { all: initial !important; }
    section { box-sizing: border-box; position: fixed; inset: auto 16px 16px auto; margin: 0;
      width: min(460px, 100vw - 32px); max-height: 60vh; overflow: auto; padding: 14px;
      border: 1px solid #8886; border-radius: 12px; box-shadow: 0 6px 24px #0004;
      color-scheme: light dark; background: Canvas; color: CanvasText;
      font: 14px/1.5 system-ui, sans-serif; }
    p { margin: 0 0 10px; white-space: pre-wrap; overflow-wrap: anywhere; }
    mark { border-radius: 4px; background: rgb(240 160 20 / .28); color: inherit; }
    .problem { background: rgb(220 60 60 / .2); }
    button { float: right; margin-left: 8px; font: inherit; }`;
  const CLOSE = "tooltutor-close";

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

  /**
   * The selected text. Where it can be edited, `reselect` says whether it is still there.
   * @returns {{ text: string, reselect?: () => boolean }}
   */
  const readSelection = () => {
    const field = document.activeElement;
    if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
      const { value, selectionStart: start, selectionEnd: end, type, readOnly } = field;
      const text = type === "password" ? "" : value.slice(start ?? 0, end ?? 0);
      const reselect = () => {
        field.focus();
        field.setSelectionRange(start, end);
        return field.isConnected && field.value === value;
      };
      return readOnly ? { text } : { text, reselect };
    }
    const selection = getSelection();
    const text = selection?.toString() ?? "";
    if (!selection || !text || !(field instanceof HTMLElement && field.isContentEditable)) {
      return { text };
    }
    const range = selection.getRangeAt(0).cloneRange();
    const reselect = () => {
      field.focus();
      selection.removeAllRanges();
      selection.addRange(range);
      return selection.toString() === text;
    };
    return { text, reselect };
  };

  document.dispatchEvent(new Event(CLOSE));
  const { text, reselect } = readSelection();
  const port = chrome.runtime.connect();
  const listening = new AbortController();
  const host = make("div", {});
  const close = () => {
    listening.abort();
    port.disconnect();
    host.remove();
  };
  const body = make("div", { role: "status" }, make("p", {}, "Filling in…"));
  const panel = make("section", { popover: "manual", ariaLabel: "Tooltutor" }, body);
  panel.append(make("button", { onclick: close }, "Close"));

  /** @param {string} problem */
  const problemLine = (problem) => make("p", { className: "problem" }, problem);

  /** @param {string} filled */
  const replace = (filled) => {
    // Unlike setting the value, this can be undone, and fires the page's input event.
    if (reselect?.() && document.execCommand("insertText", false, filled)) close();
    else body.append(problemLine("The text has changed since. Select it again."));
  };

  /** @param {Reply} reply */
  const show = (reply) => {
    port.disconnect();
    if ("error" in reply) return body.replaceChildren(problemLine(reply.error));
    const parts = reply.parts.map(({ text, call }) =>
      call ? make("mark", { className: call.failed ? "problem" : "" }, text) : text
    );
    body.replaceChildren(make("p", {}, ...parts), ...reply.problems.map(problemLine));
    if (reply.text === text) body.append(make("p", {}, "Nothing was filled in."));
    else if (reselect) {
      panel.append(make("button", { onclick: () => replace(reply.text) }, "Replace the selection"));
    }
  };

  // A closed shadow root, so that the page's scripts can't read results from the user's files.
  const root = host.attachShadow({ mode: "closed" });
  root.append(make("style", {}, STYLE), panel);
  document.documentElement.append(host);
  panel.showPopover();
  const { signal } = listening;
  document.addEventListener(CLOSE, close, { signal });
  document.addEventListener("keydown", ({ key }) => key === "Escape" && close(), { signal });
  port.onMessage.addListener(show);
  port.onDisconnect.addListener(() => show({ error: "The extension was stopped. Try again." }));
  if (text.trim()) port.postMessage(text);
  else show({ error: "Select some text first." });
}
