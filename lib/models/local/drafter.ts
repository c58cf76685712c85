/**
 * Guesses a reply's next tokens, so that one forward pass can check several (prompt lookup
 * decoding). A call or an answer is mostly copied: from the prompt, or from earlier replies.
 */
import { greatest, sum } from "d3-array";

const LONGEST_MATCH = 8;
const LONGEST_DRAFT = 15;
const REPLIES_KEPT = 128;

/** What most often follows the longest end of `ids` that `sources` hold, and its rough chance. */
function guess(ids: number[], sources: number[][]): { token: number; chance: number } | undefined {
  let [longest, votes] = [1, new Map<number, number>()];
  for (const source of sources) {
    for (let next = 1; next < source.length; next++) {
      let length = 0;
      const most = Math.min(LONGEST_MATCH, next);
      while (length < most && source[next - 1 - length] === ids[ids.length - 1 - length]) length++;
      if (length > longest) [longest, votes] = [length, new Map()];
      if (length === longest) votes.set(source[next], (votes.get(source[next]) ?? 0) + 1);
    }
  }
  const best = greatest(votes, ([, count]) => count);
  // The shorter the match, the more room is left for a token that has not been seen.
  return best && { token: best[0], chance: best[1] / (sum(votes.values()) + 1 / longest) };
}

/** Serves all the replies of one model. */
export class Drafter {
  readonly #replies: number[][] = [];
  #writing = 0;

  /** Counts a reply as being written until `work` ends. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    this.#writing++;
    return await work().finally(() => this.#writing--);
  }

  remember(reply: number[]): void {
    if (this.#replies.push(reply) > REPLIES_KEPT) this.#replies.shift();
  }

  /** Tokens that may follow `ids`. `phrases` are other things that the model is likely to write. */
  draft(ids: number[], phrases: number[][]): number[] {
    // A lone reply's pass mostly waits for memory, so a wrong guess is nearly free. Not so in a batch.
    const worthChecking = 0.7 * this.#writing / (this.#writing + 4);
    const [guessed, sources] = [[...ids], [ids, ...phrases, ...this.#replies]];
    for (let chance = 1; guessed.length < ids.length + LONGEST_DRAFT;) {
      const next = guess(guessed, sources);
      if (!next || (chance *= next.chance) < worthChecking) break;
      guessed.push(next.token);
    }
    return guessed.slice(ids.length);
  }
}
