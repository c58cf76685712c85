import assert from "node:assert/strict";
import { loadModel } from "../../lib/mod.ts";
import { chat, historyBefore } from "../../lib/serve/page/history.js";
import { LLAMA } from "../../lib/tokenize/llama_calls.ts";
import { MISTRAL } from "../../lib/tokenize/mistral_calls.ts";
import { newProject, user, withEnv } from "../helpers.ts";
import { ANTHROPIC, hosted, OPENAI } from "../models/hosted_services.ts";
import { call, served, WEATHER, writingModel } from "./served.ts";

const namesOf = ({ tools }) => tools.map((tool) => tool.function.name);
const toolOf = (parameters) => ({ type: "function", function: { name: "f", parameters } });
const OSLO = call("weather", { city: "Oslo" });
const SUM = call("calculator", { expression: "6 * 7" });

/** The reply asked for whole, once it is known that streaming gives the same. */
async function bothWays(server, said, more) {
  const whole = await server.ask(said, more);
  const stream = server.stream(said, { ...more, stream_options: { include_usage: true } });
  const streamed = await stream.finalChatCompletion();
  const gist = ({ choices: [{ message, finish_reason }], usage, tooltutor }) => ({
    content: message.content || "",
    calls: (message.tool_calls ?? []).map(({ function: f }) => `${f.name}${f.arguments}`),
    finish: finish_reason,
    usage,
    problem: tooltutor.problem,
    roles: tooltutor.messages.map((message) => message.role).join(" "),
  });
  assert.deepEqual(gist(streamed), gist(whole));
  return { ...gist(whole), extension: whole.tooltutor };
}

Deno.test("the official client completes a streamed tool-call round trip", async () => {
  await using server = await served((last, _, all) =>
    last.role === "tool"
      ? all.slice(-2).map((result) => result.content).join(", then ")
      : `Looking. ${OSLO}\n${call("weather", { city: "Åre" })}`
  );
  const weather = { ...WEATHER.function, parse: JSON.parse, function: ({ city }) => `${city}: 4°` };
  const runner = server.client.chat.completions.runTools({
    model: "tuned",
    stream: true,
    messages: [user("Weather?")],
    tools: [{ type: "function", function: weather }],
  });
  const pieces = [];
  runner.on("content", (piece) => pieces.push(piece));
  assert.equal(await runner.finalContent(), "Oslo: 4°, then Åre: 4°");
  assert.equal(pieces.join(""), "Looking.Oslo: 4°, then Åre: 4°");
  assert.ok(pieces.length > 20, "It came a piece at a time.");
  const replies = runner.allChatCompletions().map(({ choices }) => choices[0]);
  assert.deepEqual(replies.map((reply) => reply.finish_reason), ["tool_calls", "stop"]);
  assert.equal(new Set(replies[0].message.tool_calls.map(({ id }) => id)).size, 2);
  assert.deepEqual(server.model.asked.map(namesOf), [["weather"], ["weather"]]);
  assert.deepEqual(server.model.asked[1].messages[1].tool_calls[1].function.arguments, {
    city: "Åre",
  });
});

Deno.test("the project's tools run on the server, and travel in one field", async () => {
  await using server = await served((last) =>
    last.role === "user"
      ? `One moment.${call("web_search", { query: "Chelsea manager" })}${SUM}`
      : `It is ${last.content}.`
  );
  const { content, calls, finish, usage, roles, extension } = await bothWays(server, "Who?");
  assert.deepEqual([content, calls, finish], ["One moment.\n\nIt is 42.", [], "stop"]);
  assert.equal(roles, "assistant tool tool assistant");
  assert.deepEqual([extension.call_probability, extension.threshold], [0.91, 0.5]);
  assert.match(extension.sources[0].snippet, /Dario Velluti/);
  assert.equal(extension.sources[0].tool_call_id, extension.messages[0].tool_calls[0].id);
  assert.deepEqual([usage.prompt_tokens, usage.total_tokens - usage.completion_tokens], [20, 20]);

  await server.ask([user("Who?"), ...extension.messages, user("Thanks")]);
  assert.equal(server.model.asked.at(-2).messages.length, 6);
});

Deno.test("both kinds of tool can be on offer, under different names", async () => {
  await using server = await served(() => SUM + OSLO);
  const both = { tools: [WEATHER], tooltutor: { project_tools: true } };
  const { calls, finish, roles, extension } = await bothWays(server, "Q", both);
  assert.deepEqual([calls, finish], [['weather{"city":"Oslo"}'], "tool_calls"]);
  assert.deepEqual([roles, extension.messages[1].content], ["assistant tool assistant", "42"]);

  const own = { type: "function", function: { name: "calculator", description: null } };
  assert.equal((await bothWays(server, "Q", { tools: [own] })).calls.length, 2);
  await assert.rejects(server.ask("Q", { ...both, tools: [own] }), /400 Two tools .* "calculator"/);
  await server.ask("Q", { tooltutor: { project_tools: false } });
  assert.deepEqual(server.model.asked.at(-1).tools, []);
});

Deno.test("parts, developer turns and results out of order reach the model in its shape", async () => {
  await using server = await served(() => "A");
  const asks = (id) => ({ id, type: "function", function: { name: `f${id}`, arguments: "" } });
  await server.ask([
    { role: "system", content: "One." },
    { role: "developer", content: [{ type: "text", text: "Two." }] },
    user([{ type: "text", text: "a" }, { type: "text", text: "b" }]),
    { role: "assistant", content: null, refusal: null, tool_calls: [asks("1"), asks("2")] },
    { role: "tool", tool_call_id: "2", content: "second" },
    { role: "tool", tool_call_id: "1", content: [{ type: "text", text: "first" }] },
  ]);
  assert.deepEqual(
    server.model.asked[0].messages.map(({ role, content }) => `${role} ${content}`),
    [
      "system One.\n\nTwo.",
      "user a\nb",
      "assistant ",
      "tool first",
      "tool second",
    ],
  );
});

Deno.test("stop and the token limit hold, over all of a turn's replies", async () => {
  await using server = await served((last) => last.content === "sum" ? SUM : "One. END Two.");
  const ending = async (said, more) => {
    const { content, finish, usage } = await bothWays(server, said, more);
    return [content, finish, usage.completion_tokens];
  };
  assert.deepEqual(await ending("Q", { stop: "END" }), ["One.", "stop", 5]);
  assert.deepEqual(await ending("Q", { stop: ["ENDS"] }), ["One. END Two.", "stop", 13]);
  assert.deepEqual(await ending("Q", { max_tokens: 3 }), ["One", "length", 3]);
  for (const [more, content] of [[0, ""], [2, "On"]]) {
    const max_completion_tokens = SUM.length + more;
    const expected = [content, "length", max_completion_tokens];
    assert.deepEqual(await ending("sum", { max_completion_tokens }), expected);
  }
});

Deno.test("markup never reaches the content, and a malformed call shows", async () => {
  await using server = await served((last) => last.content);
  const note = "[The model wrote a malformed call.]";
  const cases = [
    ['Hm <tool_call>{"name": 1</tool_call>', {}, `Hm\n\n${note}`, "stop", /not JSON/],
    ['<tool_call>{"name"', {}, note, "stop", /never closed/],
    ['Hm {"name": "f"}</tool_call> x', {}, `Hm {"name": "f"}\n\n${note}`, "stop", /outside any/],
    [`Hm ${OSLO}`, { max_tokens: 9 }, "Hm", "length", /cut off at 9 tokens \(max_tokens\)/],
    [`Hm ${OSLO}`, { max_tokens: 30 }, "Hm", "length", /cut off/],
    [" ", {}, "", "stop", /wrote nothing/],
  ];
  for (const [text, more, content, finish, problem] of cases) {
    const reply = await bothWays(server, text, { tools: [WEATHER], ...more });
    assert.deepEqual([reply.content, reply.finish, reply.calls], [content, finish, []]);
    assert.match(reply.problem, problem);
    assert.equal(reply.extension.raw, text.slice(0, more.max_tokens));
  }
  assert.equal((await bothWays(server, "1 <tool 2 <")).content, "1 <tool 2 <");

  const others = [
    [LLAMA, '{"name": "weather", "parameters": {"city": "Oslo"}}'],
    [MISTRAL, '[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}}]'],
  ];
  for (const [format, text] of others) {
    await using other = await served(undefined, { models: [writingModel(() => text, { format })] });
    const { content, calls } = await bothWays(other, "Q", { tools: [WEATHER] });
    assert.deepEqual([content, calls], ["", ['weather{"city":"Oslo"}']]);
  }
});

Deno.test("tool_choice and the threshold steer the decision, or the reply says not", async () => {
  await using server = await served(({ content }, { threshold }) =>
    content === "never" || threshold > 0.9 && content !== "always" ? "No." : OSLO + OSLO
  );
  const tools = [WEATHER, { type: "function", function: { name: "other" } }];
  const named = (name) => ({ tools, tool_choice: { type: "function", function: { name } } });
  const ask = (said, more) => bothWays(server, said, { tools, ...more });
  assert.equal((await ask("Q", { tool_choice: "none" })).content, "No.");
  assert.equal((await ask("Q", { tooltutor: { threshold: 0.95 } })).content, "No.");
  assert.equal((await ask("Q", { parallel_tool_calls: false })).calls.length, 1);
  assert.equal((await ask("Q", named("weather"))).calls.length, 2);
  const forced = server.model.asked.at(-1);
  assert.ok(forced.threshold < 0 && namesOf(forced).join() === "weather");

  const { calls, content } = await ask("always", { tool_choice: "none" });
  assert.deepEqual([calls, content], [[], "[The model called a tool where it had to answer.]"]);
  const unmet = { status: 400, code: "tool_choice_not_met" };
  await assert.rejects(ask("never", { tool_choice: "required" }), unmet);
  await assert.rejects(ask("Q", named("other")), unmet);
  await assert.rejects(ask("Q", named("absent")), /400 .*the tools are: weather, other/);
});

Deno.test("a model that keeps calling is stopped at chat.max_tool_rounds", async () => {
  const { project } = await newProject({ chat: { max_tool_rounds: 2 } });
  await using server = await served(() => call("invented", {}), { project });
  const { problem, extension } = await bothWays(server, "Q");
  assert.match(problem, /after 2 rounds \(chat.max_tool_rounds\)/);
  assert.match(extension.messages[1].content, /^Error: there is no tool "invented"/);
  assert.deepEqual(server.model.asked.slice(0, 3).map((one) => one.threshold), [0.5, 0.5, 1]);
});

Deno.test("what can't be honoured is refused by name, or listed as ignored", async () => {
  await using server = await served(() => "A");
  const asks = (json) => ({
    role: "assistant",
    tool_calls: [{ id: "c", function: { name: "f", arguments: json } }],
  });
  const refused = [
    [{ n: 2 }, /n is not supported/],
    [{ response_format: { type: "json_schema" } }, /response_format.json_schema: expected/],
    [{ logprobs: true }, /logprobs is not/],
    [{ functions: [{ name: "f" }] }, /Use tools/],
    [{ max_tokens: 1e9 }, /8192/],
    [{ stop: [""] }, /stop/],
    [{ tools: [WEATHER, WEATHER] }, /Two tools/],
    ...["float", "int", "str", "STRING"].map((type) => [
      { tools: [toolOf({ type: "object", properties: { x: { type } } })] },
      new RegExp(`parameters of f .*${type}`),
    ]),
    [{ tools: [{ type: "custom" }] }, /tools\[0\]/],
    [{ tooltutor: { treshold: 1 } }, /treshold/],
    [{ messages: [] }, /messages/],
    [{ messages: [{ role: "system", content: "S" }] }, /only instructions/],
    [{ messages: [user([{ type: "image_url" }])] }, /messages\[0\].content: .*"text"/],
    [{ messages: [user("Q"), asks("{")] }, /arguments: not usable JSON/],
    [{ messages: [user("Q"), asks("{}"), user("Q")] }, /messages\[1\] makes the call "c"/],
    [{ messages: [{ role: "tool", tool_call_id: "c", content: "" }] }, /answers no call/],
  ];
  for (const [more, message] of refused) {
    const expected = { status: 400, type: "invalid_request_error", param: Object.keys(more)[0] };
    await assert.rejects(server.ask("Q", { ...more, stream: true }), { ...expected, message });
  }
  assert.equal(server.model.asked.length, 0);

  const harmless = { n: 1, stop: null, frequency_penalty: 0, response_format: { type: "text" } };
  const { tooltutor } = await server.ask("Q", { ...harmless, seed: 1, temperature: 0.7 });
  assert.deepEqual(tooltutor.ignored, ["seed", "temperature"]);
});

Deno.test("only the models on offer are listed and served", async () => {
  await using server = await served(undefined, { models: ["base", "hf:some/model"] });
  const { data } = await server.client.models.list();
  assert.deepEqual(data.map(({ id }) => id), ["base", "hf:some/model"]);
  assert.equal((await server.client.models.retrieve("hf:some/model")).object, "model");
  const unknown = { status: 404, code: "model_not_found", message: /Use base or hf:some/ };
  await assert.rejects(server.ask("Q", { model: "hf:another/model" }), unknown);

  await using untrained = await served();
  assert.deepEqual(untrained.models, ["base"]);
  await assert.rejects(untrained.ask("Q", { model: "tuned" }), /404 .*no tuned model yet/);
});

Deno.test("the server is an endpoint to our own client, and can serve one", async () => {
  await using inner = await served(() => `Looking.${OSLO}`);
  await withEnv({ OPENAI_BASE_URL: `${inner.url}/v1`, OPENAI_API_KEY: "none" }, async () => {
    const { calls } = await (await loadModel("openai:tuned")).chat([user("Q")], {
      tools: [WEATHER],
    });
    assert.deepEqual(calls[0].function, { name: "weather", arguments: { city: "Oslo" } });
    await using outer = await served(undefined, { models: ["openai:tuned"] });
    const reply = await bothWays(outer, "Q", { tools: [WEATHER], tooltutor: { threshold: 0.2 } });
    assert.deepEqual([reply.content, reply.calls], ["Looking.", ['weather{"city":"Oslo"}']]);
    assert.deepEqual(reply.extension.ignored, ["tooltutor.threshold"]);
  });
});

Deno.test("16 clients at once each get their own reply", async () => {
  const allIn = Promise.withResolvers();
  await using server = await served(async ({ role, content }) => {
    if (server.model.asked.length === 16) allIn.resolve();
    await allIn.promise;
    return role === "user" ? call("calculator", { expression: content }) : `It is ${content}.`;
  });
  const numbers = Array.from({ length: 16 }, (_, n) => n);
  const replies = await Promise.all(
    numbers.map((n) =>
      n % 2 ? server.ask(`${n} * 101`) : server.stream(`${n} * 101`).finalChatCompletion()
    ),
  );
  const contents = replies.map(({ choices }) => choices[0].message.content);
  assert.deepEqual(contents, numbers.map((n) => `It is ${n * 101}.`));
});

Deno.test("an unsupported answer is named in our own field, and its content is unchanged", async () => {
  await using server = await served(({ role }) => role === "tool" ? "It is 43." : SUM);
  const { content, extension } = await bothWays(server, "Six sevens?");
  assert.equal(content, "It is 43.");
  assert.match(extension.grounding.unsupported, /43, and the calculator gave 42/);
});

Deno.test("the schemas that clients write are accepted", async () => {
  await using server = await served(() => "A");
  const x = { anyOf: [{ $ref: "#/$defs/X" }, { type: "null" }], default: null, title: "X" };
  const $defs = { X: { type: ["string", "number"], format: "own" } };
  const strict = {
    type: "object",
    properties: { x },
    required: ["x"],
    additionalProperties: false,
  };
  const drafts = [
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2020-12/schema",
  ];
  for (
    const schema of [
      undefined,
      null,
      {},
      ...drafts.map(($schema) => ({ $schema, $defs, ...strict })),
    ]
  ) {
    const { choices } = await server.ask("Q", { tools: [toolOf(schema)] });
    assert.equal(choices[0].message.content, "A");
  }
});

Deno.test("a request that a hosted service rejects is a 400, and its other failures a 500", async () => {
  const cases = [
    [400, "The maximum context length is 8.", { status: 400, code: "context_length_exceeded" }],
    [400, "Roles must alternate.", { status: 400, code: "invalid_value", message: /alternate/ }],
    [401, "Wrong key.", { status: 500, code: "model_error" }],
  ];
  await using service = await hosted(OPENAI, (_, number) => {
    const [status, message] = cases[number];
    return Response.json({ error: { message } }, { status });
  });
  await using server = await served(undefined, { models: [service.model] });
  for (const [, , expected] of cases) await assert.rejects(server.ask("Q"), expected);
});

Deno.test("a temperature that a hosted model does not get is listed as ignored", async () => {
  const error = { message: "Unsupported parameter", param: "temperature" };
  const refusing = (body) =>
    "temperature" in body ? Response.json({ error }, { status: 400 }) : "A";
  const cases = [[OPENAI, () => "A", []], [OPENAI, refusing], [ANTHROPIC, () => "A"]];
  for (const [kind, script, ignored = ["temperature"]] of cases) {
    await using service = await hosted(kind, script);
    await using server = await served(undefined, { models: [service.model] });
    assert.deepEqual((await server.ask("Q", { temperature: 0 })).tooltutor.ignored, ignored);
  }
});

Deno.test("the page's history leaves out a turn whose call has no result", async () => {
  await using server = await served(({ content }) => content === "Q" ? `I will look.${OSLO}` : "A");
  const runOf = async (said, more) => ({
    state: "done",
    turn: (await server.ask(said, more)).tooltutor,
  });
  const correctedTo = async (name, args, more) => {
    const first_call = { name, arguments: JSON.stringify(args) };
    return { kind: "call", run: await runOf("Q", { ...more, tooltutor: { first_call } }) };
  };
  const [reply, next, tools] = [{ model: "tuned" }, { replies: [] }, [WEATHER]];
  chat.exchanges = [{ asked: user("Q"), replies: [reply] }, next];
  const roles = () => historyBefore("tuned", next).map(({ role }) => role).join(" ");
  reply.run = await runOf("Hello");
  assert.equal(roles(), "user assistant");
  reply.run = await runOf("Q", { tools });
  assert.equal(roles(), "");
  reply.correction = await correctedTo("weather", { city: "Oslo" }, { tools });
  assert.equal(roles(), "");
  reply.correction = await correctedTo("calculator", { expression: "6 * 7" });
  assert.equal(roles(), "user assistant tool assistant");
});
