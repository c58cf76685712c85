import { escape } from "html-escaper";

/** Markup that is safe to show. Only the `html` tag makes it. */
export class Html {
  constructor(readonly markup: string) {}
}

type Part = Html | string | number | false | null | undefined | Part[];

function markupOf(part: Part): string {
  if (part instanceof Html) return part.markup;
  if (Array.isArray(part)) return part.map(markupOf).join("");
  return part === false ? "" : escape(String(part ?? ""));
}

/** Escapes what it interpolates, which `Deno.jupyter.html` does not. */
export function html(strings: TemplateStringsArray, ...parts: Part[]): Html {
  return new Html(String.raw({ raw: strings }, ...parts.map(markupOf)));
}

/** Translucent, so that text stays readable in light and dark themes. */
export const TINT = {
  grey: "rgba(128,128,128,.13)",
  blue: "rgba(50,120,220,.16)",
  green: "rgba(40,170,90,.22)",
  amber: "rgba(240,160,20,.22)",
  red: "rgba(220,60,60,.18)",
};

export function tag(name: string, style: string, content: Part): Html {
  return new Html(`<${name} style="${escape(style)}">${markupOf(content)}</${name}>`);
}

/** Monospaced text with its line breaks kept. */
export function preformatted(content: Part): Html {
  return tag("pre", "white-space:pre-wrap;overflow-wrap:anywhere;margin:4px 0", content);
}
