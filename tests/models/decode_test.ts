import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { fillForm, readForm } from "../../lib/models/form.ts";
import { batched } from "../../lib/models/local/batching.ts";
import { decode } from "../../lib/models/local/decode.ts";
import { Drafter } from "../../lib/models/local/drafter.ts";
import { workerEngine } from "../../lib/models/local/engine.ts";
import { CANDIDATES } from "../../lib/models/local/logits.ts";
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

/** Has a stand-in for the worker write `text`, and gives the drafts that it was sent. */
async function draftsFor(
  text,
  { asked = "Hi", names = [], drafter = new Drafter(), ...options } = {},
) {
  const prompt = tokenizer.encode(asked);
  const script = [...prompt, ...tokenizer.encode(text), tokenizer.endToken.id];
  const after = (ids) => {
    const token = ids.every((id, at) => script[at] === id) ? script[ids.length] : SECOND_BEST;
    return Array(CANDIDATES).fill([token, 0]);
  };
  const sent = [];
  const call = (_, { sequences: [ids], drafts: [draft] }) => {
    sent.push(tokenizer.decode([SECOND_BEST, ...draft]).slice("No".length));
    return [[ids, ...draft.map((_, at) => [...ids, ...draft.slice(0, at + 1)])].map(after)];
  };
  const { likeliest } = workerEngine({ call: (...asked) => Promise.resolve(call(...asked)) });
  const tools = names.map((name) => ({ function: { name, parameters: {} } }));
  const reply = await drafter.during(() =>
    decode(likeliest, tokenizer, { prompt, tools }, { maxNewTokens: 40, ...options }, drafter)
  );
  if (!options.stopWhen) assert.equal(reply.text, text);
  return sent;
}

Deno.test("drafts come from tools, the prompt and earlier replies, and choose nothing", async () => {
  const [call, names] = ['<tool_call>\n{"name": "web_search",', ["web_search", "calendar"]];
  const passes = async (...given) => (await draftsFor(...given)).length;
  const drafter = new Drafter();
  assert.ok(await passes(call, { drafter }) >= 15);
  assert.ok(await passes(call, { drafter }) <= 4);
  assert.ok(await passes(call, { names }) <= 5);
  await draftsFor('<tool_call>{"name": "web_site"}', { names, drafter });
  const asked = "It says that the bridge over the river was opened in May.";
  assert.ok(await passes(" the bridge over the river was shut", { asked }) <= 4);
});

Deno.test("a draft stops where the reply would", async () => {
  const [asked, stopWhen] = ["one two three four five", (text) => text.endsWith("four")];
  assert.deepEqual(await draftsFor(" two three four", { asked, stopWhen }), ["", " three"]);
});

Deno.test("a form's value is read as JSON, and one that is cut off is not taken for whole", async () => {
  const filled = async (text, form, maxNewTokens = 100) => {
    const sample = (prompt, _, options) => decode(scripted(text), tokenizer, { prompt }, options);
    const generate = async ([{ prompt }], options) => [await sample(prompt, null, options)];
    const model = { tokenizer, prompt: () => [1], sample, generate };
    const reply = await fillForm(model, [], form, { maxNewTokens });
    return [readForm(reply.text, form), reply.finish];
  };
  const long = "word ".repeat(60).trim();
  const values = [
    ['Who wrote \\"Dune\\"?', 'Who wrote "Dune"?'],
    ["Z\\u00fcrich", "Zürich"],
    ["C:\\data", "C:\\data"],
    [long, long],
  ];
  for (const [written, value] of values) {
    assert.deepEqual(await filled(`${written}"} More`, { q: "text" }), [{ q: value }, "end"]);
    assert.deepEqual(await filled(`${written}"]}`, { q: 1 }), [{ q: [value] }, "end"]);
  }
  assert.deepEqual(await filled(`} ${long}"}`, { q: "text" }, 20), [undefined, "length"]);
  const reason = `${"word ".repeat(48).trim()}…`;
  assert.deepEqual(await filled(`${long}"}`, { reason: "text" }), [{ reason }, "end"]);
});
