import { LocalModel } from "../../lib/models/local/local.ts";

/**
 * A local model that wants to write these texts, each with its weight. `wanted` may be a function
 * of the prompt. Every other token is a long way behind, in the vocabulary's order.
 */
export function wanting(tokenizer, wanted, name = "tuned") {
  const [counts, vocabulary, prompts] = [[], 49152, []];
  const promptOf = (ids) => prompts.find((one) => one.every((id, at) => ids[at] === id));
  const chances = (ids) => {
    const prompt = promptOf(ids);
    const written = ids.slice(prompt.length);
    const texts = typeof wanted === "function" ? wanted(tokenizer.decode(prompt)) : wanted;
    const next = new Map();
    for (const [text, weight] of Object.entries(texts)) {
      const script = [...tokenizer.encode(text), tokenizer.endToken.id];
      if (!written.every((id, at) => script[at] === id)) continue;
      next.set(script[written.length], weight + (next.get(script[written.length]) ?? 0));
    }
    const total = [...next.values()].reduce((a, b) => a + b, 0);
    return [...next].map(([id, weight]) => [id, Math.log(weight / total)])
      .sort((a, b) => b[1] - a[1]);
  };
  const engine = {
    likeliest(ids, count) {
      counts.push(count);
      const listed = new Map(chances(ids));
      for (let id = 0; listed.size < Math.min(count, vocabulary); id++) {
        if (!listed.has(id)) listed.set(id, -30);
      }
      return Promise.resolve([...listed]);
    },
    score: ({ prompt, reply }) => Promise.resolve([new Map(chances(prompt)).get(reply[0]) ?? -30]),
    draw: ({ ids }) => Promise.resolve(chances(ids)[0][0]),
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
  const model = new LocalModel(name, tokenizer, undefined, engine, { tokens: Infinity });
  const prompt = model.prompt.bind(model);
  model.prompt = (...args) => (prompts.unshift(prompt(...args)), prompts[0]);
  return Object.assign(model, { counts });
}
