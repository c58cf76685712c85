import { prose, type View } from "../display/view.ts";
import type { RowLog } from "./formats/log.ts";
import { someOf } from "./row.ts";

const MAX_SHOWN = 50;

export interface Rejected {
  /** "line 7", "item 2" or "row 3". */
  place: string;
  /** Each names the cause and the cure. */
  reasons: string[];
}

/** Something that was changed or dropped in rows that were kept. */
export interface Note {
  text: string;
  /** Each row's place, with any details in brackets. */
  places: string[];
}

/** What became of each row of a file. */
export class RowReport<Item> {
  readonly items: Item[] = [];
  /** The place of each item's row. */
  readonly places: string[] = [];
  readonly rejected: Rejected[] = [];
  readonly #placesOfNote = new Map<string, string[]>();

  add(place: string, item: Item | undefined, { faults, notes }: RowLog): void {
    if (!item || faults.length) return void this.rejected.push({ place, reasons: faults });
    this.items.push(item);
    this.places.push(place);
    for (const [text, details] of notes) {
      const places = this.#placesOfNote.get(text) ?? [];
      places.push(details.size ? `${place} (${someOf([...details], 3)})` : place);
      this.#placesOfNote.set(text, places);
    }
  }

  get notes(): Note[] {
    return [...this.#placesOfNote].map(([text, places]) => ({ text, places }));
  }
}

export function faultLines(rejected: Rejected[]): string[] {
  return rejected.flatMap(({ place, reasons }) => reasons.map((reason) => `${place}: ${reason}`));
}

export const noteLine = ({ text, places }: Note): string => `${text}: ${someOf(places, 5)}`;

function section(title: string, lines: string[], command: string): string[] {
  const rest = lines.length - MAX_SHOWN;
  const more = rest > 0 ? [`and ${rest} more; \`${command} --json\` lists them all`] : [];
  return lines.length ? [[title, ...lines.slice(0, MAX_SHOWN), ...more].join("\n  ")] : [];
}

export function reportView(
  heading: string,
  rejected: Rejected[],
  notes: Note[],
  command: string,
): View {
  return prose([
    heading,
    ...section("Left out:", faultLines(rejected), command),
    ...section("Notes:", notes.map(noteLine), command),
  ]);
}
