import assert from "node:assert/strict";
import { z } from "zod";
import { runEpisode } from "../../lib/agents/tool_loop.ts";
import { costOf } from "../../lib/models/cached.ts";
import { LIST_PRICES } from "../../lib/models/defaults.ts";
import { defineTool } from "../../lib/tools/tool.ts";
import { toolboxOf } from "../../lib/tools/toolbox.ts";
import { refusal, says, user } from "../helpers.ts";
import { OPENAI, openWith, testBothWays } from "./hosted_services.ts";
import { openAIError, serveOpenAI } from "./stand_ins/openai.ts";
import { RETIRED } from "./stand_ins/openai_models.ts";
import { USAGE } from "./stand_ins/server.ts";

const weather = defineTool({
  name: "sky.now",
  description: "The weather in a city.",
  parameters: z.object({ city: z.string(), unit: z.string().optional() }),
  run: ({ city }) => `Sunny in ${city}`,
});
const tools = [weather.spec];
const ASK = [{ role: "system", content: "Be brief." }, user("Weather?")];
const callFor = (city) => ({ name: "sky_now", arguments: { city } });
const inTurn = (...replies) => () => replies.shift();
const test = (name, work) => testBothWays(name, [OPENAI], (_, way) => work(way));

// The client is given OpenAI's own address, and its requests are turned to the loopback server.
let standIn;
const loopbackFetch = fetch;
globalThis.fetch = (url, init) =>
  loopbackFetch(String(url).replace("https://api.openai.com", standIn), init);

async function atOpenAI(name, script, { gateway, ...options } = {}) {
  const server = serveOpenAI(script);
  standIn = server.url;
  const env = gateway ? server.env : { ...server.env, OPENAI_BASE_URL: "" };
  const open = () => openWith(env, `openai:${name}`, options);
  return { ...server, open, model: await open() };
}

const episode = (model, history, way) =>
  runEpisode(history, {
    ask: ({ messages, ...request }) =>
      model.chat(messages, { temperature: 0.2, maxNewTokens: 50, ...way, ...request }),
    toolbox: toolboxOf([weather]),
    maxRounds: 3,
    replyLimit: { tokens: 50, setting: "chat.max_new_tokens" },
  });

const twoRounds = () =>
  inTurn(
    { text: "Looking.", calls: [callFor("Oslo"), callFor("Lima")] },
    { calls: [callFor("Pune")] },
    "All sunny.",
    "Still sunny.",
  );

test("OpenAI is asked through Responses, and stores nothing", async (way) => {
  await using server = await atOpenAI("gpt-6-luna", () => " Hello, 世界 🌍\nEND more");
  const options = { ...way, tools, threshold: 1, temperature: 0.2, maxNewTokens: 1, stop: ["END"] };
  const { text, finish, usage } = await server.model.chat(ASK, options);
  assert.deepEqual([text, finish, usage], [" Hello, 世界 🌍\n", "stop", USAGE]);
  const { stream: _, ...sent } = server.requests[0];
  assert.deepEqual(sent, {
    model: "gpt-6-luna",
    store: false,
    input: ASK,
    max_output_tokens: 16,
    temperature: 0.2,
    reasoning: { effort: "none" },
    tools: [{ type: "function", ...weather.spec.function, name: "sky_now", strict: false }],
    tool_choice: "none",
  });
});

for (const gateway of [false, true]) {
  const where = gateway ? "behind a gateway" : "at OpenAI";
  test(`a model that must reason calls tools ${where}, and gets its reasoning back`, async (way) => {
    await using server = await atOpenAI("gpt-6-astra", twoRounds(), { gateway });
    const { messages, problem } = await episode(server.model, ASK, way);
    assert.deepEqual([problem, messages.at(-1)], [undefined, says("All sunny.")]);
    const { input, reasoning } = server.requests.at(-1);
    assert.deepEqual(reasoning, { effort: "low" });
    assert.deepEqual(input.slice(2).map((item) => item.output ?? item.phase ?? item.type), [
      ...["reasoning", "commentary", "function_call", "function_call"],
      ...["Sunny in Oslo", "Sunny in Lima", "reasoning", "function_call", "Sunny in Pune"],
    ]);
    // As after a kill, when the earlier replies come from the cache.
    const later = await episode(await server.open(), [...ASK, ...messages, user("Now?")], way);
    assert.deepEqual(later.messages, [says("Still sunny.")]);
  });
}

test("each model reasons as little as it can, or as much as it is told", async (way) => {
  const cases = [["gpt-4.1"], ["gpt-6-astra", , "low"], ["gpt-6-luna", "high", "high"]];
  for (const [name, reasoningEffort, expected] of cases) {
    await using server = await atOpenAI(name, () => "ok", { reasoningEffort });
    const chat = () => server.model.chat(ASK, { ...way, temperature: 0 });
    await Promise.all([chat(), chat()]);
    server.requests.length = 0;
    await chat();
    assert.deepEqual(server.requests.map((body) => body.reasoning?.effort), [expected]);
  }
  await using server = await atOpenAI("gpt-6-astra", () => "ok", { reasoningEffort: "none" });
  const { message, scope } = await server.model.chat(ASK, way).then(assert.fail, (error) => error);
  assert.match(message, /Change teacher\.reasoning_effort.*Supported values are: 'low'/);
  assert.equal(scope, "account");
});

test("refused, filtered, empty and cut-off responses are the turn's problem", async (way) => {
  const cases = [
    [{ refusal: "I can't help." }, /declined to reply: I can't help\.$/],
    [{ filtered: true, text: "Half" }, /declined to reply: .*filter/],
    [{}, /wrote nothing/],
    [{ cutOff: true }, /cut off at 50 tokens/],
    [{ calls: [callFor("Os")], cutOff: true }, /cut off at 50 tokens/],
  ];
  await using server = await atOpenAI("gpt-6-astra", inTurn(...cases.map(([reply]) => reply)));
  const history = [];
  for (const [, expected] of cases) {
    history.push(user("Weather?"));
    const { messages, problem } = await episode(server.model, history, way);
    assert.match(problem.message, expected);
    history.push(...messages);
  }
});

test("a failed response is an error, and is retried if the fault is the service's", async (way) => {
  const failed = (code) => ({ error: { code, message: "It failed." } });
  const script = inTurn(failed("server_error"), "Hi", failed("invalid_prompt"), "Never");
  await using server = await atOpenAI("gpt-6-luna", script);
  assert.equal((await server.model.chat(ASK, way)).text, "Hi");
  assert.match(await refusal(() => server.model.chat(ASK, way)), /was rejected.*It failed/);
});

test("the prompt cache's reads and writes are priced", async (way) => {
  const cacheUsage = { cached_tokens: 5, cache_write_tokens: 4 };
  await using server = await atOpenAI("gpt-6-luna", () => ({ text: "Hi", cacheUsage }));
  const { usage } = await server.model.chat(ASK, way);
  const expected = 2 * 0.1 + 5 * 0.01 + 4 * 0.125 + 7 * 0.5;
  assert.ok(Math.abs(1e6 * costOf(usage, LIST_PRICES["openai:gpt-6-luna"]) - expected) < 1e-9);
});

Deno.test("streamed text only grows, over several messages, and a broken stream is an error", async () => {
  const reply = { remark: "One moment.", text: "It is sunny in every city that I know of." };
  for (const breaks of [undefined, "closes", "errs", "garbles"]) {
    await using server = await atOpenAI("gpt-6-luna", () => ({ ...reply, breaks }));
    const shown = [];
    const chat = () => server.model.chat(ASK, { onText: (text) => shown.push(text) });
    const whole = `${reply.remark}\n\n${reply.text}`;
    if (breaks) assert.match(await refusal(chat), /broke off/);
    else assert.deepEqual([(await chat()).text, shown.at(-1)], [whole, whole]);
    assert.ok(shown.length > 3 && shown.every((text) => whole.startsWith(text)));
  }
});

Deno.test("a retired model, or a key that may not use Responses, says what to set", async () => {
  const scopes = openAIError(401, "Insufficient permissions. Missing scopes: api.responses.write.");
  const cases = [
    [RETIRED, /retired, set teacher\.model, evaluation\.judge_model .* such as openai:gpt-/],
    ["gpt-6-luna", /Give OPENAI_API_KEY the permission to write Responses/],
  ];
  for (const [name, expected] of cases) {
    await using server = await atOpenAI(name, () => scopes);
    assert.match(await refusal(() => server.model.chat(ASK)), expected);
  }
});
