/** Chat, evaluation, the teacher and the server, each given the same model and the same tools. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { evaluate, openChat, serve } from "../../lib/mod.ts";
import { school } from "../generate/services.ts";
import { tt, until } from "../helpers.ts";

const TOOLS = `
const parameters = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
const tool = (name, run) => ({ name, description: name, parameters, run });
export default [
  tool("double", ({ n }) => n * 2),
  tool("throws", () => { throw new Error("the till is shut"); }),
  tool("hangs", ({ n }) => new Promise(() => n && setInterval(() => {}, 1000))),
  tool("floods", () => "x".repeat(3e6)),
];`;

const call = (name, n = 0) => ({ name, arguments: { n } });
/** For each question, the model's replies in turn. The last one repeats. */
const SCRIPTS = {
  "two rounds": [{ text: "Let me see.", calls: [call("double", 2), call("double", 3)] }, {
    calls: [call("double", 4)],
  }, "8."],
  "a bad call": [{ calls: [call("double", "two")] }, { calls: [call("triple")] }, "I give up."],
  "a tool that throws": [{ calls: [call("throws")] }, "It is shut."],
  "a tool that hangs": [{ calls: [call("hangs")] }, "It is slow."],
  "a tool that floods": [{ calls: [call("floods")] }, "It is too much."],
  "no end of calls": [{ calls: [call("double", 1)] }],
  "a flood of calls": [{ calls: Array(20).fill(call("double", 1)) }],
  "hang for good": [{ calls: [call("hangs", 1)] }, "It is slow."],
  "small talk": ["Hello."],
};

function model({ messages }) {
  const script = SCRIPTS[messages.find(({ role }) => role === "user").content];
  return script[messages.filter(({ role }) => role === "assistant").length] ?? script.at(-1);
}

function stage(names, timeout_seconds = 0.1) {
  const at = school({
    teacher: model,
    questions: names.map((id) => ({ id, question: id, answer: "8" })),
    settings: {
      tool: { module: "tools.ts", provider: "local", timeout_seconds },
      teacher: { model: "openai:m" },
      generation: { concurrency: 1 },
      chat: { max_tool_rounds: 2 },
    },
  });
  Deno.writeTextFileSync(at.path("tools.ts"), TOOLS);
  const scoring = {
    models: ["openai:m"],
    benchmark: `local:${at.path("questions.jsonl")}`,
    output: at.path("scores"),
  };
  return { ...at, evaluate: (options) => at.step(evaluate)({ ...scoring, ...options }) };
}

/** The server has ids of its own, and writes arguments as JSON text. */
const comparable = (messages) =>
  messages.map(({ role, content, name, tool_calls = [] }) => ({
    role,
    name,
    content: content ?? "",
    calls: tool_calls.map((
      { function: { name, arguments: args } },
    ) => [name, typeof args === "string" ? JSON.parse(args) : args]),
  }));

function ask(server, content, signal) {
  const body = JSON.stringify({ model: "openai:m", messages: [{ role: "user", content }] });
  return fetch(`${server.url}/v1/chat/completions`, { method: "POST", body, signal }).then((r) =>
    r.json()
  );
}

Deno.test("all four give the same messages, and end for the same reason", async () => {
  const names = Object.keys(SCRIPTS).filter((name) => name !== "hang for good");
  // Time enough for the tools that don't hang, even on a busy machine.
  await using at = stage(names, 2);
  const scored = (await at.evaluate()).rows["openai:m"];
  const { rejected } = (await at.generate()).summary;
  const traces = [...at.rows(), ...rejected.flatMap(({ trace }) => trace ?? [])];
  const turns = {};
  await at.step(async (project) => {
    await using chat = await openChat(project, { model: "openai:m" });
    await using server = await serve(project, { port: 0, models: ["openai:m"] });
    for (const [nth, name] of names.entries()) {
      chat.reset();
      const { messages, problem } = turns[name] = await chat.say(name);
      const expected = comparable(messages);
      const served = (await ask(server, name)).tooltutor;
      assert.deepEqual([comparable(scored[nth].trajectory), scored[nth].problem], [
        expected,
        problem,
      ], name);
      // The server keeps the markup of an unused call out of the text that it sends.
      if (problem) served.messages.at(-1).content = served.raw;
      assert.deepEqual([comparable(served.messages), served.problem], [expected, problem], name);
      const reason = rejected.find(({ id }) => id === name)?.reason;
      if (problem) assert.equal(reason, problem);
      else if (name.startsWith("a tool that")) {
        // The teacher's row ends at the error that the others read.
        assert.equal(reason, `The tool ${messages[1].name} failed. ${messages[1].content}`);
      } else {
        const trace = traces.find(({ id }) => id === name);
        assert.deepEqual(comparable(trace.messages.slice(1)), expected, name);
      }
    }
  })();

  const resultsOf = (name) =>
    turns[name].messages.filter((m) => m.role === "tool").map((m) => m.content).join("|");
  assert.equal(resultsOf("two rounds"), "4|6|8");
  assert.match(
    resultsOf("a bad call"),
    /^Error: wrong arguments.*\|Error: there is no tool "triple"/,
  );
  assert.equal(resultsOf("a tool that throws"), "Error: the till is shut");
  assert.equal(resultsOf("a tool that hangs"), "Error: the tool gave no result within 2 s");
  assert.match(resultsOf("a tool that floods"), /^Error: .*3,000,000 characters, over the limit/);
  assert.match(turns["no end of calls"].problem, /still calling tools after 2 rounds/);
  assert.match(turns["a flood of calls"].problem, /20 calls at once/);
});

Deno.test("Stop ends each of them during a tool, and finished rows are kept", async () => {
  await using at = stage(["small talk", "a tool that hangs"], 600);
  /** Stops `work` once the model has been sent so many more requests. */
  const stopAfter = async (requests, work) => {
    const [stop, target] = [new AbortController(), at.teacher.requests.length + requests];
    const ended = work(stop.signal).then(
      () => assert.fail("It was not stopped."),
      (error) => error,
    );
    await until(() => at.teacher.requests.length === target);
    await sleep(200);
    stop.abort();
    const error = await ended;
    assert.equal(error.name, "AbortError", error.stack);
    return error.message;
  };
  assert.match(await stopAfter(2, (signal) => at.evaluate({ signal })), /Finished rows are kept/);
  assert.match(await stopAfter(2, (signal) => at.generate({ signal })), /has 1 traces so far/);
  await at.step(async (project) => {
    await using chat = await openChat(project, { model: "openai:m" });
    await chat.say("small talk");
    chat.reset();
    await stopAfter(1, (signal) => chat.say("a tool that hangs", { signal }));
    assert.deepEqual(chat.messages, []);
    // With room for one request, the second is answered only if the first has let go.
    await using server = await serve(project, { port: 0, models: ["openai:m"], concurrency: 1 });
    await stopAfter(1, (signal) => ask(server, "a tool that hangs", signal));
    assert.equal((await ask(server, "small talk")).choices[0].message.content, "Hello.");
  })();

  const before = at.teacher.requests.length;
  const { summary } = await at.evaluate({ overrides: { tool: { timeout_seconds: 0.1 } } });
  assert.deepEqual([summary.task.done.n, at.teacher.requests.length - before], [2, 1]);
});

Deno.test("a command exits, though a tool that it gave up on still runs", async () => {
  await using at = stage(["hang for good"]);
  const args = ["eval", "--model", "openai:m", "--benchmark", "local:questions.jsonl", "--json"];
  const { code, stdout } = await tt(args, {
    cwd: at.root,
    env: at.env,
    signal: AbortSignal.timeout(120_000),
  });
  assert.deepEqual([code, JSON.parse(stdout).task.done.value], [0, 0]);
});
