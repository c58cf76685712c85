import { type Html, tag } from "./html.ts";

export const DISPLAY: unique symbol = Symbol.for("Jupyter.display");
const INSPECT: unique symbol = Symbol.for("Deno.customInspect");

export type MimeBundle = Record<string, unknown>;

/** Replaces control characters, with which a model or a file could take over the terminal. */
export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}

/** One result in two forms: rich in a notebook, text in a terminal. */
export class View {
  constructor(readonly text: string, readonly html?: Html) {}

  bundle(): MimeBundle | Promise<MimeBundle> {
    if (!this.html) return { "text/plain": this.toString() };
    // The class stops "$5 and $6" from being typeset as maths.
    const markup = `<div class="mathjax_ignore">${this.html.markup}</div>`;
    return { "text/plain": this.toString(), "text/html": markup };
  }

  toString(): string {
    return printable(this.text);
  }

  [DISPLAY](): MimeBundle | Promise<MimeBundle> {
    return this.bundle();
  }

  [INSPECT](): string {
    return this.toString();
  }
}

/** A value that shows its `view()` when it ends a cell or is logged. */
export abstract class Viewable {
  abstract view(): View;

  [DISPLAY](): MimeBundle | Promise<MimeBundle> {
    return this.view().bundle();
  }

  [INSPECT](): string {
    return this.view().toString();
  }
}

/** Lines of text, which a notebook wraps. */
export function prose(lines: string[]): View {
  const text = lines.join("\n");
  return new View(text, tag("div", "white-space:pre-wrap;overflow-wrap:anywhere", text));
}

function arrange(views: View[], style: string, partStyle: string): View {
  const parts = views.map((view) => tag("div", partStyle, view.html ?? view.text));
  return new View(views.map((view) => view.text).join("\n\n"), tag("div", style, parts));
}

export function stack(views: View[]): View {
  return arrange(views, "", "margin-bottom:6px");
}

/** JupyterLab strips `flex` and `gap` from saved outputs, so the parts have widths and margins. */
export function sideBySide(views: View[]): View {
  return arrange(
    views,
    "display:flex;flex-wrap:wrap",
    "width:47%;min-width:380px;margin-right:24px",
  );
}
