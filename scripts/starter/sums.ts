/** Word problems. README.md beside this file gives the notation of sums/*.txt. */
import { calculate, calculator } from "../../lib/tools/calculator.ts";
import { asTyped, Dice, filesIn, spelt, wordFiller } from "./placeholders.ts";
import { called, failed, reply, type Row, user } from "./turns.ts";

/** In these, words mean what they usually do. The others are written so that no keyword helps. */
const PLAIN_FILES = ["first-steps", "second-steps", "bare", "money"];
const VARIANTS = 2;
const DRAWS = 200;
/** The others end at their call. Reading a result is learned early, and the turn costs time. */
const ANSWERED_SHARE = 0.3;
const NUMBER = /\[([a-z])(?: ([\d.]+)-([\d.]+)| ?= ?([^\]]+))?\]/g;
const LETTER = /\b[a-z]\b/g;
/** As in "an 8-pack" and "an $11 cap". */
const A_BEFORE_VOWEL = /(?:\ba|(?<=^|\. )A)(?= [$£€]?(?:8|1[18](?!\d)|eight|eleven))/g;

type Numbers = Record<string, string>;
const withNumbers = (expression: string, numbers: Numbers) =>
  expression.replace(LETTER, (letter) => numbers[letter]);
const isTidy = (value: number) => value > 0 && /^\d+(\.\d\d?)?$/.test(String(value));

function draw(block: string, dice: Dice): Numbers {
  const declared = new Map(
    [...block.matchAll(NUMBER)].filter((match) => match[2] ?? match[4]).map((m) => [m[1], m]),
  );
  const numbers: Numbers = {};
  const valueOf = (letter: string): string => {
    if (numbers[letter]) return numbers[letter];
    const [, , low, high, formula] = declared.get(letter)!;
    if (formula) {
      const value = calculate(formula.replace(LETTER, valueOf));
      const isMoney = !Number.isInteger(value) && isTidy(value) && /[$£€]/.test(block);
      return numbers[letter] = isMoney ? value.toFixed(2) : String(value);
    }
    const places = low.split(".")[1]?.length ?? 0;
    const [from, to] = [low, high].map((bound) => Math.round(Number(bound) * 10 ** places));
    return numbers[letter] = (dice.between(from, to) / 10 ** places).toFixed(places);
  };
  declared.keys().forEach(valueOf);
  return numbers;
}

/** Numbers that all differ, so that the call shows which of them it took. */
function drawFor(block: string, expression: string, dice: Dice): Numbers {
  for (let tries = 0; tries < DRAWS; tries++) {
    const numbers = draw(block, dice);
    const values = Object.values(numbers).map(Number);
    const differ = new Set(values).size === values.length || tries > DRAWS / 2;
    const result = calculate(withNumbers(expression, numbers));
    if (differ && [...values, result].every(isTidy)) return numbers;
  }
  throw new Error("no draw gives a positive result with at most two decimals");
}

interface Problem {
  block: string;
  /** The story and one of its questions. */
  template: string;
  formula: string;
  answer: string;
}

function problemsIn(block: string): Problem[] {
  const lines = block.split("\n");
  const story = lines.filter((line) => !/^[?~]/.test(line));
  return lines.filter((line) => line.startsWith("? ")).map((line) => {
    const [asked, formula, answer] = line.slice(2).split(" | ");
    return { block, template: [...story, asked].join(" "), formula, answer };
  });
}

async function traceOf({ block, template, formula, answer }: Problem, nth: number) {
  const dice = new Dice(template, nth);
  const numbers = drawFor(block, formula, dice);
  const hidden = formula.match(LETTER)?.find((letter) => !template.includes(`[${letter}`));
  if (hidden) throw new Error(`the question does not show ${hidden}`);

  const [fillWords, inWords] = [wordFiller(dice), dice.chance(0.15)];
  const fill = (text: string) =>
    fillWords(text.replace(NUMBER, (match, letter, _low, _high, _formula, at) => {
      const standsAlone = /^(^| ) [a-z]/.test((text[at - 1] ?? "") + text.slice(at + match.length));
      return inWords && standsAlone ? spelt(numbers[letter]) : numbers[letter];
    })).replace(A_BEFORE_VOWEL, "$&n");
  const question = /^[a-z]/.test(template) ? fill(template) : asTyped(fill(template), dice, 0.06);
  const expression = withNumbers(formula, numbers);
  const [call, result] = await called(calculator, { expression });
  const noun = question.match(new RegExp(`\\b${parseInt(expression)} [a-z]{4,}`))?.[0];
  const slip = noun && dice.chance(0.015)
    ? await failed(calculator, { expression: expression.replace(/^\d+/, noun) })
    : [];
  const value = Number(result.content);
  const shown = /[$£€]#/.test(answer) && value % 1 ? value.toFixed(2) : result.content;
  const ending = slip.length || dice.chance(ANSWERED_SHARE)
    ? [result, reply(fill(answer).replace("#", shown))]
    : [];
  return { messages: [user(question), ...slip, call, ...ending], answer: result.content };
}

/** A story is a topic, so a held-out question shares no template with training. */
export async function sumTraces(): Promise<Row[]> {
  const rows: Row[] = [];
  for (const { name, text } of filesIn("sums")) {
    const skill = PLAIN_FILES.includes(name) ? "sums" : "hard_sums";
    for (const [at, block] of text.split(/\n\s*\n/).entries()) {
      const topic = `sums/${name}-${at + 1}`;
      const problems = problemsIn(block).flatMap((one) => Array<Problem>(VARIANTS).fill(one));
      for (const [nth, problem] of problems.entries()) {
        const { messages, answer } = await traceOf(problem, nth).catch((error) => {
          throw new Error(`${topic}: ${error.message}: ${problem.template}`);
        });
        const metadata = { topic, skill, kind: "arithmetic", form: name, answer };
        rows.push({ id: `${topic.replace("/", "-")}-${nth + 1}`, messages, metadata });
      }
    }
  }
  return rows;
}
