import assert from "node:assert/strict";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { TooltutorError } from "../../lib/mod.ts";
import { EXTENSION_ORIGIN } from "../../lib/serve/guard.ts";
import { refusal, until, user, withEnv } from "../helpers.ts";
import { served, untilAborted } from "./served.ts";

const CHAT = "/v1/chat/completions";
const HELLO = { model: "tuned", messages: [user("Hello")] };
const TOKEN = "a-token-for-this-test";
const outcome = ({ status, error }) => [status, error?.code].join(" ").trim();

/** `fetch` would not send another Host. The connection is still to the server's own address. */
async function statusWithHost({ url }, host) {
  const headers = { host, authorization: `Bearer ${TOKEN}` };
  const response = await new Promise((resolve) => get(`${url}/v1/models`, { headers }, resolve));
  await json(response);
  return response.statusCode;
}

Deno.test("a foreign Host or Origin is refused before the model is asked", async () => {
  await using server = await served(() => "A");
  for (const host of ["localhost:9", "LOCALHOST", "127.0.0.1", "[::1]:80"]) {
    assert.equal(await statusWithHost(server, host), 200, host);
  }
  for (const host of ["site.test", "127.0.0.1.site.test", "localhost.site.test", "192.0.2.1"]) {
    assert.equal(await statusWithHost(server, host), 403, host);
  }
  const from = async (origin, path = CHAT) => outcome(await server.post(path, HELLO, { origin }));
  for (const origin of ["https://site.test", "null", "http://127.0.0.1:1", EXTENSION_ORIGIN]) {
    assert.equal(await from(origin), "403 origin_not_allowed");
    assert.equal(await from(origin, "/tooltutor/corrections"), "403 origin_not_allowed");
  }
  const stranger = `chrome-extension://${"a".repeat(32)}`;
  assert.equal(await from(stranger, "/tooltutor/annotate"), "403 origin_not_allowed");
  assert.equal(server.model.asked.length, 0);
  assert.equal(await from(server.url), "200");
});

Deno.test("a server that others could reach needs a token, and never shows it", async () => {
  for (const exposure of [{ host: "0.0.0.0" }, { allowHosts: ["proxy.test"] }]) {
    assert.match(await refusal(() => served(() => "A", exposure)), /needs a token.*SERVE_TOKEN/);
  }
  assert.match(await refusal(() => served(() => "A", { token: "" })), /printable/);
  await using server = await withEnv(
    { TOOLTUTOR_SERVE_TOKEN: TOKEN },
    () => served(() => "A", { allowHosts: ["Proxy.test"] }),
  );
  for (const path of [CHAT, "/tooltutor/corrections", "/tooltutor/annotate"]) {
    for (const authorization of ["", "Bearer", `Bearer ${TOKEN}x`, TOKEN]) {
      const refused = await server.post(path, HELLO, { authorization });
      assert.equal(outcome(refused), "401 invalid_api_key");
    }
  }
  await assert.rejects(server.client.models.list(), { status: 401 });
  assert.equal((await server.post(CHAT, HELLO, { authorization: `Bearer ${TOKEN}` })).status, 200);
  const hosts = ["proxy.test:443", "192.0.2.1", "site.test"];
  const statuses = await Promise.all(hosts.map((host) => statusWithHost(server, host)));
  assert.deepEqual(statuses, [200, 200, 403]);
  const shown = await server.view().bundle();
  assert.ok(shown["text/html"].includes(`<iframe src="${server.url}/"`));
  assert.ok(shown["text/plain"].includes(server.url) && !JSON.stringify(shown).includes(TOKEN));
});

Deno.test("a body that is too large, too deep or no JSON gets an error in OpenAI's shape", async () => {
  await using server = await served(() => "A");
  const large = JSON.stringify({ ...HELLO, user: "a".repeat(1e6) });
  const bodies = [
    [large, "413 body_too_large"],
    [new Blob([large]).stream(), "413 body_too_large"],
    ["[".repeat(200_000) + "]".repeat(200_000), "400 invalid_json"],
    [new Uint8Array([0x22, 0xff, 0x22]), "400 invalid_json"],
    ["", "400 invalid_json"],
    ["null", "400 invalid_value"],
  ];
  for (const [body, expected] of bodies) {
    // After a 413 the rest of the body is unread, so that connection is not to be used again.
    const reply = await server.post(CHAT, body, { connection: "close" });
    assert.equal(outcome(reply), expected);
    assert.deepEqual(Object.keys(reply.error), ["message", "type", "param", "code"]);
  }
  assert.equal(outcome(await server.post("/v1/embeddings", HELLO)), "404 unknown_url");
  assert.equal(outcome(await server.post(CHAT, HELLO)), "200");
});

Deno.test("the queue is bounded, and a client that leaves gives up its place", async () => {
  await using server = await served(
    ({ content }, options) => content === "quick" ? "Done." : untilAborted(options),
    { concurrency: 1, queue: 1 },
  );
  const start = (said) => {
    const leave = new AbortController();
    const ended = server.ask(said, {}, { signal: leave.signal }).catch((error) => error);
    return { leave, ended };
  };
  const running = start("slow");
  await until(() => server.model.asked.length);
  // Whichever comes second is turned away.
  const rivals = [start("waits"), start("waits")];
  const { status, type, headers } = await Promise.race(rivals.map(({ ended }) => ended));
  assert.deepEqual([status, type, headers.get("retry-after")], [429, "rate_limit_error", "1"]);

  for (const { leave } of rivals) leave.abort();
  // Once the server has seen them go, one of a new pair is kept waiting.
  const admitted = await until(async () => {
    const pair = [start("quick"), start("quick")];
    await Promise.race(pair.map(({ ended }) => ended));
    const bothRefused = Promise.all(pair.map(({ ended }) => ended));
    return !await Promise.race([bothRefused, sleep(1000)]) && pair;
  });
  running.leave.abort();
  const replies = await Promise.all(admitted.map(({ ended }) => ended));
  assert.ok(replies.some((reply) => reply.choices?.[0].message.content === "Done."));
  assert.deepEqual(server.model.asked.map(({ messages }) => messages[0].content), [
    "slow",
    "quick",
  ]);
  assert.ok(server.model.asked[0].signal.aborted);
});

Deno.test("a stream ends with its client, its model's failure, or the server", async () => {
  const server = await served(({ content }, options) => {
    options.onText("Begun");
    if (content === "fail") throw new TooltutorError("Out of memory.");
    return untilAborted(options);
  });
  for await (const _ of await server.ask("leave", { stream: true })) break;
  await until(() => server.model.asked[0].signal.aborted, 30);
  await assert.rejects(server.stream("fail").done(), { type: "server_error", message: /memory/ });

  const unfinished = assert.rejects(server.stream("stay").done());
  await until(() => server.model.asked.length === 3);
  const port = Number(new URL(server.url).port);
  assert.match(await refusal(() => served(() => "A", { port })), /Port \d+ is taken/);
  await server.close();
  await unfinished;
  assert.ok(server.model.asked[2].signal.aborted);
  await using _again = await served(() => "A", { port });
});

Deno.test("settings that make no sense are refused before listening", async () => {
  const cases = [
    [{ port: 70_000 }, /call of serve.*port/s],
    [{ models: [] }, /one or more/],
    [{ models: ["base", "base"] }, /name of its own/],
    [{ models: ["tunde"] }, /no model "tunde"/],
    [{ models: ["tuned"] }, /no tuned model yet/],
    [{ allowHosts: ["https://proxy.test"] }, /no scheme/],
  ];
  for (const [options, expected] of cases) {
    assert.match(await refusal(() => served(undefined, options)), expected);
  }
});

Deno.test("a body that comes in chunks, with no length, is read", async () => {
  await using server = await served(() => "Hello.");
  const body = JSON.stringify({ model: "tuned", messages: [{ role: "user", content: "Hi" }] });
  const { choices } = await server.post("/v1/chat/completions", new Blob([body]).stream());
  assert.equal(choices[0].message.content, "Hello.");
});
