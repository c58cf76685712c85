import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { batched } from "../../lib/models/local/batching.ts";
import { decode } from "../../lib/models/local/decode.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import { SMOL } from "../helpers.ts";

const tokenizer = await readTokenizer(
  (await fetchModel(SMOL, { weights: false })).folder,
);
const [SECOND_BEST] = tokenizer.encode("No");

/** Offers the tokens that spell `text`, and notes what it was asked. */
function scripted(text) {
  const script = [...tokenizer.encode(text), tokenizer.endToken.id];
  const offer = (ids) => (offer.asked.push(ids), [[script.shift(), 0], [SECOND_BEST, -9]]);
  return Object.assign(offer, { asked: [] });
}
const reply = (offer, opening, options) =>
  decode(offer, tokenizer, { prompt: [1], opening }, { maxNewTokens: 20, ...options });

Deno.test("an opening is written or banned, and only at the start", async () => {
  const calling = scripted("a");
  assert.equal((await reply(calling, "call")).text, "<tool_call>a");
  assert.deepEqual(calling.asked[0], [1, ...tokenizer.opener]);
  assert.equal((await reply(scripted("<\n<"), "answer")).text, "No\n<");
  assert.equal((await reply(scripted("<\n<"))).text, "<\n<");
});

Deno.test("a reply says why it ended", async () => {
  const stopWhen = (text) => text.endsWith("stop");
  const texts = ["done", "x ".repeat(50), "one stop two"];
  const decoded = await Promise.all(texts.map((t) => reply(scripted(t), undefined, { stopWhen })));
  assert.deepEqual(decoded.map(({ finish }) => finish), ["end", "length", "stop"]);
  assert.deepEqual([decoded[1].usage.outputTokens, decoded[2].text], [20, "one stop"]);
});

Deno.test("streaming never shows half a character, and a signal ends it", async () => {
  const drafts = [], stop = new AbortController();
  const onText = (text) => drafts.push(text) === 2 && stop.abort();
  const decoding = reply(scripted("🌶! and more"), undefined, { onText, signal: stop.signal });
  await assert.rejects(decoding, { name: "AbortError" });
  assert.deepEqual(drafts, ["🌶", "🌶!"]);
});

Deno.test("a request that comes late joins the batch, and a failure spoils only its own", async () => {
  const batches = [];
  let late;
  const ask = batched(async (questions) => {
    if (batches.push(questions.toSorted()) === 1) late = thrice("b");
    await sleep(5);
    if (questions.includes("bad")) throw new Error("refused");
    return questions.map((question) => question + "!");
  });
  const thrice = async (text) => ask(await ask(await ask(text)));
  assert.deepEqual([await thrice("a"), await late], ["a!!!", "b!!!"]);
  assert.deepEqual(batches, [["a"], ["a!", "b"], ["a!!", "b!"], ["b!!"]]);
  await assert.rejects(ask("bad"), /refused/);
  assert.equal(await ask("good"), "good!");
});

Deno.test("a call's fixed words are computed ahead, and never chosen for the model", async () => {
  const passesFor = async (text, toolNames) => {
    const script = [1, ...tokenizer.encode(text), tokenizer.endToken.id];
    const tools = toolNames.map((name) => ({ function: { name, parameters: {} } }));
    const cached = [];
    let passes = 0;
    const offer = batched((sequences) => {
      passes += sequences.some((ids) => !cached.some((old) => `${old},`.startsWith(`${ids},`)));
      cached.push(...sequences);
      return Promise.resolve(sequences.map((ids) => [[script[ids.length], 0]]));
    });
    const reply = await decode(offer, tokenizer, { prompt: [1], tools }, { maxNewTokens: 40 });
    assert.equal(reply.text, text);
    return passes;
  };
  const [call, names] = ['<tool_call>\n{"name": "web_search",', ["web_search", "calendar"]];
  assert.deepEqual([await passesFor(call, []), await passesFor(call, names)], [15, 4]);
  await passesFor('<tool_call>{"name": "web_site"}', names);
});
