/** The README's loss curve and matrices. They are the lessons' saved outputs, as SVG files. */
import { packagePath } from "../lib/base/files.ts";

interface Cell {
  source: string[];
  outputs?: { data?: Record<string, string[]> }[];
}

const MATRIX = { width: 860, row: 30, headings: 84 };

function savedOutput(lesson: string, code: string, type: string): string {
  const { cells }: { cells: Cell[] } = JSON.parse(
    Deno.readTextFileSync(packagePath(`notebooks/${lesson}`)),
  );
  const cell = cells.find((cell) => cell.outputs && cell.source.join("").includes(code));
  const lines = cell?.outputs?.findLast(({ data }) => data?.[type])?.data?.[type];
  if (!lines) throw new Error(`${lesson} has no cell with ${code} whose output is ${type}.`);
  return lines.join("");
}

/** GitHub strips the colours from HTML in a README, but not from HTML inside a picture. */
function asPicture(html: string): string {
  const count = (text: string) => html.split(text).length - 1;
  const height = count("<table") * (MATRIX.headings - MATRIX.row) + count("<tr") * MATRIX.row;
  const size = `width="${MATRIX.width}" height="${height}"`;
  const style = "svg{background:white;font:13px sans-serif}div{width:auto!important;flex:100%}" +
    `table{width:100%;border-collapse:collapse}tr{height:${MATRIX.row}px}b{line-height:2.4}` +
    "td{white-space:nowrap}";
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size}><style>${style}</style>` +
    `<foreignObject ${size}><body xmlns="http://www.w3.org/1999/xhtml" style="margin:0 12px">` +
    `${html}</body></foreignObject></svg>`;
}

/** Each picture's text, by its path in the repository. */
export function readmePictures(): Record<string, string> {
  return {
    "docs/pictures/loss.svg": savedOutput("13_train.ipynb", "resumed.watch()", "image/svg+xml"),
    "docs/pictures/matrix.svg": asPicture(savedOutput("15_eval.ipynb", "confusion()", "text/html")),
  };
}
