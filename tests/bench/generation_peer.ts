import { LlamaServer } from "../../lib/export/llama_server.ts";

export const SLOTS = 16;
// On a CPU, flash attention made a batch slower. The default n-grams are too long to match a call.
const FLAGS = [
  ...["--parallel", `${SLOTS}`, "--cache-ram", "0", "--flash-attn", "off"],
  ...["--spec-type", "ngram-mod", "--spec-ngram-size-n", "4", "--draft-max", "7"],
];

/** llama-server, given our own prompts' ids so that it spends nothing on templates or grammars. */
export async function startPeer(file, settings, folder, flags = []) {
  const all = [...FLAGS, "--slot-save-path", folder, ...flags];
  const contextLength = settings.contextLength * SLOTS;
  const server = await LlamaServer.start(file, { ...settings, contextLength }, all);
  const post = async (route, body) => {
    const response = await fetch(server.url + route, {
      method: "POST",
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`llama-server refused ${route}: ${await response.text()}`);
    return await response.json();
  };
  const { tokenizer } = settings;
  return {
    async reply({ messages, tools }, { slot, maxNewTokens, drafts }) {
      const { tokens, timings, stop_type } = await post("/completion", {
        prompt: tokenizer.prompt(messages, tools),
        id_slot: slot,
        n_predict: maxNewTokens,
        cache_prompt: true,
        return_tokens: true,
        samplers: ["top_k"],
        top_k: 1,
        ...!drafts && { "speculative.n_max": 0 },
      });
      const ids = tokens.filter((token) => !tokenizer.endsReply(token));
      const text = tokenizer.decode(ids);
      return {
        ...tokenizer.format.parse(text, tools),
        text,
        finish: stop_type === "limit" ? "length" : "end",
        usage: { outputTokens: ids.length },
        firstTokenMs: timings.prompt_ms,
      };
    },
    saveSlot: () => post("/slots/0?action=save", { filename: "slot" }),
    /** Gives every slot the saved cache, so that each holds the tool list and no later question. */
    async restoreSlots() {
      for (let slot = 0; slot < SLOTS; slot++) {
        await post(`/slots/${slot}?action=restore`, { filename: "slot" });
      }
    },
    [Symbol.asyncDispose]: () => server[Symbol.asyncDispose](),
  };
}
