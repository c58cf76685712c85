/** Constrained decoding: takes the likeliest token with which the reply still fits its grammar. */
import type { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import type { Grammar } from "./grammar.ts";
import { type Progress, stringAt } from "./json_prefix.ts";
import type { Candidate } from "./logits.ts";
import { SPAN_BONUS, spansOf } from "./spans.ts";

/** How many times more candidates are asked for when none fits. */
const WIDENING = 32;

/** A reply with one more token. */
interface Step {
  ids: number[];
  text: string;
  logProbability: number;
  progress: Progress;
}

/** Follows one reply. */
export class Constraint {
  /** True once it has overruled the model. */
  steered = false;
  readonly #isSpan: ReturnType<typeof spansOf>;
  #last: Pick<Step, "text" | "logProbability"> & { progress?: Progress };
  /** The likeliest way to have closed the object, instead of starting the key being written. */
  #exit?: Step;

  constructor(
    readonly tokenizer: ChatTokenizer,
    readonly grammar: Grammar,
    opening: number[],
    /** The text whose spans are favoured. */
    source = "",
  ) {
    const text = tokenizer.decode(opening);
    this.#isSpan = spansOf(source);
    this.#last = { text, logProbability: 0, progress: grammar(text) };
  }

  /** True while the last few tokens may yet be taken back. */
  get isTentative(): boolean {
    return this.#exit !== undefined;
  }

  /** The reply's ids with the next token. `more` gives that many of the same place's candidates. */
  async extend(
    written: number[],
    candidates: Candidate[],
    more: (count: number) => Promise<Candidate[]>,
  ): Promise<number[]> {
    const greedy = [...written, candidates[0][0]];
    if (!this.#last.progress) return greedy;
    const own = this.#step(written, candidates[0]);
    let step = own ?? await this.#replacement(written, candidates, more);
    if (!step) { // no value fits this schema, so the validator is left to say why
      [this.#last.progress, this.#exit] = [undefined, undefined];
      return greedy;
    }
    step = this.#spanInstead(step, written, candidates) ?? step;
    // Swapping an invented key for a real one makes the model write a value that it may not have.
    if (!own && this.#exit && this.#exit.logProbability > step.logProbability) step = this.#exit;
    this.#exit = step.progress.inKey ? this.#bestExit(written, candidates) : undefined;
    this.steered ||= step !== own;
    this.#last = step;
    return step.ids;
  }

  #step(
    written: number[],
    [token, logProbability]: Candidate,
    grammar = this.grammar,
  ): Step | undefined {
    const [ids, ends] = [[...written, token], this.tokenizer.endsReply(token)];
    const text = ends ? this.#last.text : this.tokenizer.decode(ids);
    const progress = grammar(text);
    if (!progress || ends && progress.end === undefined) return;
    return { ids, text, progress, logProbability: this.#last.logProbability + logProbability };
  }

  async #replacement(
    written: number[],
    candidates: Candidate[],
    more: (count: number) => Promise<Candidate[]>,
  ): Promise<Step | undefined> {
    const before = this.#last.text;
    // One character rules out most of the vocabulary, and there are few to check.
    const heads = new Map<string, boolean>();
    const grammar: Grammar = (text) => {
      const head = text.slice(0, before.length + 1);
      if (!heads.has(head)) heads.set(head, Boolean(this.grammar(head)));
      return heads.get(head) ? this.grammar(text) : undefined;
    };
    for (let tried = 0; candidates.length > tried; candidates = await more(tried * WIDENING)) {
      for (const candidate of candidates.slice(tried)) {
        const step = this.#step(written, candidate, grammar);
        // White space always fits, so a model that is refused could write it for ever.
        const stalls = /\s$/.test(before) && step?.text.trimEnd() === before.trimEnd();
        if (step && !stalls) return step;
      }
      tried = candidates.length;
    }
  }

  /** Where `step` strays from a span that the string has begun, one nearly as likely that doesn't. */
  #spanInstead(step: Step, written: number[], candidates: Candidate[]): Step | undefined {
    const start = this.#last.progress?.freeString;
    if (start === undefined) return;
    const stringIn = ({ text }: { text: string }) => stringAt(text, start)!;
    // Half a character can't be compared, so it neither gains nor loses.
    if (!this.#isSpan(stringIn(this.#last)) || stringIn(step).pending) return;
    if (this.#isSpan(stringIn(step))) return;
    for (const candidate of candidates) {
      const other = this.#step(written, candidate);
      if (!other || other.logProbability + SPAN_BONUS <= step.logProbability) continue;
      if (!stringIn(other).pending && this.#isSpan(stringIn(other))) return other;
    }
  }

  #bestExit(written: number[], candidates: Candidate[]): Step | undefined {
    const closing = candidates.filter(([token]) => this.tokenizer.decode([token]).includes("}"));
    const exit = closing.map((candidate) => this.#step(written, candidate))
      .find((step) => step && !step.progress.inKey && step.progress.freeString === undefined);
    const best = this.#exit?.logProbability ?? -Infinity;
    return exit && exit.logProbability > best ? exit : this.#exit;
  }
}
