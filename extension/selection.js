// @ts-check
/// <reference lib="dom" />
/**
 * @typedef {{ at: number, text: string }} Addition `at` is an offset in the selected text.
 * @typedef {{ text: string, add?: (additions: Addition[]) => string | Promise<string> }} Held
 *   `add` gives the reason if it fails, and is absent where the text can't be edited.
 * @typedef {{ text: string, node?: Node, end?: number }} Letter A line break has no node.
 */

/**
 * Reads a frame's selection, and leaves `addToSelection` in the frame. Chrome runs this function's
 * source there, so it can use nothing else in this file.
 */
export function holdSelection() {
  const CHANGED = "The text has changed since. Select it again.";
  const REFUSED = "This editor did not take the result. Copy it from here.";

  /** @returns {Element | null} */
  const focused = (element = document.activeElement) => {
    const root = element instanceof HTMLElement && chrome.dom.openOrClosedShadowRoot(element);
    return root && root.activeElement ? focused(root.activeElement) : element;
  };

  /**
   * Unlike setting a value, this can be undone, and fires the page's input event.
   * @param {string} text
   */
  const type = (text) => document.execCommand("insertText", false, text);

  /** @returns {Held} */
  const holdText = () => ({ text: String(getSelection() ?? "") });

  /**
   * @param {HTMLInputElement | HTMLTextAreaElement} field
   * @returns {Held}
   */
  const holdField = (field) => {
    const { value, selectionStart: start, selectionEnd: end } = field;
    if (field.type === "password") return { text: "" };
    if (start === null || end === null || start === end) return holdText();
    const text = value.slice(start, end);
    // A code editor's hidden field has only a part of what is selected.
    if (field.readOnly || !field.checkVisibility({ checkOpacity: true })) return { text };
    /** @param {Addition[]} additions */
    const add = (additions) => {
      const filled = additions.reduceRight(
        (filled, { at, text }) => filled.slice(0, at) + text + filled.slice(at),
        text,
      );
      const whole = value.slice(0, start) + filled + value.slice(end);
      /** @param {number} limit */
      const tooLong = (limit) =>
        `This field takes ${limit} characters, and would need ${whole.length}. Nothing was added.`;
      field.focus();
      if (focused() !== field || field.value !== value) return CHANGED;
      if (field.maxLength >= 0 && whole.length > field.maxLength) return tooLong(field.maxLength);
      field.setSelectionRange(start, end);
      if (!type(filled)) return REFUSED;
      // A page may keep a limit with its own script, which cuts the end off the user's text.
      const kept = field.value;
      if (kept === whole || kept.length < value.length || !whole.startsWith(kept)) return "";
      field.select();
      type(value);
      return tooLong(kept.length);
    };
    return { text, add };
  };

  /**
   * The characters that a node shows, each with the place just after it.
   * @param {Node} node
   * @returns {Letter[]}
   */
  const lettersOf = (node) => {
    if (node instanceof Text && node.parentElement) {
      const collapses = /^(normal|nowrap)$/.test(getComputedStyle(node.parentElement).whiteSpace);
      return [...node.data.matchAll(collapses ? /[ \t\n]+|./gs : /./gs)].map((
        { 0: text, index },
      ) => ({ text: collapses && !text.trim() ? " " : text, node, end: index + text.length }));
    }
    const display = node instanceof Element ? getComputedStyle(node).display : "none";
    if (display === "none") return [];
    const letters = [...node.childNodes].flatMap(lettersOf);
    const isInline = /^(inline|contents)/.test(display) && node.nodeName !== "BR";
    return isInline ? letters : [{ text: "\n" }, ...letters, { text: "\n" }];
  };
  /** @param {Letter[]} letters */
  const textOf = (letters) => letters.map(({ text }) => text).join("");

  /**
   * Types at one place, in the way that editors with their own model of the text expect.
   * @param {HTMLElement} editor
   * @param {Letter} after
   * @param {string} data
   */
  const typeAfter = async (editor, { node = editor, end = 0 }, data) => {
    const settle = () => new Promise((resolve) => setTimeout(resolve, 50));
    const caret = new Range();
    caret.setStart(node, end);
    let parent = node.parentElement ?? editor;
    // Nothing can be typed inside a mention or the like, so the caret moves past it.
    while (!parent.isContentEditable && parent.parentElement) {
      caret.setStartAfter(parent);
      parent = parent.parentElement;
    }
    const placeCaret = () => getSelection()?.collapse(caret.startContainer, caret.startOffset);
    placeCaret();
    await settle(); // an editor learns of the caret from an event
    placeCaret(); // it may have put the selection back, which typing would erase
    const targetRanges = [new StaticRange(caret)];
    const init = { inputType: "insertText", data, targetRanges, bubbles: true, cancelable: true };
    if (focused() !== editor) return;
    // TinyMCE begins a step of its undo history at a key press.
    editor.dispatchEvent(new KeyboardEvent("keydown", { key: "Unidentified", bubbles: true }));
    if (editor.dispatchEvent(new InputEvent("beforeinput", init))) {
      // Chrome makes the space beside typed text a no-break one, unless spaces are preserved. An
      // animation sets that style without a change to the markup.
      const preserving = parent.animate({ whiteSpace: "pre-wrap" }, { fill: "forwards" });
      type(data);
      preserving.cancel();
    }
    await settle();
  };

  /**
   * Nothing is typed over, so links, styles and images stay as they are.
   * @param {HTMLElement} editor
   * @returns {Held}
   */
  const holdEditor = (editor) => {
    // Only a shadow root's own getSelection, which is Chrome's, sees into it.
    const selection = /** @type {Document} */ (editor.getRootNode()).getSelection();
    if (!selection?.rangeCount || !editor.contains(selection.anchorNode)) return holdText();
    const range = selection.getRangeAt(0);
    const letters = lettersOf(editor);
    /** @param {Letter} letter */
    const isSelected = ({ node, end = 0 }) =>
      node && range.isPointInRange(node, end - 1) && range.isPointInRange(node, end);
    const [start, last] = [letters.findIndex(isSelected), letters.findLastIndex(isSelected)];
    const length = () => textOf(lettersOf(editor)).replace(/\s/g, "").length;
    /** @param {Addition[]} additions */
    const add = async (additions) => {
      editor.focus();
      if (focused() !== editor || textOf(lettersOf(editor)) !== textOf(letters)) return CHANGED;
      // Last first, so that earlier offsets hold. An editor may make new nodes at each change.
      for (const { at, text } of additions.toReversed()) {
        const before = length();
        await typeAfter(editor, lettersOf(editor)[start + at - 1], text);
        if (length() <= before) return REFUSED;
      }
      return "";
    };
    return { text: textOf(letters.slice(start, last + 1)), add };
  };

  /**
   * A frame's index in each window above it, which frames of any site can work out alike.
   * @param {Window} frame
   * @returns {string}
   */
  const pathOf = (frame) =>
    frame === top
      ? ""
      : `${pathOf(frame.parent)}/${Array.prototype.indexOf.call(frame.parent, frame)}`;

  const element = focused();
  const { text, add } =
    element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement
      ? holdField(element)
      : element instanceof HTMLElement && element.isContentEditable
      ? holdEditor(element)
      : holdText();
  Reflect.set(globalThis, "addToSelection", add);
  const inner = element instanceof HTMLIFrameElement && element.contentWindow
    ? { path: pathOf(element.contentWindow), url: element.src || location.href }
    : undefined;
  return {
    text,
    isEditable: Boolean(add),
    path: pathOf(self),
    inner,
    hasFocus: document.hasFocus(),
  };
}
