/** Reads a PDF as text. A PDF knows only where its letters stand, so paragraphs are inferred. */
import { greatest, mode, rollup, sum } from "d3-array";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { splitWords } from "./words.ts";

interface Line {
  text: string;
  /** The height of its baseline on the page, and of its letters. */
  y: number;
  size: number;
  /** Those of its first and its last letters. */
  fonts: [string, string];
}

async function linesOfPages(bytes: Uint8Array): Promise<Line[][]> {
  const { getDocumentProxy } = await import("unpdf");
  const pdf = await getDocumentProxy(bytes, { verbosity: 0 });
  const pages: Line[][] = [];
  try {
    for (let number = 1; number <= pdf.numPages; number++) {
      const lines: Line[] = [];
      for (const item of (await (await pdf.getPage(number)).getTextContent()).items) {
        if (!("str" in item) || !item.str) continue;
        const [last, y, size] = [lines.at(-1), item.transform[5], Math.round(item.height)];
        if (last && Math.abs(last.y - y) <= last.size / 2) {
          last.text += item.str;
          last.fonts[1] = item.fontName;
        } else if (item.str.trim()) {
          lines.push({ text: item.str, y, size, fonts: [item.fontName, item.fontName] });
        }
      }
      pages.push(lines);
    }
  } finally {
    await pdf.loadingTask.destroy();
  }
  return pages;
}

/** Lines of one size that follow each other at the document's usual spacing. */
function blocksOf(lines: Line[], spacing: number): Line[][] {
  const blocks: Line[][] = [];
  for (const [at, line] of lines.entries()) {
    const above = lines[at - 1];
    const drop = above?.size === line.size ? (above.y - line.y) / line.size : 0;
    if (drop > 0 && drop < 1.2 * spacing) blocks.at(-1)!.push(line);
    else blocks.push([line]);
  }
  return blocks;
}

/** The commonest drop from a line to the next, in letter heights. Double spacing is about 2.3. */
function usualSpacing(pages: Line[][]): number {
  const drops = pages.flatMap((lines) =>
    lines.slice(1).map(({ y, size }, at) => Math.round(10 * (lines[at].y - y) / size) / 10)
  );
  return mode(drops.filter((drop) => drop > 0.9 && drop < 2.5)) ?? 1.2;
}

/** The value that the most letters have. */
function commonest<T>(lines: Line[], valueOf: (line: Line) => T): T | undefined {
  const letters = rollup(lines, (same) => sum(same, ({ text }) => text.length), valueOf);
  return greatest(letters, ([, count]) => count)?.[0];
}

function markdownOf(pages: Line[][]): string[] {
  const lines = pages.flat();
  const bodySize = commonest(lines, ({ size }) => size) ?? 0;
  const bodyFont = commonest(lines, ({ fonts }) => fonts[0]);
  const words = new Set(lines.flatMap(({ text }) => splitWords(text.toLowerCase())));
  const spacing = usualSpacing(pages);

  const render = (block: Line[], at: number, blocks: Line[][]) => {
    // A hyphen at a line's end stays, unless the word stands elsewhere without one.
    const text = block.map(({ text }) => text.trim()).join("\n")
      .replace(
        /(?<!\p{L})(\p{L}+)-\n(\p{L}+)/gu,
        (_, start, end) => start + (words.has((start + end).toLowerCase()) ? "" : "-") + end,
      )
      .replaceAll("\n", " ");
    const isFragment = text.length < 60 && !/[.!?。]$/.test(text);
    const isLarge = block[0].size > 1.1 * bodySize && text.length < 120;
    const isBold = !block[0].fonts.includes(bodyFont!) && blocks[at + 1]?.[0].fonts[0] === bodyFont;
    if (isLarge || isFragment && isBold) return `\n\n# ${text}\n\n`;
    // A few words alone, such as a list's item, say too little to be a passage.
    return isFragment ? `${text} ` : `${text}\n\n`;
  };
  const isPageNumber = (block: Line[], at: number, all: Line[][]) =>
    at === all.length - 1 && block.length === 1 && /^\d{1,4}$/.test(block[0].text.trim());
  return pages.map((lines) =>
    blocksOf(lines, spacing).filter((...place) => !isPageNumber(...place)).map(render).join("")
  );
}

/** Each page's text, with Markdown's headings. A scanned page has none. */
export async function pagesOfPdf(bytes: Uint8Array, path: string): Promise<string[]> {
  const pages = await linesOfPages(bytes).catch((error) => {
    throw new TooltutorError(
      error.name === "PasswordException"
        ? `${path} is locked with a password. Save a copy without one, as with qpdf --decrypt.`
        : `${path} is damaged or is not a PDF (${messageOf(error)}). Export it again.`,
    );
  });
  return markdownOf(pages);
}
