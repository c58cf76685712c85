import assert from "node:assert/strict";
import { dirname } from "node:path";
import { runEpisode } from "../../lib/agents/tool_loop.ts";
import { jsonLines } from "../../lib/base/files.ts";
import { evaluate, openChat, serve } from "../../lib/mod.ts";
import { passagesOf } from "../../lib/tools/passages.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { SearchIndex } from "../../lib/tools/search_index.ts";
import { lightModel, newProject, tempFile, user } from "../helpers.ts";
import { HANDBOOK, OFF_TOPIC } from "../tools/handbook.ts";

const QUESTION = "How long is the notice period when I resign?";
const odds = (chance) => chance / (1 - chance);
const near = (a, b) => assert.ok(Math.abs(Math.log(a / b)) < 0.1, `${a} is not ${b}`);

Deno.test("a user's documents cover a question on them, and the starter corpus never does", async () => {
  const own = new SearchIndex(passagesOf(HANDBOOK, "handbook.md"));
  assert.ok(await own.covers(QUESTION));
  const tooLong = `${QUESTION} ${Array.from({ length: 70 }, (_, n) => `w${n}`).join(" ")}`;
  for (const text of [...OFF_TOPIC, "?", tooLong]) {
    assert.equal(await own.covers(text), false, text);
  }
  const mixed = [...passagesOf(HANDBOOK, "invented/a.md"), ...passagesOf("Tides turn.", "b.md")];
  assert.equal(await new SearchIndex(mixed).covers(QUESTION), false);
});

Deno.test("chat, evaluation and the server all raise the odds of a call where the documents match", async () => {
  const { project } = await newProject({
    training: { base_model: await lightModel(), bf16: false },
    tool: { corpus: dirname(tempFile(HANDBOOK, "handbook.md")) },
    chat: { max_new_tokens: 2 },
    evaluation: { max_new_tokens: 2 },
  });
  const questions = [QUESTION, OFF_TOPIC[0]];
  const file = tempFile(jsonLines(questions.map((question) => ({ question, answer: "x" }))));
  const { rows } = await evaluate(project, { models: ["base"], benchmark: `local:${file}` });
  await using chat = await openChat(project, { model: "base" });
  await using server = await serve(project, { port: 0, models: ["base"] });
  for (const [at, question] of questions.entries()) {
    const [own] = await chat.model.callProbabilities([
      chat.model.prompt([user(question)], builtInSpecs()),
    ]);
    const body = JSON.stringify({ model: "base", messages: [user(question)] });
    const response = await fetch(`${server.url}/v1/chat/completions`, { method: "POST", body });
    chat.reset();
    const chances = [
      (await chat.say(question)).callProbability,
      rows.base[at].call_probability,
      (await response.json()).tooltutor.call_probability,
    ];
    for (const chance of chances) near(odds(chance), odds(own) * (at ? 1 : 100));
    const asked = { tools: builtInSpecs(), favoured: "calendar", maxNewTokens: 2 };
    const reply = (threshold) => chat.model.chat([user(question)], { ...asked, threshold });
    assert.match((await reply(own * 10)).text, /^<tool_call>\n\{"name": "calendar"/);
    assert.doesNotMatch((await reply(own * 1000)).text, /^<tool_call>/);
  }
});

Deno.test("a look at the documents that fails costs no reply, and one that hangs obeys Stop", async () => {
  const reply = { text: "Hi.", content: "Hi.", calls: [], finish: "end" };
  const episode = (covers, signal) =>
    runEpisode([user("Hello")], {
      ...{ ask: () => reply, maxRounds: 1, replyLimit: {}, looksFirst: true, signal },
      toolbox: { specs: [], canRun: () => true, documents: { tool: "web_search", covers } },
    });
  assert.equal((await episode(() => Promise.reject(new Error("offline")))).answer, "Hi.");
  const stop = new AbortController();
  const waiting = episode(() => new Promise(() => {}), stop.signal);
  stop.abort(new Error("stopped"));
  await assert.rejects(waiting, /stopped/);
});
