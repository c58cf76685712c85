/** Cuts text with Markdown's headings into the passages that search ranks. */
import { parse } from "node:path";
import type { Source } from "../traces/view.ts";
import { sentencesOf } from "./words.ts";

/** About as much as the embedding model was trained to read. */
const PASSAGE_LENGTH = 1000;
/** Text of at most that length, which ends at a space if it can. */
const PIECE = /.{1,999}(?: |$)|.{1000}/gsu;
/** Fenced code is matched too, so that its comments are not taken for headings. */
const HEADING = /^ *(```(?=[^`\n]*$)|~~~)[^]*?^ *\1|^(?<marks>#{1,6}) (?<heading>.*)$/gm;

export interface Passage extends Source {
  /** The heading over its whole document. Search reads it, and results leave it out to be short. */
  subject?: string;
}

/** All the headings above a passage. */
export const headingsOf = ({ subject, title }: Passage): string =>
  subject ? `${subject} › ${title}` : title;

interface Section {
  /** 0 for the text above the first heading. */
  level: number;
  heading: string;
  body: string;
}

const oneLine = (text: string) => text.trim().replace(/\s+/g, " ");

/** Joins pieces into as few parts as fit, each of which opens with `header`. */
function packed(pieces: string[], header = ""): string[] {
  const parts = [""];
  for (const piece of pieces.flatMap((long) => long.match(PIECE)!)) {
    const fits = header.length + parts.at(-1)!.length + piece.length <= PASSAGE_LENGTH;
    parts.push(fits ? parts.pop() + piece : piece);
  }
  return parts.filter((part) => part.trim()).map((part) => (header + part).trim());
}

/** A long paragraph is cut between sentences, and a long table between rows. */
function partsOf(block: string): string[] {
  const paragraph = oneLine(block);
  if (paragraph.length <= PASSAGE_LENGTH) return paragraph ? [paragraph] : [];
  const [header, ...rows] = block.trim().split("\n").map((line) => `${oneLine(line)} `);
  const isTable = header.length < PASSAGE_LENGTH / 2 &&
    [header, ...rows].every((line) => line.includes("|"));
  return isTable ? packed(rows, header) : packed(sentencesOf(paragraph));
}

function sectionsOf(text: string): Section[] {
  const headings = [...text.matchAll(HEADING)].filter(({ groups }) => groups!.marks);
  return [
    { level: 0, heading: "", body: text.slice(0, headings[0]?.index) },
    ...headings.map(({ 0: line, index, groups }, at) => ({
      level: groups!.marks.length,
      heading: oneLine(groups!.heading),
      body: text.slice(index + line.length, headings[at + 1]?.index),
    })),
  ];
}

/** Each paragraph is a passage, titled by the headings above it or else by its file. */
export function passagesOf(text: string, url: string, untitled = parse(url).name): Passage[] {
  const sections = sectionsOf(text.replace(/\r\n?/g, "\n"));
  const isOverAll = sections.slice(2).every(({ level }) => level > sections[1].level);
  let above: Section[] = [];
  return sections.flatMap((section, at) => {
    const { level, heading, body } = section;
    const path = [...above.filter((outer) => outer.level < level), section];
    above = at > (isOverAll ? 1 : 0) ? path : [];
    const title = path.map((part) => part.heading).join(" › ") || untitled;
    const snippets = body.split(/\n\s*\n/).flatMap(partsOf);
    const subject = isOverAll && at > 1 && { subject: sections[1].heading };
    // A heading with nothing under it may be the fact itself, such as a phone number.
    const isLeaf = heading && sections.length > 2 && (sections[at + 1]?.level ?? 0) <= level;
    return (isLeaf && !snippets.length ? [heading] : snippets).map((snippet) => ({
      title,
      url,
      snippet,
      ...subject,
    }));
  });
}
