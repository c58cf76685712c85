/** Functions of one position's logits. Plain loops are fastest over up to 260,000 tokens. */

export type Candidate = [token: number, logProbability: number];

/**
 * Gives up to `count` of the likeliest tokens to follow `ids`, best first. `draft` is only a hint of
 * the tokens that may come next: an engine can run them in the same pass, and keep those answers.
 */
export type Likeliest = (ids: number[], count: number, draft?: number[]) => Promise<Candidate[]>;

/** How many tokens decoding asks for at first. It asks for more only if none of them will do. */
export const CANDIDATES = 16;

export function likeliestOf(logits: Float32Array, count: number): Candidate[] {
  const best = (tokens: number[]) => tokens.sort((a, b) => logits[b] - logits[a]).slice(0, count);
  let [kept, floor] = [[] as number[], -Infinity];
  for (let token = 0; token < logits.length; token++) {
    if (logits[token] <= floor || kept.push(token) < 2 * count) continue;
    kept = best(kept);
    floor = logits[kept[count - 1]];
  }
  const total = logTotal(logits);
  return best(kept).map((token) => [token, logits[token] - total]);
}

function logTotal(logits: Float32Array): number {
  let most = -Infinity;
  for (let token = 0; token < logits.length; token++) most = Math.max(most, logits[token]);
  let total = 0;
  for (let token = 0; token < logits.length; token++) total += Math.exp(logits[token] - most);
  return most + Math.log(total);
}

export function logProbability(logits: Float32Array, token: number): number {
  return logits[token] - logTotal(logits);
}

/** Samples a token: the first at which the cumulative probability exceeds `draw`, from 0 to 1. */
export function drawn(logits: Float32Array, draw: number): number {
  const total = logTotal(logits);
  let bound = 0;
  for (let token = 0; token < logits.length; token++) {
    bound += Math.exp(logits[token] - total);
    if (bound > draw) return token;
  }
  return logits.length - 1;
}
