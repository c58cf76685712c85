/** Fills the placeholders of a written template with seeded choices. */
import { randomLcg } from "d3-random";
import { globSync, readFileSync } from "node:fs";
import { join, parse } from "node:path";
import { seededFraction } from "../../lib/data/mask.ts";
import { NUMBER_WORDS } from "../../lib/tools/number_words.ts";

const WOMEN = ("Maya Ruth Priya Elena Grace Nadia Chloe Amara Helen Yuki Rosa Tessa Ingrid Layla " +
  "Fiona Carmen Wendy Mei Olivia Zara Brenda Sofia Nora Keisha Alice Dana Imogen Lucy").split(" ");
const MEN = ("Omar Luke Diego Henry Kofi Ravi Peter Jonas Marcus Ali Ethan Hugo Kenji Walter " +
  "Noah Ivan Samuel Theo Carlos Owen Victor Liam Felix Andre George Tariq Colin Max").split(" ");
const HURRIED_SHARE = 0.15;
/** Another first word may be a name, which a call would have to copy as it is. */
const PLAIN_OPENER = /^(Wh(o|at|en|ere|ich|y)|How|Is|Are|Can|Could|Please|I|My|In|The)\b/;

/** Random choices that depend on the seed alone, so editing one story changes no other. */
export class Dice {
  readonly #next: () => number;

  constructor(...seed: unknown[]) {
    this.#next = randomLcg(seededFraction(seed));
  }

  chance = (share: number): boolean => this.#next() < share;
  between = (low: number, high: number): number =>
    low + Math.floor(this.#next() * (high - low + 1));
  pick = <T>(choices: readonly T[]): T => choices[this.between(0, choices.length - 1)];
}

export const spelt = (value: number | string): string =>
  Number(value) <= 12 && NUMBER_WORDS[Number(value)] || String(value);

/** Gives each of [Ann], [Bea], [Tom] and [Sid] a name, and picks one from each [red|green]. */
export function wordFiller(dice: Dice): (text: string) => string {
  const two = (names: string[]) => {
    const first = dice.pick(names);
    return [first, dice.pick(names.filter((name) => name !== first))];
  };
  const [[Ann, Bea], [Tom, Sid]] = [two(WOMEN), two(MEN)];
  const names: Record<string, string> = { Ann, Bea, Tom, Sid };
  return (text) =>
    text.replace(/\[(Ann|Bea|Tom|Sid)\]/g, (_, key) => names[key])
      .replace(/\[([^[\]]*\|[^[\]]*)\]/g, (_, choices) => dice.pick(choices.split("|")));
}

/** The question with a capital, or now and then as it is typed in a hurry. */
export function asTyped(text: string, dice: Dice, hurried: number): string {
  return dice.chance(hurried)
    ? text.toLowerCase().replace(/[?.]$/, "")
    : text.replace(/(?<=^|[?!] |(?:\p{Ll}{4}|\d)\. )\p{Ll}/gu, (letter) => letter.toUpperCase());
}

/** Now and then as in a hurry, so that typing tells no kind from another. Names keep their case. */
export function nowAndThenHurried(text: string): string {
  if (!new Dice(text, "hurried").chance(HURRIED_SHARE)) return text;
  return text.replace(PLAIN_OPENER, (word) => word.toLowerCase()).replace(/[?.]$/, "");
}

/** The files of a folder beside this one, by name. */
export function filesIn(folder: string): { name: string; text: string }[] {
  return globSync(join(import.meta.dirname!, folder, "*.*")).sort()
    .map((path) => ({ name: parse(path).name, text: readFileSync(path, "utf8").trim() }));
}
