import assert from "node:assert/strict";
import { openChat } from "../../lib/mod.ts";
import { parseReply } from "../../lib/tokenize/call_format.ts";
import { newProject } from "../helpers.ts";

const { project } = await newProject({ chat: { max_tool_rounds: 2 } });
const call = (name, args) => `<tool_call>${JSON.stringify({ name, arguments: args })}</tool_call>`;

async function scriptedChat(...texts) {
  const asked = [];
  const model = {
    chat(messages, { threshold, signal }) {
      signal.throwIfAborted();
      asked.push({ messages, threshold });
      const text = texts.shift();
      return { ...parseReply(text), text, finish: text.endsWith("…") ? "length" : "end" };
    },
  };
  return { chat: await openChat(project, { model }), asked };
}

Deno.test("tools really run, sources come back, and the next turn sees it all", async () => {
  const { chat, asked } = await scriptedChat(
    call("web_search", { query: "Osaka population" }),
    "2.79 million.",
    call("calculator", { expression: "2.79 * 2" }),
    "5.58 million.",
  );
  const { answer, sources, grounding } = await chat.say("How big is Osaka?");
  assert.equal(answer, "2.79 million.");
  assert.match(sources[0].snippet, /2\.79 million/);
  assert.equal(sources[0].url, "invented/japan.md");
  assert.match(grounding.quotes[0].sentence, /Osaka.*2\.79 million/);
  assert.equal((await chat.say("Double it")).messages[1].content, "5.58");
  const roles = asked.at(-1).messages.map(({ role }) => role).join(" ");
  assert.equal(roles, "user assistant tool assistant user assistant tool");
  chat.reset();
  assert.deepEqual(chat.messages, []);
});

Deno.test("a bad call is fed back, and the rounds are bounded", async () => {
  const { chat, asked } = await scriptedChat(...Array(3).fill(call("nope", {})));
  const { messages, problem } = await chat.say("Hi");
  assert.match(messages[1].content, /^Error: there is no tool "nope"/);
  assert.deepEqual(asked.map(({ threshold }) => threshold), [0.5, 0.5, 1]);
  assert.match(problem, /after 2 rounds/);
});

Deno.test("a malformed, empty or endless reply is a stated problem", async () => {
  const { chat } = await scriptedChat("<tool_call>{oops</tool_call>", "", "and on…");
  for (const expected of [/malformed call/, /wrote nothing/, /cut off.*chat\.max_new_tokens/]) {
    assert.match((await chat.say("Hi")).problem, expected);
  }
});

Deno.test("a stopped turn leaves the history as it was", async () => {
  const { chat } = await scriptedChat("Hello.");
  await chat.say("Hi");
  await assert.rejects(chat.say("More", { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.equal(chat.messages.length, 2);
});
