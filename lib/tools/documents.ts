/** Reads HTML and Word files as text, with Markdown's headings. Each library loads at first use. */
import { Buffer } from "node:buffer";
import type { FormatCallback } from "html-to-text";
import { decodeText } from "../base/files.ts";
import { TooltutorError } from "../base/errors.ts";

/** What a page shows around its text. */
const SKIPPED = [
  "head",
  "title",
  "nav",
  "script",
  "style",
  "noscript",
  "template",
  "svg",
  "img",
  "hr",
];
const PARAGRAPHS = "table section article header footer blockquote details figure".split(" ");
/** Marks a superscript. Unicode keeps this code out of all text. */
const RAISED = "\uffff";

const heading: FormatCallback = (element, walk, builder) => {
  builder.openBlock({ leadingLineBreaks: 2 });
  walk(element.children, builder);
  const marks = "#".repeat(Number(element.name!.at(-1)));
  const blockTransform = (text: string) =>
    text.trim() && `${marks} ${text.replace(/\s+/g, " ").trim()}`;
  builder.closeBlock({ trailingLineBreaks: 2, blockTransform });
};

const cell: FormatCallback = (element, walk, builder) => {
  walk(element.children, builder);
  builder.addInline(" | ");
};

/** A row is a line, even where its cells hold paragraphs, as Word's do. */
const row: FormatCallback = (element, walk, builder) => {
  builder.openBlock({ leadingLineBreaks: 1 });
  walk(element.children, builder);
  const blockTransform = (text: string) =>
    // A first cell such as "# of seats" must not pass for a heading.
    text.replace(/\s+/g, " ").replace(/ ?\| ?$/, ";").replace(/^#/, "| #");
  builder.closeBlock({ trailingLineBreaks: 1, blockTransform });
};

async function textOfMarkup(html: string): Promise<string> {
  const { convert } = await import("html-to-text");
  const as = (format: string, selectors: string[], options = {}) =>
    selectors.map((selector) => ({ selector, format, options }));
  const text = convert(html, {
    wordwrap: false,
    formatters: { titled: heading, cell, row },
    selectors: [
      ...as("skip", SKIPPED),
      ...as("titled", ["h1", "h2", "h3", "h4", "h5", "h6"]),
      ...as("inline", ["a"]),
      ...as("inlineSurround", ["sup"], { prefix: RAISED }),
      ...as("paragraph", PARAGRAPHS),
      ...as("block", ["dt", "dd", "summary", "figcaption", "td > p", "th > p"], {
        leadingLineBreaks: 1,
        trailingLineBreaks: 1,
      }),
      ...as("row", ["tr"]),
      ...as("cell", ["td", "th"]),
    ],
  });
  // Else $25 with a footnote 1 would read $251.
  return text.replace(new RegExp(`${RAISED}(?=[\\d−-])`, "g"), "^").replaceAll(RAISED, "");
}

export function textOfHtml(bytes: Uint8Array, path: string): Promise<string> {
  return textOfMarkup(decodeText(bytes, path));
}

export async function textOfDocx(bytes: Uint8Array, path: string): Promise<string> {
  // Pinned below 1.13, which sets __proto__, as Deno forbids, and then crashes on a damaged file.
  const { default: mammoth } = await import("mammoth");
  const convertImage = mammoth.images.imgElement(() => Promise.resolve({ src: "" }));
  const { value } = await mammoth.convertToHtml({ buffer: Buffer.from(bytes) }, { convertImage })
    .catch(() => {
      throw new TooltutorError(
        `${path} is damaged, has a password or is not a Word file. Open it in Word, and save it ` +
          "again as .docx with no password.",
      );
    });
  return await textOfMarkup(value);
}
