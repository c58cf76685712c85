/** Written paragraphs with their questions, and the corpus page that they make. */
import type { Tool } from "../../lib/tools/tool.ts";
import { searchOf } from "./turns.ts";

export interface Paragraph {
  title: string;
  text: string;
  /** Each is a question and its answer. */
  questions: string[][];
}

export function paragraphsOf(source: string): Paragraph[] {
  return source.split(/^# /m).slice(1).flatMap((document) => {
    const [title, ...blocks] = document.trim().split(/\n\s*\n/);
    return blocks.map((block) => {
      const [text, ...lines] = block.split("\n");
      return { title, text, questions: lines.map((line) => line.slice(2).split(" | ")) };
    });
  });
}

export function pageOf(
  name: string,
  paragraphs: Paragraph[],
): { url: string; page: string; search: Tool } {
  const sections = [...Map.groupBy(paragraphs, ({ title }) => title)];
  const body = sections.flatMap(([title, own]) => [`## ${title}`, ...own.map(({ text }) => text)]);
  const page = ["# Invented pages: none of this is true", ...body].join("\n\n") + "\n";
  const url = `invented/long/${name}.md`;
  return { url, page, search: searchOf(page, url) };
}
