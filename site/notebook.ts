/** A lesson's cells, with their saved outputs. */
import { stripVTControlCharacters } from "node:util";
import xss from "xss";
import { Html, html } from "../lib/display/html.ts";
import { highlighted, type Markdown } from "./markdown.ts";

/** A notebook keeps a text whole, or as its lines. */
type Text = string | string[];

interface Output {
  text?: Text;
  traceback?: string[];
  data?: Record<string, Text>;
}

interface Cell {
  cell_type: string;
  source: Text;
  metadata: { tags?: string[] };
  outputs?: Output[];
}

const joined = (text: Text) => [text].flat().join("");

const TAGS = "div span p pre code b i em strong mark br ul ol li table thead tbody tr th td".split(
  " ",
);
/** Tooltutor escapes a model's text, but a teacher's cell may not. Other tags are shown as text. */
const SAFE = {
  whiteList: {
    ...Object.fromEntries(TAGS.map((tag) => [tag, ["style"]])),
    progress: ["value", "max"],
  },
  css: false,
};

function outputOf(source: string, { text, traceback, data = {} }: Output): Html {
  const plain = joined(text ?? traceback?.join("\n") ?? data["text/plain"] ?? "");
  if (data["image/svg+xml"]) {
    // As an image, an SVG can't run a script.
    const svg = new TextEncoder().encode(joined(data["image/svg+xml"])).toBase64();
    return html`<img src="data:image/svg+xml;base64,${svg}" alt="${plain}">`;
  }
  if (data["text/html"]) return new Html(xss(joined(data["text/html"]), SAFE));
  const [other] = Object.keys(data).filter((type) => type !== "text/plain");
  if (other) console.error(`${source} has an output of type ${other}. Only its text is shown.`);
  return html`${plain && html`<pre>${stripVTControlCharacters(plain).trimEnd()}</pre>`}`;
}

function codeCell(source: string, cell: Cell): Html {
  const outputs = (cell.outputs ?? []).map((output) => outputOf(source, output))
    .filter(({ markup }) => markup)
    .map((output) => html`<div class="output scrolls" data-pagefind-ignore>${output}</div>`);
  const code = html`<pre><code>${highlighted(joined(cell.source), "ts")}</code></pre>`;
  const kind = cell.metadata.tags?.includes("exercise") ? "cell exercise" : "cell";
  return html`<div class="${kind}">${code}${outputs}</div>`;
}

export function renderNotebook(source: string, json: string, markdown: Markdown): Html {
  const cells: Cell[] = JSON.parse(json).cells;
  const parts = cells.map((cell) =>
    cell.cell_type === "code"
      ? codeCell(source, cell)
      : markdown.render(source, joined(cell.source))
  );
  return html`${parts}`;
}
