/** Which files of the repository are pages, in the order of reading. */
import { globSync, readFileSync } from "node:fs";
import { posix } from "node:path";

export interface Page {
  /** Its file, from the repository's root. */
  source: string;
  title: string;
  /** Its list in the menu. A solution is in none. */
  section?: "Course" | "Manual";
}

export const README = "README.md";
export const MODEL_PAGE: Page = { source: "try.html", title: "Try a model", section: "Course" };

export const isLesson = (source: string): boolean => source.endsWith(".ipynb");

export const solutionOf = (lesson: string): string =>
  `notebooks/solutions/${posix.basename(lesson, ".ipynb")}.md`;

/** The site has the repository's folders, so an address is easy to guess. */
export function addressOf(source: string): string {
  return source === README ? "index.html" : source.replace(/\.(md|ipynb)$/, ".html");
}

/** Every link is relative, so that the site works under any path. */
export function linkFrom(source: string, address: string): string {
  return posix.relative(posix.dirname(source), address);
}

function pageOf(source: string, section?: Page["section"]): Page {
  const text = readFileSync(source, "utf8");
  const opening = isLesson(source) ? [JSON.parse(text).cells[0].source].flat().join("") : text;
  const title = opening.match(/^# (.+)/m)?.[1];
  if (!title) throw new Error(`${source} has no title. Begin it with a line such as "# Title".`);
  return { source, title, section };
}

export function findPages(): Page[] {
  const find = (...patterns: string[]) => patterns.flatMap((pattern) => globSync(pattern).sort());
  const [introduction, ...course] = find("notebooks/*.ipynb", "notebooks/*.md");
  const manual = find("docs/*.md", "CHANGELOG.md", "data/README.md");
  // The README's table gives the manual its order.
  const rows = readFileSync(README, "utf8").match(/^\|.*/gm)?.join("") ?? "";
  const listed = [...rows.matchAll(/\]\((.+?)\)/g)].map(([, link]) => link);
  const ordered = new Set([...listed.filter((link) => manual.includes(link)), ...manual]);
  return [
    { source: README, title: "Overview", section: "Course" },
    { source: introduction, title: "Start here", section: "Course" },
    ...course.map((source) => pageOf(source, "Course")),
    MODEL_PAGE,
    ...[...ordered].map((source) => pageOf(source, "Manual")),
    ...find(solutionOf("*")).map((source) => pageOf(source)),
  ];
}
