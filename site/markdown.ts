/** Markdown as GitHub shows it, with its links turned to the site's pages and files. */
import { statSync } from "node:fs";
import { posix } from "node:path";
import { slug } from "github-slugger";
import hljs from "highlight.js/lib/common";
import MarkdownIt from "markdown-it";
import anchor from "markdown-it-anchor";
import { Html, html } from "../lib/display/html.ts";
import { addressOf, linkFrom, type Page } from "./pages.ts";

const PICTURE = /\.(svg|png|jpe?g|gif|webp)$/i;
/** Has a scheme, or stays on the page. */
const NOT_A_FILE = /^([a-z][a-z+.-]*:|\/\/|#)/i;

export function highlighted(code: string, language: string): Html {
  return hljs.getLanguage(language)
    ? new Html(hljs.highlight(code, { language }).value)
    : html`${code}`;
}

export class Markdown {
  /** The files that pages link to, each with its address on the site. */
  readonly linkedFiles = new Map<string, string>();

  readonly #parser = new MarkdownIt({
    highlight: (code, language) => highlighted(code, language).markup,
  }).use(anchor, { slugify: (heading: string) => slug(heading), level: 2 });

  constructor(readonly pages: Page[]) {
    // A wide table scrolls by itself, so that the page fits a phone.
    this.#parser.renderer.rules.table_open = () => '<div class="scrolls"><table>';
    this.#parser.renderer.rules.table_close = () => "</table></div>";
  }

  /** `source` is the file that holds the text, which its links start from. */
  render(source: string, text: string): Html {
    const tokens = this.#parser.parse(text, {});
    for (const token of tokens.flatMap(({ children }) => children ?? [])) {
      const name = token.type === "image" ? "src" : "href";
      const link = token.attrGet(name);
      if (link) token.attrSet(name, this.#onSite(source, String(link)));
    }
    return new Html(this.#parser.renderer.render(tokens, this.#parser.options, {}));
  }

  #onSite(source: string, link: string): string {
    if (NOT_A_FILE.test(link)) return link;
    const [path, fragment = ""] = link.split(/(?=#)/);
    const file = posix.join(posix.dirname(source), decodeURI(path));
    if (this.pages.some((page) => page.source === file)) {
      return linkFrom(source, addressOf(file)) + fragment;
    }
    if (file.startsWith("../") || !statSync(file, { throwIfNoEntry: false })?.isFile()) {
      throw new Error(
        `${source} links to ${link}, which is no file of the repository. Link to one.`,
      );
    }
    // Under its own name, a server would send a .ts file as a video.
    const address = PICTURE.test(file) ? file : `source/${file}.txt`;
    this.linkedFiles.set(file, address);
    return encodeURI(linkFrom(source, address));
  }
}
