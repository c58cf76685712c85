import assert from "node:assert/strict";
import { TooltutorError } from "../../lib/base/errors.ts";
import { user } from "../helpers.ts";
import { runClients } from "./run_clients.ts";
import { call, served, untilAborted, WEATHER } from "./served.ts";

const PATH = "/v1/responses";
const TOOLS = [{ type: "function", ...WEATHER.function }];
const OSLO = call("weather", { city: "Oslo" });

const respond = (server, input, more) =>
  server.client.responses.create({ model: "tuned", input, ...more });

/** The response asked for whole, once it is known that streaming gives the same. */
async function bothWays(server, input, more) {
  const whole = await respond(server, input, more);
  const stream = server.client.responses.stream({ model: "tuned", input, ...more });
  const events = await Array.fromAsync(stream);
  const gist = ({ output, status, incomplete_details, usage, tooltutor }) => ({
    items: output.map((item) => item.arguments ?? item.content[0].text),
    ending: [status, incomplete_details?.reason],
    tokens: [usage.input_tokens, usage.output_tokens],
    ignored: tooltutor.ignored,
  });
  assert.deepEqual(gist(events.at(-1).response), gist(whole));
  assert.deepEqual(events.map((event) => event.sequence_number), [...events.keys()]);
  const deltas = events.filter(({ type }) => type.endsWith(".delta")).map(({ delta }) => delta);
  assert.equal(deltas.join(""), gist(whole).items.join(""));
  return gist(whole);
}

Deno.test("the AI SDK, the Agents SDK and LangChain each finish a tool round trip", async () => {
  await using server = await served((last, _, all) =>
    last.role === "tool"
      ? all.slice(-2).map((result) => result.content).join(", then ")
      : `Looking. ${OSLO}${call("weather", { city: "Åre" })}`
  );
  const { code, stdout, stderr } = await runClients("round_trips.ts", server);
  assert.equal(code, 0, stderr);
  const answers = Object.entries(JSON.parse(stdout));
  assert.deepEqual([answers.length, server.model.asked.length], [8, 16]);
  for (const [at, [client, answer]] of answers.entries()) {
    assert.equal(answer, "Oslo: 4°, then Åre: 4°", client);
    const { messages } = server.model.asked[2 * at + 1];
    assert.deepEqual(messages.map(({ role, content }) => `${role} ${content}`), [
      "system Be brief.",
      "user Weather?",
      "assistant Looking.",
      "tool Oslo: 4°",
      "tool Åre: 4°",
    ], client);
  }
});

Deno.test("a response has a chat completion's tools, limits and choices", async () => {
  await using server = await served(({ role, content }) =>
    role === "tool" ? `It is ${content}.` : content
  );
  const ask = (input, more) => bothWays(server, input, more);
  const sum = call("calculator", { expression: "6 * 7" });
  assert.deepEqual((await ask(sum)).items, ["It is 42."]);
  assert.deepEqual((await ask(" ")).items, [""]);
  const city = '{"city":"Oslo"}';
  assert.deepEqual((await ask(`Hm ${OSLO}${OSLO}`, { tools: TOOLS })).items, ["Hm", city, city]);

  const one = { parallel_tool_calls: false, tool_choice: { type: "function", name: "weather" } };
  assert.deepEqual((await ask(OSLO + OSLO, { tools: TOOLS, ...one })).items, [city]);
  assert.ok(server.model.asked.at(-1).threshold < 0);

  assert.deepEqual(
    await ask("One two", { max_output_tokens: 3, top_p: 1, text: { verbosity: "low" } }),
    {
      items: ["One"],
      ending: ["incomplete", "max_output_tokens"],
      tokens: [10, 3],
      ignored: ["top_p", "text.verbosity"],
    },
  );
});

Deno.test("a reply can be referred to, unless it was not to be stored", async () => {
  await using server = await served(() => "Hello.");
  const referring = async (store) => {
    const [{ id }] = (await respond(server, "Hi", { store })).output;
    return await respond(server, [user("Hi"), { type: "item_reference", id }, user("And?")]);
  };
  await referring(undefined);
  assert.deepEqual(server.model.asked[1].messages[1], { role: "assistant", content: "Hello." });
  await assert.rejects(referring(false), /400 input\[1\] refers to .*store: false/);
});

Deno.test("what a response can't honour is refused by name", async () => {
  await using server = await served(() => "A");
  const asks = (json) => ({ type: "function_call", call_id: "c", name: "f", arguments: json });
  const result = { type: "function_call_output", call_id: "c", output: "" };
  const refused = [
    [{ previous_response_id: "resp_1" }, /previous_response_id is not .* whole conversation/],
    [{ conversation: "conv_1" }, /conversation is not/],
    [{ prompt: { id: "p" } }, /as instructions/],
    [{ background: true }, /background is not/],
    [{ text: { format: { type: "json_schema", name: "a" } } }, /text.format.schema: expected/],
    [{ top_logprobs: 2 }, /top_logprobs is not/],
    [{ max_output_tokens: 1e9 }, /max_output_tokens: .*8192/],
    [{ tools: [{ type: "web_search" }] }, /tools\[0\].type: .*built-in tools/],
    [{ tools: [...TOOLS, ...TOOLS] }, /Two tools/],
    [{ input: undefined }, /input: expected a string/],
    [{ input: Array(1001).fill(user("Q")) }, /input: .*1000/],
    [{ input: [user([{ type: "input_image" }])] }, /input\[0\].content: .*parts of text/],
    [{ input: [{ type: "reasoning" }] }, /input\[0\].type: expected a message/],
    [{ input: [user("Q"), asks("{")] }, /input\[1\].arguments: not usable JSON/],
    [{ input: [user("Q"), asks("{}")], instructions: "S" }, /input\[1\] makes the call "c"/],
    [{ input: [user("Q"), result] }, /input\[1\] is a result that answers no call/],
  ];
  for (const [more, message] of refused) {
    await assert.rejects(respond(server, "Q", { ...more, stream: true }), { status: 400, message });
  }
  await assert.rejects(respond(server, "Q", { model: "gpt" }), { code: "model_not_found" });
  assert.equal(server.model.asked.length, 0);
});

Deno.test("responses share the guards and the queue, and a client that leaves is stopped", async () => {
  const begun = Promise.withResolvers();
  const script = (_, options) => (begun.resolve(options.signal), untilAborted(options));
  await using server = await served(script, { token: "none", concurrency: 1, queue: 0 });
  const body = { model: "tuned", input: "Q" };
  assert.equal((await server.post(PATH, body)).status, 401);
  assert.equal((await server.post(PATH, body, { origin: "http://localhost:1" })).status, 403);

  const leave = new AbortController();
  const first = server.client.responses.create({ ...body, stream: true }, { signal: leave.signal });
  const signal = await begun.promise;
  await assert.rejects(server.ask("Q"), { status: 429 });
  await assert.rejects(respond(server, "Q"), { status: 429 });
  const stopped = untilAborted({ signal });
  leave.abort();
  await Promise.all([assert.rejects(first), assert.rejects(stopped)]);
});

Deno.test("a failure in mid-stream is the last event", async () => {
  await using server = await served(({ role }) => {
    if (role === "tool") throw new TooltutorError("It broke.");
    return `Wait.${call("calculator", { expression: "1" })}`;
  });
  const stream = await respond(server, "Q", { stream: true });
  await assert.rejects(Array.fromAsync(stream), { code: "model_error", message: /It broke/ });
});
