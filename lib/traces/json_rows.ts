import { TooltutorError } from "../base/errors.ts";
import { jsonEnd, partsOf, valuesIn } from "../base/json.ts";
import { jsonRow, lineRows, type SourceRow } from "./row.ts";

const LIST_KEY = /^"(data|rows|items|records|examples|questions|traces|train)"$/i;
const ROW_KEY = /^"(messages|conversations|question|query|text)"$/i;
const ONE_A_LINE = "write one whole {…} on each line";

function itemRows(list: string, keysBeside?: string[]): SourceRow[] {
  return partsOf(list).map(({ text }, at) => ({ ...jsonRow(`item ${at + 1}`, text), keysBeside }));
}

/** The items of a list, which may be under a key such as "data". */
function itemsOf(json: string): SourceRow[] | undefined {
  if (json[0] === "[") return itemRows(json);
  const parts = partsOf(json);
  const keyAt = (name: RegExp) => parts.findIndex(({ text }, n) => n % 2 === 0 && name.test(text));
  const list = keyAt(LIST_KEY) >= 0 && keyAt(ROW_KEY) < 0 && parts[keyAt(LIST_KEY) + 1]?.text;
  if (!list || list[0] !== "[") return;
  const keys = parts.filter((_, n) => n % 2 === 0).toSpliced(keyAt(LIST_KEY) / 2, 1);
  return itemRows(list, keys.map(({ text }) => text));
}

/** Makes a function from an offset to its line number. Call it with rising offsets only. */
export function lineCounter(text: string): (offset: number) => number {
  let line = 1;
  let at = 0;
  return (offset) => {
    for (; at < offset; at++) if (text[at] === "\n") line++;
    return line;
  };
}

/** The rows of JSON Lines, of one JSON list, or of indented objects one after another. */
export function jsonRows(source: string, json: string): SourceRow[] {
  const values = valuesIn(json);
  if (values?.every(({ text }) => "{[".includes(text[0]))) {
    const items = values.length === 1 ? itemsOf(values[0].text) : undefined;
    if (items) return items;
    const lineAt = lineCounter(json);
    return values.map(({ start, text }) => jsonRow(`line ${lineAt(start)}`, text, ONE_A_LINE));
  }
  const opening = json.search(/\S/);
  // Broken JSON that is indented or is one list gets one error. Read line by line, every line would
  // be a fault.
  const indented = /^[^[{]*[[{][ \t]*\n/.test(json);
  if (indented || (/^\s*\[\s*\{/.test(json) && !jsonEnd(json, opening))) {
    throw new TooltutorError(
      `${source} is not whole JSON (${syntaxFault(json)}). Mend it, or save or download it again.`,
    );
  }
  return lineRows(json, (place, line) => jsonRow(place, line, ONE_A_LINE));
}

function syntaxFault(json: string): string | undefined {
  try {
    JSON.parse(json);
  } catch (error) {
    return (error as Error).message;
  }
}
