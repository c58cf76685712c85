/** What surrounds every page: search, the menu, a lesson's buttons, and previous and next. */
import { basename } from "node:path";
import { Html, html } from "../lib/display/html.ts";
import { editionName, FLOW, openLinks } from "../scripts/colab/links.ts";
import {
  addressOf,
  isLesson,
  linkFrom,
  MODEL_PAGE,
  type Page,
  README,
  solutionOf,
} from "./pages.ts";

/** The folder of the site that holds the Colab and Kaggle edition. */
export const EDITION = "colab";

const hrefOf = (from: Page, to: string) => linkFrom(from.source, addressOf(to));

function menu(page: Page, pages: Page[]): Html[] {
  const item = ({ source, title }: Page) => {
    const current = source === page.source ? "page" : "false";
    return html`<a href="${hrefOf(page, source)}" aria-current="${current}">${title}</a>`;
  };
  return ["Course", "Manual"].map((name) =>
    html`<h2>${name}</h2>${pages.filter(({ section }) => section === name).map(item)}`
  );
}

function lessonButtons(page: Page, pages: Page[]): Html {
  const lesson = basename(page.source);
  const [open, notebook] = [openLinks(lesson), editionName(lesson)];
  const download = linkFrom(page.source, `${EDITION}/${notebook}`);
  const solution = pages.find(({ source }) => source === solutionOf(lesson));
  return html`
    <div class="buttons" data-pagefind-ignore>
      ${open && html`<a class="button first" href="${open.colab}">Open in Colab</a>`}
      ${open && html`<a class="button" href="${open.kaggle}">Open in Kaggle</a>`}
      <a class="button" download href="${download}">Download for Colab</a>
      ${solution && html`<a class="button" href="${hrefOf(page, solution.source)}">Solutions</a>`}
      <small>
        This page shows the outputs of a saved run.
        ${notebook === FLOW && "On Colab and Kaggle, lessons 10 to 16 are one notebook."}
      </small>
    </div>
  `;
}

function homeButtons(pages: Page[]): Html {
  const first = pages.find(({ source }) => isLesson(source))!;
  return html`
    <div class="buttons">
      <a class="button first" href="${addressOf(first.source)}">Start the course</a>
      <a class="button" href="${MODEL_PAGE.source}">${MODEL_PAGE.title}</a>
    </div>
  `;
}

/** A solution leads back to its lesson. */
function neighbours(page: Page, pages: Page[]): (Page | undefined)[] {
  if (!page.section) return [pages.find(({ source }) => solutionOf(source) === page.source)];
  const inMenu = pages.filter(({ section }) => section);
  return [-1, 1].map((step) => inMenu[inMenu.indexOf(page) + step]);
}

function turns(page: Page, pages: Page[]): Html {
  const [previous, next] = neighbours(page, pages);
  const turn = (to: Page | undefined, rel: string, label: string) =>
    to &&
    html`<a rel="${rel}" href="${hrefOf(page, to.source)}"><small>${label}</small>${to.title}</a>`;
  return html`${turn(previous, "prev", "Previous")}${turn(next, "next", "Next")}`;
}

function contents(content: Html): Html | false {
  const links = [...content.markup.matchAll(/<h2 id="(.+?)".*?>(.+?)<\/h2>/g)]
    .map(([, id, heading]) =>
      html`<a href="#${id}">${new Html(heading.replace(/<.*?>/g, ""))}</a>`
    );
  return links.length > 1 && html`<h2>On this page</h2>${links}`;
}

export function layout(page: Page, pages: Page[], content: Html): Html {
  const file = (address: string) => linkFrom(page.source, address);
  const icon = file("assets/icon.svg");
  return html`
    <!DOCTYPE html>
    <html lang="en">
      <head>
        <meta charset="utf-8">
        <meta name="viewport" content="width=device-width, initial-scale=1">
        <title>${page.title} · Tooltutor</title>
        <link rel="icon" href="${icon}">
        <link rel="stylesheet" href="${file("pagefind/pagefind-component-ui.css")}">
        <link rel="stylesheet" href="${file("assets/style.css")}">
        <script defer src="${file("pagefind/pagefind-component-ui.js")}"></script>
        <script type="module" src="${file("assets/menu.js")}"></script>
      </head>
      <body>
        <header>
          <button class="button" popovertarget="menu">Menu</button>
          <a href="${hrefOf(page, README)}"><img src="${icon}" alt="">Tooltutor</a>
          <pagefind-modal-trigger placeholder="Search" hide-shortcut></pagefind-modal-trigger>
          <pagefind-modal></pagefind-modal>
        </header>
        <nav id="menu" popover aria-label="Pages">${menu(page, pages)}</nav>
        <main>
          ${isLesson(page.source) && lessonButtons(page, pages)}
          ${page.source === README && homeButtons(pages)}
          <article ${page.section && "data-pagefind-body"}>${content}</article>
          <nav class="turns" aria-label="Previous and next">${turns(page, pages)}</nav>
        </main>
        <aside>${contents(content)}</aside>
      </body>
    </html>
  `;
}
