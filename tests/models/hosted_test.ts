import assert from "node:assert/strict";
import { z } from "zod";
import { runEpisode } from "../../lib/agents/tool_loop.ts";
import { defineTool } from "../../lib/tools/tool.ts";
import { toolboxOf } from "../../lib/tools/toolbox.ts";
import { calls, refusal, result, says, user } from "../helpers.ts";
import {
  ANTHROPIC,
  HF,
  hosted,
  OPENAI,
  SERVICES,
  testBothWays,
  testEach,
} from "./hosted_services.ts";
import { openAIError } from "./stand_ins/openai.ts";
import { USAGE } from "./stand_ins/server.ts";

const weatherTool = (name) =>
  defineTool({
    name,
    description: "The weather in a city.",
    parameters: z.object({ city: z.string() }),
    run: ({ city }) => `${name}: sunny in ${city}`,
  });
const weather = weatherTool("weather");
const tools = [weather.spec];
const LOOP = { tools: [weather], maxToolRounds: 3, maxNewTokens: 50 };
const ASK = [user("Weather?")];
const callFor = (city, name = "weather") => ({ name, arguments: { city } });

/** Each call's city with the result that a request pairs it with, in either protocol. */
function pairsIn({ messages }) {
  const parts = messages.flatMap((m) => Array.isArray(m.content) ? m.content : m.tool_calls ?? m);
  return parts.filter((part) => part.id).map((call) => [
    (call.input ?? JSON.parse(call.function.arguments)).city,
    parts.find((part) => (part.tool_use_id ?? part.tool_call_id) === call.id).content,
  ]);
}

testBothWays("a chat gives text and usage", SERVICES, async (service, way) => {
  await using server = await hosted(service, () => " Hello, 世界 🌍\n");
  const system = { role: "system", content: "Be brief." };
  const reply = await server.model.chat([system, ...ASK], { ...way, maxNewTokens: 30 });
  const text = " Hello, 世界 🌍\n";
  assert.deepEqual(reply, { text, content: text.trim(), calls: [], finish: "end", usage: USAGE });
  const [request] = server.requests;
  assert.equal(server.model.name, service.spec);
  assert.equal(request.model, service.spec.replace(/^.*?:/, ""));
  assert.equal(request.max_tokens, 30);
  assert.equal(Boolean(request.stream), "onText" in way);
  if (service === ANTHROPIC) assert.equal(request.system, "Be brief.");
  else assert.deepEqual(request.messages[0], system);
});

testBothWays(
  "the tool loop runs parallel calls, round after round",
  SERVICES,
  async (service, way) => {
    const replies = [
      { thinking: "Two cities.", text: "Looking.", calls: [callFor("Oslo"), callFor("Lima")] },
      { thinking: "One more.", calls: [callFor("Pune")] },
      "All sunny.",
    ];
    await using server = await hosted(service, (_, number) => replies[number]);
    const { messages, problem } = await runToolLoop(server.model, ASK, { ...LOOP, ...way });
    assert.equal(problem, undefined);
    assert.deepEqual([messages[0].content, messages.at(-1)], ["Looking.", says("All sunny.")]);
    const last = server.requests[2];
    const cities = ["Oslo", "Lima", "Pune"];
    assert.deepEqual(pairsIn(last), cities.map((city) => [city, `weather: sunny in ${city}`]));
    const [sent] = last.tools;
    assert.deepEqual(sent.input_schema ?? sent.function.parameters, tools[0].function.parameters);
    if (service !== ANTHROPIC) return;
    assert.deepEqual(last.messages[1].content.map((block) => block.type), [
      "thinking",
      "redacted_thinking",
      "text",
      "tool_use",
      "tool_use",
    ]);
  },
);

async function runToolLoop(model, history, { tools, maxToolRounds, onMessage, ...settings }) {
  const { messages, problem } = await runEpisode(history, {
    ask: ({ messages, ...request }) => model.chat(messages, { ...settings, ...request }),
    toolbox: toolboxOf(tools),
    maxRounds: maxToolRounds,
    replyLimit: { tokens: settings.maxNewTokens, setting: "chat.max_new_tokens" },
  }, ({ message, reply }) => onMessage?.(message, reply));
  return { messages, problem: problem?.message };
}

testEach("results find their calls by id, or else by order", SERVICES, async (service) => {
  await using server = await hosted(service, () => "ok");
  const asks = (...pairs) => ({
    ...says(""),
    tool_calls: pairs.map(([id, city]) => ({ id, type: "function", function: callFor(city) })),
  });
  const foreignId = "functions.weather:0".repeat(3);
  await server.model.chat([
    ...ASK,
    asks([undefined, "A"], [undefined, "B"]),
    result("a"),
    result("b"),
    user("More?"),
    asks(["x", "C"], ["call00001", "D"], [foreignId, "E"]),
    result("d"),
    { ...result("e"), tool_call_id: foreignId },
    { ...result("c"), tool_call_id: "x" },
    says(""),
    user("Again?"),
    asks(["x", "F"]),
    result("f"),
  ], { tools });
  assert.deepEqual(pairsIn(server.requests[0]), [..."ABCDEF"].map((c) => [c, c.toLowerCase()]));
});

Deno.test("a call with no result, or a result with no call, is refused unsent", async () => {
  await using server = await hosted(OPENAI, () => "ok");
  const chat = (...rest) => refusal(() => server.model.chat([...ASK, ...rest]));
  assert.match(await chat(calls("weather", {}), user("Hm")), /Message 2 makes 1 call.* 0 result/);
  assert.match(await chat(result("r")), /Message 2 .* no call comes before/);
  assert.deepEqual(server.requests, []);
});

testEach("a tool with a dot in its name is called under an alias", SERVICES, async (service) => {
  await using server = await hosted(service, ({ tools }, number) => {
    const names = tools.map((tool) => tool.name ?? tool.function.name);
    return number ? "Done." : { calls: names.map((name) => callFor("Oslo", name)) };
  });
  const tools = ["sky.now", "sky_now"].map(weatherTool);
  await runToolLoop(server.model, ASK, { ...LOOP, tools });
  const results = pairsIn(server.requests[1]).map(([, result]) => result);
  assert.deepEqual(results, ["sky.now: sunny in Oslo", "sky_now: sunny in Oslo"]);
});

testEach("only a threshold of 1 or more has an effect", SERVICES, async (service) => {
  await using server = await hosted(service, () => "ok");
  for (const options of [{ tools, threshold: 0.99 }, { tools, threshold: 1 }, { threshold: 1 }]) {
    assert.ok(!("callProbability" in await server.model.chat(ASK, options)));
  }
  const choices = server.requests.map(({ tool_choice }) => tool_choice?.type ?? tool_choice);
  assert.deepEqual(choices.map((choice) => choice === "none"), [false, true, false]);
});

testBothWays("broken arguments are a malformed call", SERVICES, async (service, way) => {
  // Anthropic's whole replies hold parsed arguments, so only its streams can hold broken JSON.
  const isParsed = service === ANTHROPIC && !way.onText;
  const deep = JSON.parse(`{"a":${"[".repeat(40)}${"]".repeat(40)}}`);
  const cases = [[[1], /object of "arguments"/], [deep, /nests deeper/]];
  if (!isParsed) cases.push(['{"city": "Os', /not JSON/]);
  await using server = await hosted(service, (_, number) => ({
    thinking: "Hm.",
    calls: [callFor("Lima"), { name: "weather", arguments: cases[number][0] }],
  }));
  for (const [written, reason] of cases) {
    const reply = await server.model.chat(ASK, { tools, ...way });
    assert.match(reply.malformed, reason);
    assert.deepEqual(reply.calls.map((call) => call.function), [callFor("Lima")]);
    assert.ok(reply.text.includes(typeof written === "string" ? written : JSON.stringify(written)));
  }
});

testEach("a call with no arguments at all has empty ones", SERVICES, async (service) => {
  await using server = await hosted(service, () => ({ calls: [{ name: "now", arguments: "" }] }));
  const reply = await server.model.chat(ASK, { tools, onText() {} });
  assert.deepEqual(reply.calls.map((call) => call.function), [{ name: "now", arguments: {} }]);
});

Deno.test("streamed calls that share an index are told apart by id", async () => {
  const event = (choice) => `data: ${JSON.stringify({ choices: [choice] })}\n\n`;
  const call = (id) => event({ delta: { tool_calls: [{ index: 0, id, function: callFor(id) }] } });
  const stream = call("A") + call("B") + event({ delta: {}, finish_reason: "stop" });
  await using server = await hosted(OPENAI, () => new Response(stream));
  const reply = await server.model.chat(ASK, { tools, onText() {} });
  assert.deepEqual(reply.calls.map((call) => call.function), [callFor("A"), callFor("B")]);
});

testBothWays(
  "refusals, empty and cut-off replies are the turn's problem",
  SERVICES,
  async (service, way) => {
    const cases = [
      [{ refusal: "I can't help." }, /declined to reply: I can't help\.$/],
      [{ filtered: true, text: "Half" }, /declined to reply: .*(filter|no reason)/],
      [{}, /wrote nothing/],
      [{ thinking: "On and on", cutOff: true }, /cut off at 50 tokens/],
      [{ calls: [callFor("Os")], cutOff: true }, /cut off at 50 tokens/],
    ];
    await using server = await hosted(service, (_, number) => cases[number][0]);
    const history = [];
    const onMessage = (_, reply) => assert.deepEqual([reply.calls, reply.usage], [[], USAGE]);
    for (const [, expected] of cases) {
      history.push(...ASK); // the chat goes on, with the empty turns in it
      const turn = await runToolLoop(server.model, history, { ...LOOP, ...way, onMessage });
      assert.match(turn.problem, expected);
      history.push(...turn.messages);
    }
  },
);

testEach(
  "a stream shows growing text, and never the start of a stop",
  SERVICES,
  async (service) => {
    const texts = ["One, two. Observation: three", "It ends in Obs"];
    await using server = await hosted(service, (_, n) => texts[n], { keepsStop: true });
    for (const expected of ["One, two. ", "It ends in Obs"]) {
      const shown = [];
      const options = { stop: ["Observation:"], onText: (text) => shown.push(text) };
      assert.equal((await server.model.chat(ASK, options)).text, expected);
      assert.equal(shown.at(-1), expected);
      assert.ok(shown.length > 2);
      for (const [index, text] of shown.slice(1).entries()) {
        assert.ok(text.startsWith(shown[index]) && text !== shown[index]);
      }
    }
  },
);

const ACTION = "Action: weather Oslo\n";
const STOP_QUIRKS = { omits: {}, keeps: { keepsStop: true }, refuses: { refuses: ["stop"] } };

for (const [verb, quirks] of Object.entries(STOP_QUIRKS)) {
  const services = verb === "omits" ? SERVICES : [OPENAI, HF];
  testBothWays(
    `nothing invented is kept if the server ${verb} the stop`,
    services,
    async (service, way) => {
      const invented = { text: `${ACTION}Observation: snow`, calls: [callFor("Oslo")] };
      await using server = await hosted(service, () => invented, quirks);
      const options = { ...way, stop: ["Observation:"] };
      const replies = [
        await server.model.chat(ASK, options),
        await server.model.chat(ASK, options),
      ];
      if (service !== ANTHROPIC) replies.push(await server.model.complete("Weather?", options));
      for (const reply of replies) {
        assert.equal(`${reply.text}Observation: sunny`, "Action: weather Oslo\nObservation: sunny");
        assert.deepEqual([reply.calls, reply.usage], [[], USAGE]);
        assert.equal(reply.finish, verb === "omits" && service !== ANTHROPIC ? "end" : "stop");
      }
      const withStop = server.requests.filter((request) => request.stop ?? request.stop_sequences);
      assert.equal(withStop.length, verb === "refuses" ? 1 : replies.length);
    },
  );
}

testBothWays("any number of stops work, white space too", SERVICES, async (service, way) => {
  await using server = await hosted(service, () => "first\n\nsecond");
  const reply = await server.model.chat(ASK, {
    ...way,
    stop: ["", "1", "2", "3", "4", "5", "\n\n"],
  });
  assert.deepEqual([reply.text, reply.finish], ["first", "stop"]);
});

testEach(
  "refused settings are learnt once, even by requests made together",
  [OPENAI, HF],
  async (service) => {
    const refuses = ["stop", "max_tokens", "stream_options", "tools with reasoning"];
    await using server = await hosted(service, () => "ok", { refuses });
    const options = { tools, stop: ["END"], maxNewTokens: 9, onText() {} };
    const replies = await Promise.all([1, 2, 3].map(() => server.model.chat(ASK, options)));
    assert.deepEqual(replies.map((reply) => reply.text), ["ok", "ok", "ok"]);
    server.requests.length = 0;
    await server.model.chat(ASK, options);
    await server.model.chat(ASK, { maxNewTokens: 9 });
    const sent = server.requests.map((body) => [body.max_completion_tokens, body.reasoning_effort]);
    assert.deepEqual(sent, [[9, "none"], [9, undefined]]);
  },
);

Deno.test("a refusal that no retry mends is an error, and other 400s teach nothing", async () => {
  let words = "Function tools with reasoning_effort are not supported.";
  await using server = await hosted(OPENAI, () => openAIError(400, words));
  const chat = () => refusal(() => server.model.chat(ASK, { tools }));
  assert.match(await chat(), /takes no tools.*Choose another model/);
  assert.equal(server.requests.length, 3);
  words = "'max_tokens' is too large for this model's maximum context length.";
  assert.match(await chat(), /too large\. Shorten/);
  assert.equal(server.requests.length, 4);
});

testBothWays("complete continues raw text", [OPENAI, HF], async (service, way) => {
  await using server = await hosted(
    service,
    ({ prompt }) => ({ text: ` ${prompt}!`, cutOff: true }),
  );
  const reply = await server.model.complete("Echo", { ...way, maxNewTokens: 3 });
  assert.deepEqual([reply.text, reply.finish, reply.usage], [" Echo!", "length", USAGE]);
  assert.equal(server.requests[0].max_tokens, 3);
});

const CHAT_ONLY = [OPENAI, ANTHROPIC, { ...HF, spec: "hf-api:org/chat:featherless-ai" }];

testEach(
  "a chat-only model chats, and says what to use for the rest",
  CHAT_ONLY,
  async (service) => {
    const replies = [{ calls: [callFor("Oslo")] }, "Sunny."];
    await using server = await hosted(service, () => replies.shift(), { chatOnly: true });
    const { model } = server;
    assert.match(await refusal(() => model.complete("The")), /Use `chat`, or a local `hf:` model/);
    assert.match(await refusal(() => model.score([1], [2])), /needs a local `hf:` model/);
    assert.match(await refusal(() => model.tokenizer), /needs a local `hf:` model/);
    assert.deepEqual((await runToolLoop(model, ASK, LOOP)).messages.at(-1), says("Sunny."));
  },
);

const MISSING = [OPENAI, { ...HF, spec: "hf-api:org/missing" }];

testEach("a missing model is not taken for a chat-only one", MISSING, async (service) => {
  await using server = await hosted(service, () => openAIError(404, "No.", "model_not_found"));
  assert.match(await refusal(() => server.model.complete("The")), /not found.*Check its name/);
});

testBothWays("thinking in a reply's text is dropped", [OPENAI], async (service, way) => {
  const cases = [
    ["<think>\nOkay.\n</think>\n\nParis.", "Paris."],
    ["\n<think></think>Paris.", "Paris."],
    ["<think>\nOkay, so", ""],
    ["Write <think> and </think>.", "Write <think> and </think>."],
    ["Okay.\n</think>\n\nParis.", "Paris.", "Okay.\n</think>\n\nParis."],
  ];
  await using server = await hosted(service, (_, number) => cases[number][0]);
  for (const [, answer, streamed = answer] of cases) {
    const drafts = [];
    const onText = way.onText && ((draft) => drafts.push(draft));
    const { text, content } = await server.model.chat(ASK, { onText });
    assert.deepEqual([text, content], [answer, answer]);
    assert.ok(drafts.every((draft) => streamed.startsWith(draft)));
    if (onText) assert.equal(drafts.at(-1) ?? "", streamed);
  }
});
