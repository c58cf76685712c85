import { randomLcg } from "d3-random";
import { digest } from "../base/digest.ts";
import type { LocalModel } from "../models/local/local.ts";
import { ALWAYS_CALL, type Model } from "../models/model.ts";

/** `model`, drawing each token by its probability. A seed and a prompt always give one reply. */
export function sampledModel(
  model: LocalModel,
  seed: unknown,
): Model & Pick<LocalModel, "tokenizer"> {
  const { name, tokenizer } = model;
  return {
    name,
    tokenizer,
    async chat(messages, { tools = [], threshold, maxNewTokens = Infinity, signal } = {}) {
      const opener = threshold === ALWAYS_CALL ? tokenizer.opener : [];
      const prompt = [...model.prompt(messages, tools), ...opener];
      const random = randomLcg(parseInt(digest([seed, prompt]).slice(0, 7), 16));
      const reply = await model.sample(prompt, random, { maxNewTokens, signal });
      const text = (opener.length ? tokenizer.format.opener : "") + reply.text;
      const { finish, usage } = reply;
      return { ...tokenizer.format.parse(text, tools), text, finish, usage };
    },
    // Several of these share the model, so closing it is left to its owner.
    close: () => Promise.resolve(),
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
}
