import assert from "node:assert/strict";
import { decode } from "../../lib/models/decode.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { ChatTokenizer } from "../../lib/tokenize/tokenizer.ts";
import { SMOL } from "../helpers.ts";

const tokenizer = await ChatTokenizer.fromFolder(
  (await fetchModel(SMOL, { weights: false })).folder,
);
const [SECOND_BEST] = tokenizer.encode("No");

/** A worker whose likeliest tokens spell `texts`, one to a row. */
function scripted(...texts) {
  const scripts = texts.map((text) => [...tokenizer.encode(text), tokenizer.endToken.id]);
  return {
    call(_method, { prompts, rows = prompts.map((_, row) => row) }) {
      this.prompts ??= prompts;
      return rows.map((row) => [scripts[row].shift(), SECOND_BEST]);
    },
  };
}
const options = { maxNewTokens: 20 };

Deno.test("an opening is written or banned, and only at the start", async () => {
  const requests = ["call", "answer", undefined].map((opening) => ({ prompt: [1], opening }));
  const worker = scripted("a", "<\n<", "<\n<");
  const decoded = await decode(worker, tokenizer, requests, options);
  assert.deepEqual(decoded.map(({ text }) => text), ["<tool_call>a", "No\n<", "<\n<"]);
  assert.deepEqual(worker.prompts, [[1, ...tokenizer.opener], [1], [1]]);
});

Deno.test("rows end apart, each with its reason", async () => {
  const worker = scripted("done", "x ".repeat(50), "one stop two");
  const requests = [{ prompt: [1] }, { prompt: [1] }, { prompt: [1] }];
  const stopWhen = (text) => text.endsWith("stop");
  const decoded = await decode(worker, tokenizer, requests, { ...options, stopWhen });
  assert.deepEqual(decoded.map(({ finish }) => finish), ["end", "length", "stop"]);
  assert.deepEqual([decoded[1].usage.outputTokens, decoded[2].text], [20, "one stop"]);
});

Deno.test("streaming never shows half a character, and a signal ends it", async () => {
  const drafts = [], stop = new AbortController();
  const onText = (text) => drafts.push(text) === 2 && stop.abort();
  const streaming = { ...options, onText, signal: stop.signal };
  const decoding = decode(scripted("🌶! and more"), tokenizer, [{ prompt: [1] }], streaming);
  await assert.rejects(decoding, { name: "AbortError" });
  assert.deepEqual(drafts, ["🌶", "🌶!"]);
});
