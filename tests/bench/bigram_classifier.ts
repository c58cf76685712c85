import { shuffled } from "../../lib/data/split.ts";

const EPOCHS = 30, RATE = 0.1, DECAY = 1e-3;

function featuresOf(text) {
  const words = ["^", ...text.toLowerCase().match(/[\p{L}\p{N}]+|[+*/%]/gu) ?? []];
  return [...new Set([...words, ...words.slice(1).map((word, at) => `${words[at]} ${word}`)])];
}

/** Softmax regression on words and bigrams: what wording alone gives, with no language model. */
export function trainClassifier(rows) {
  const labels = [...new Set(rows.map(({ label }) => label))];
  const weights = new Map();
  const chances = (features) => {
    const odds = labels.map((_, k) =>
      Math.exp(features.reduce((sum, feature) => sum + (weights.get(feature)?.[k] ?? 0), 0))
    );
    return odds.map((odd) => odd / odds.reduce((a, b) => a + b));
  };
  for (let epoch = 0; epoch < EPOCHS; epoch++) {
    for (const { text, label } of shuffled(rows, ({ text }) => text, epoch)) {
      const features = featuresOf(text);
      const errors = chances(features).map((chance, k) => chance - Number(labels[k] === label));
      for (const feature of features) {
        const old = weights.get(feature) ?? labels.map(() => 0);
        weights.set(feature, old.map((weight, k) => weight - RATE * (errors[k] + DECAY * weight)));
      }
    }
  }
  return (text) => {
    const all = chances(featuresOf(text));
    return labels[all.indexOf(Math.max(...all))];
  };
}
