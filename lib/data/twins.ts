/** Twins are traces that ask the same thing. A score on one is worthless if another was learned. */
import { digest } from "../base/digest.ts";
import {
  callsOf,
  lastDecision,
  type Message,
  questionKey,
  scorablePart,
  type Trace,
} from "../traces/trace.ts";
import { QuestionIndex, type Wording, wordingOf } from "./duplicates.ts";

const REFERS_BACK = /\b(he|she|it|they|him|her|them|his|its|their|that|this|those|these|one)\b/i;
const GOES_ON = /^\W*(and|but|also|(what|how) about|yes|yeah|no|ok|okay|sure|great|thanks?)\b/i;
const NAME_OR_NUMBER = /\d+|(?<=\p{L} )\p{Lu}\p{L}+/gu;
const MIN_WORDS_TO_STAND_ALONE = 4;
/** A shorter or commoner ending, such as "ok" and "Done.", follows unrelated questions too. */
const MIN_ENDING_LENGTH = 100;
const MAX_TRACES_WITH_ENDING = 10;

export const standsAlone = (turn: string): boolean =>
  turn.split(/\s+/).length >= MIN_WORDS_TO_STAND_ALONE && !REFERS_BACK.test(turn) &&
  !GOES_ON.test(turn);

/** What each user turn asks. A follow-up, such as "And tomorrow?", comes with what it follows. */
export function questionsIn(messages: Message[]): string[] {
  let subject: string | undefined;
  return messages.filter(({ role }) => role === "user").map(({ content }) =>
    subject === undefined || standsAlone(content) ? subject = content : `${subject}\n${content}`
  );
}

export const questionsOf = ({ text, messages }: Trace): string[] =>
  text === undefined ? questionsIn(messages) : [text];

/** The calls, results and reply after the last question, if they could identify it. */
function endingOf(trace: Trace): string | undefined {
  const { context } = lastDecision(trace);
  const turns = trace.messages.slice(context.length);
  const calls = turns.flatMap(callsOf).map((call) => call.function);
  const text = turns.map(({ content }) => content).join("");
  const hasArguments = calls.some((call) => Object.keys(call.arguments).length);
  if (!hasArguments || text.length < MIN_ENDING_LENGTH) return undefined;
  // A made-up result may serve for every city, and then it names none of them.
  const ending = JSON.stringify([calls, text]).toLowerCase();
  const names = context.at(-1)?.content.match(NAME_OR_NUMBER) ?? [];
  return names.every((name) => ending.includes(name.toLowerCase())) ? digest(ending) : undefined;
}

/** What a trace is known by: all its questions, its first, and the one that it is scored on. */
export type Marks = (trace: Trace) => Record<"taught" | "opening" | "scored", Wording[]>;

function marksOf(trace: Trace, mark: (question: string) => Wording): ReturnType<Marks> {
  const taught = questionsOf(trace).map(mark);
  const scored = taught[questionsOf(scorablePart(trace) ?? trace).length - 1];
  return { taught, opening: [taught[0]], scored: [scored] };
}

export const sameWords: Marks = (trace) =>
  marksOf(trace, (content) => [questionKey([{ role: "user", content }])]);

/** A paraphrase shares few words with its source, but a copied trace still has its ending. */
export function sameMeaning(traces: Trace[]): Marks {
  const marks = new Map(traces.map((trace) => [trace, marksOf(trace, wordingOf)]));
  for (const [ending, same] of Map.groupBy(traces, endingOf)) {
    if (!ending || same.length < 2 || same.length > MAX_TRACES_WITH_ENDING) continue;
    for (const trace of same) Object.values(marks.get(trace)!).forEach((m) => m.push([ending]));
  }
  return (trace) => marks.get(trace)!;
}

/** Traces, to be found by their twins. */
export class TwinIndex {
  readonly #index = new QuestionIndex<Trace>();

  add(trace: Trace, marks: Wording[]): void {
    for (const mark of marks) this.#index.add(mark, trace);
  }

  find(marks: Wording[]): Trace | undefined {
    return marks.map((mark) => this.#index.find(mark)).find(Boolean);
  }
}
