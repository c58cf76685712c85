/** GAIA's rule for an answer. No reason quotes either side, as its rows may not be shared. */
import type { Check } from "./benchmark.ts";
import { ASCII_PUNCTUATION } from "./squad.ts";

const DIGITS = String.raw`\d+(?:_\d+)*`;
const PYTHON_FLOAT = new RegExp(
  String.raw`^[-+]?(?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:e[-+]?${DIGITS})?$`,
  "i",
);
const SEPARATOR = /[,;]/;
const FINAL_LINE = /\bfinal answer\**[ \t]*:\**\s*(.*)/gi;

/** `Number` alone would take "" and "0x10". */
function numberIn(text: string): number | undefined {
  return PYTHON_FLOAT.test(text.trim()) ? Number(text.replaceAll("_", "")) : undefined;
}

const squeezed = (text: string): string => text.replace(/\s/g, "").toLowerCase();

function sameItem(answer: string, gold: string): boolean {
  const number = numberIn(gold);
  if (number === undefined) return squeezed(answer) === squeezed(gold);
  return numberIn(answer.replace(/[$%,]/g, "")) === number;
}

/** What follows the last "FINAL ANSWER:", less Markdown's bold, or else the whole reply. */
export function finalAnswerIn(reply: string): string {
  const line = [...reply.matchAll(FINAL_LINE)].at(-1)?.[1];
  return (line?.replaceAll("**", "") ?? reply).trim();
}

export function checkGaiaAnswer(reply: string, gold: string): Check {
  const answer = finalAnswerIn(reply);
  const verdict = (right: boolean, what: string): Check => ({
    right,
    reason: `the ${what} ${right ? "matches" : "differs"}`,
  });
  if (!answer) return { right: false, reason: "there is no answer" };
  if (numberIn(gold) !== undefined) return verdict(sameItem(answer, gold), "number");
  if (SEPARATOR.test(gold)) {
    const [given, wanted] = [answer.split(SEPARATOR), gold.split(SEPARATOR)];
    if (given.length !== wanted.length) return verdict(false, "list's length");
    return verdict(wanted.every((item, at) => sameItem(given[at], item)), "list");
  }
  const bare = (text: string): string => squeezed(text).replace(ASCII_PUNCTUATION, "");
  return verdict(bare(answer) === bare(gold), "text");
}
