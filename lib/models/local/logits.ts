/** Functions of one position's logits. Plain loops are fastest over up to 260,000 tokens. */

export function topTwoOf(logits: Float32Array): [number, number] {
  let [best, second] = logits[1] > logits[0] ? [1, 0] : [0, 1];
  for (let token = 2; token < logits.length; token++) {
    if (logits[token] > logits[best]) [best, second] = [token, best];
    else if (logits[token] > logits[second]) second = token;
  }
  return [best, second];
}

function logTotal(logits: Float32Array): number {
  const most = logits[topTwoOf(logits)[0]];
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
