import assert from "node:assert/strict";
import { refusal, user } from "../helpers.ts";
import {
  ANTHROPIC,
  HF,
  hosted,
  OPENAI,
  SERVICES,
  testBothWays,
  testEach,
} from "./hosted_services.ts";

const ASK = [user("Hello")];
const LONG_TEXT = "A reply that is long enough to break off halfway.";
const NO_CREDIT = /no credit left\. Add some/;
const TOO_LARGE = /too large\. Shorten/;
const OVERLOADED = /overloaded.*Try again/;

/** The error, what the user must be told, and how many requests it takes. */
const SHARED_ERRORS = [
  [[400, "A field is wrong."], /was rejected.*A field is wrong/, 1],
  [[401, "No."], /did not accept \w+\. Set it to a current key/, 1],
  [[402, "Payment required."], NO_CREDIT, 1],
  [[403, "Forbidden."], /may not use this model\. Check the permissions/, 1],
  [[404, "No such thing."], /not found at 127\.0\.0\.1:\d+\. Check its name/, 1],
  [[408, "Too slow."], /timed out\. Try again/, 3],
  [[409, "Conflict."], /service failed\. Try again/, 3],
  [[413, "Entity."], TOO_LARGE, 1],
  [[429, "Slow down."], /rate limit.*Wait/, 3],
  [[500, "Oops."], /service failed\. Try again/, 3],
  [[503, "Loading model"], OVERLOADED, 3],
];
const OWN_ERRORS = new Map([
  [OPENAI, [
    [[429, "Check your plan.", "insufficient_quota"], NO_CREDIT, 1],
    [[400, "Reduce the messages.", "context_length_exceeded"], TOO_LARGE, 1],
    [[500, "The context size has been exceeded."], TOO_LARGE, 1],
  ]],
  [ANTHROPIC, [
    [[400, "Your credit balance is too low."], NO_CREDIT, 1],
    [[400, "You have reached your specified API usage limits."], NO_CREDIT, 1],
    [[400, "prompt is too long: 300000 tokens"], TOO_LARGE, 1],
    [[529, "Busy", "overloaded_error"], OVERLOADED, 3],
  ]],
  [HF, [[[400, { message: "No provider.", code: "model_not_supported" }], /not found/, 1]]],
]);

testBothWays(
  "each error names its cause and cure, after few retries",
  SERVICES,
  async (service, way) => {
    await using open = new AsyncDisposableStack();
    const cases = [];
    for (const [error, ...expected] of [...SHARED_ERRORS, ...OWN_ERRORS.get(service)]) {
      cases.push([open.use(await hosted(service, () => service.error(...error))), ...expected]);
    }
    // Together, so that their waits between retries overlap.
    await Promise.all(cases.map(async ([server, expected, attempts]) => {
      const { message, scope } = await server.model.chat(ASK, way).then(assert.fail, (e) => e);
      assert.ok(message.startsWith(service.spec), message);
      assert.match(message, expected);
      assert.equal(server.requests.length, attempts, message);
      const isOurRequest = /too large|was rejected/.test(message);
      assert.equal(scope, attempts > 1 ? "attempt" : isOurRequest ? "request" : "account", message);
    }));
  },
);

testBothWays("a passing fault is retried unseen", SERVICES, async (service, way) => {
  const replies = [service.error(503, "Loading"), service.error(429, "Slow down"), "Hi"];
  await using server = await hosted(service, (_, number) => replies[number]);
  assert.equal((await server.model.chat(ASK, way)).text, "Hi");
});

testBothWays("with retries off, a request is sent once", SERVICES, async (service, way) => {
  await using server = await hosted(service, () => service.error(503, "Loading"), { retries: 0 });
  assert.match(await refusal(() => server.model.chat(ASK, way)), OVERLOADED);
  assert.equal(server.requests.length, 1);
});

testEach("a retry waits as long as the server asks", SERVICES, async (service) => {
  const busy = () => new Response("", { status: 429, headers: { "retry-after-ms": "700" } });
  const times = [];
  await using server = await hosted(
    service,
    () => times.push(performance.now()) > 1 ? "Hi" : busy(),
  );
  assert.equal((await server.model.chat(ASK)).text, "Hi");
  assert.ok(times[1] - times[0] > 650, String(times));
});

testEach("a stream that breaks before it shows text is retried", SERVICES, async (service) => {
  const replies = [
    { calls: [{ name: "f", arguments: { text: LONG_TEXT } }], breaks: "closes" },
    "Hi",
  ];
  await using server = await hosted(service, (_, number) => replies[number]);
  const shown = [];
  const reply = await server.model.chat(ASK, { onText: (text) => shown.push(text) });
  assert.deepEqual([reply.text, reply.calls, shown], ["Hi", [], ["Hi"]]);
});

Deno.test("a server that has gone is reported as unreachable", async () => {
  const servers = [];
  for (const service of SERVICES) servers.push(await hosted(service, () => "Hi"));
  await Promise.all(servers.map(async ({ model, close }, index) => {
    await close();
    const expected = new RegExp(`could not be reached.*${SERVICES[index].urlVariable}`);
    assert.match(await refusal(() => model.chat(ASK)), expected);
  }));
});

testEach("a web page in place of the API points to the address", SERVICES, async (service) => {
  const page = () => new Response("<html>", { headers: { "content-type": "text/html" } });
  await using server = await hosted(service, page);
  const expected = new RegExp(`not in this API's format.*${service.urlVariable}`);
  assert.match(await refusal(() => server.model.chat(ASK)), expected);
});

testEach("a stream that breaks is an error, not a short reply", SERVICES, async (service) => {
  for (const breaks of ["closes", "errs", "garbles"]) {
    await using server = await hosted(service, () => ({ text: LONG_TEXT, breaks }));
    let shown = "";
    const message = await refusal(() => server.model.chat(ASK, { onText: (text) => shown = text }));
    const isOverload = service === ANTHROPIC && breaks === "errs";
    assert.match(message, isOverload ? OVERLOADED : /broke off.*Try again/);
    assert.ok(shown && shown !== LONG_TEXT && LONG_TEXT.startsWith(shown));
    assert.equal(server.requests.length, 1);
  }
});

testBothWays("silence times out", SERVICES, async (service, way) => {
  const silence = Promise.withResolvers();
  const script = () => way.onText ? { text: LONG_TEXT, breaks: "stalls" } : silence.promise;
  await using server = await hosted(service, script, { timeoutSeconds: 0.15 });
  const message = await refusal(() => server.model.chat(ASK, way)).finally(() =>
    silence.resolve("")
  );
  assert.match(message, /timed out.*timeoutSeconds/);
  assert.ok(server.requests.length <= 1, "a timeout is not retried");
});

testEach("an abort rejects with its reason, at any stage", SERVICES, async (service) => {
  const reason = new Error("Stopped");
  const longWait = () => new Response("", { status: 429, headers: { "retry-after": "30" } });
  for (const stage of ["before", "waiting", "streaming", "between retries"]) {
    const controller = new AbortController();
    const abort = () => controller.abort(reason);
    await using server = await hosted(service, () => {
      if (stage === "waiting") abort();
      if (stage !== "between retries") return { text: LONG_TEXT, breaks: "stalls" };
      setTimeout(abort, 50);
      return longWait();
    });
    if (stage === "before") abort();
    const started = performance.now();
    const options = {
      signal: controller.signal,
      onText: stage === "streaming" ? abort : undefined,
    };
    await assert.rejects(server.model.chat(ASK, options), (error) => error === reason);
    assert.ok(performance.now() - started < 10_000, stage);
    assert.equal(server.requests.length, stage === "before" ? 0 : 1);
  }
});

testEach("an error in onText is the caller's own", SERVICES, async (service) => {
  await using server = await hosted(service, () => LONG_TEXT);
  const onText = () => {
    throw new RangeError("Mine");
  };
  await assert.rejects(server.model.chat(ASK, { onText }), RangeError);
});
