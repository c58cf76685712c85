import assert from "node:assert/strict";
import { z } from "zod";
import { inReactForm, parseReact } from "../../lib/agents/react_format.ts";
import { calculator, defineTool, loadModel, react } from "../../lib/mod.ts";
import { calls, refusal, result, says, user, withEnv } from "../helpers.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";
import { scriptedModel } from "../scripted_model.ts";

const action = (name, input) =>
  `Thought: t\nAction: ${JSON.stringify({ action: name, action_input: input })}\n`;
const sum = (expression) => action("calculator", { expression });
const tool = (name, run) => defineTool({ name, description: "", parameters: z.object({}), run });
const observations = (run) => run.messages.slice(1).filter((m) => m.role === "user");

Deno.test("an action is read however it is dressed", () => {
  const input = { text: 'a } " { Final Answer: \\' };
  const blob = JSON.stringify({ action: "f", action_input: input }, null, 2);
  const texts = [`Action: ${blob}`, `action:\n\`\`\`json\n${blob}\n\`\`\`\n{x}`, `{a} so ${blob}`];
  for (const text of [...texts, `Action: ${blob}\nFinal Answer: a guess`]) {
    assert.deepEqual(parseReact(text).call.function, { name: "f", arguments: input }, text);
  }
  assert.deepEqual(parseReact('Final Answer: Write {"action": "f"}'), {
    answer: 'Write {"action": "f"}',
  });
});

Deno.test("the agent takes several steps, and sees each real result", async () => {
  const model = scriptedModel([sum("6 * 7"), sum("42 + 1"), "Thought: done\nFinal Answer: 43"]);
  const run = await react(model, "Q", { tools: [calculator], examples: [user("E"), says("e")] });
  assert.deepEqual([run.answer, run.problem, run.usage.inputTokens], ["43", undefined, 30]);
  const { messages, options } = model.asked[2];
  assert.match(messages[0].content, /calculator: Work out arithmetic.*expression.*Final Answer:/s);
  assert.deepEqual(
    messages.filter((m) => m.role === "user").map((m) => m.content),
    ["E", "Q", "Observation: 42", "Observation: 43"],
  );
  assert.deepEqual(options.stop, ["Observation:"]);
});

Deno.test("each bad step comes back as an error that the model can act on", async () => {
  const tools = [
    calculator,
    tool("throws", () => Promise.reject(new Error("the till is shut"))),
    tool("hangs", () => new Promise(() => {})),
  ];
  const steps = [
    [action("weather", {}), /no tool "weather" \(the tools are: calculator, throws, hangs\)/],
    [action("calculator", { sum: 1 }), /wrong arguments for calculator \(expression/],
    [action("calculator", "1 + 1"), /an action has the form/],
    ['Action: {"action": "calculator", "action_input": {', /not JSON/],
    [`Action: ${'{"a":'.repeat(50)}1${"}".repeat(50)}`, /nests deeper/],
    ["I wonder.", /write "Action: .* or "Final Answer:"/],
    [sum("1 / 0"), /Division by zero/],
    [sum("9 ^ 9 ^ 9"), /too large/],
    [action("throws", {}), /the till is shut/],
    [action("hangs", {}), /no result within 0.05 s/],
  ];
  const model = scriptedModel([...steps.map(([text]) => text), "Final Answer: none"]);
  const run = await react(model, "Q", { tools, maxSteps: 11, toolSeconds: 0.05 });
  assert.equal(run.answer, "none");
  for (const [at, [, expected]] of steps.entries()) {
    assert.match(observations(run)[at].content, /^Observation: Error: /);
    assert.match(observations(run)[at].content, expected);
  }
});

Deno.test("a run with no answer says why", async () => {
  const ending = async (reply) => {
    const model = scriptedModel(() => reply);
    const run = await react(model, "Q", { tools: [calculator], maxSteps: 3 });
    assert.equal(run.answer, undefined);
    assert.ok(String(run.view()).includes(run.problem));
    return `${model.asked.length}: ${run.problem}`;
  };
  assert.match(await ending(sum("1")), /^3: .*after 3 steps/);
  assert.match(await ending(" "), /^1: .*wrote nothing/);
  assert.match(await ending({ text: "", refusal: "policy" }), /^1: .*declined to reply: policy/);
  assert.match(await ending({ text: "Final Answer: It", finish: "length" }), /cut off/);
  assert.match(await refusal(() => react(scriptedModel([]), " ", { tools: [] })), /empty/);
});

Deno.test("a chat-only service that keeps, omits or refuses the stop string", async () => {
  const invents = `${sum("6 * 7")}Observation: 41\nFinal Answer: 41`;
  const reply = ({ messages }) => messages.length > 2 ? "Final Answer: 42" : invents;
  for (const habit of [{ keepsStop: true }, {}, { refuses: ["stop"] }]) {
    await using server = serveOpenAI(reply, { ...habit, chatOnly: true });
    await using model = await withEnv(server.env, () => loadModel("openai:any"));
    assert.equal((await react(model, "Q", { tools: [calculator] })).answer, "42");
    const sent = server.requests.at(-1).messages.slice(1).map((m) => m.content).join("\n");
    assert.equal(sent, `Q\n${sum("6 * 7")}Observation: 42`);
    assert.match(await refusal(() => model.complete("Q")), /chat.*hf:/s);
  }
});

Deno.test("a trace in ReAct's form reads back as the same calls and answer", () => {
  const both = calls("f", { a: 1 });
  both.tool_calls.push(...calls("g", { b: '"' }).tool_calls);
  const turns = inReactForm([user("Q"), both, result("r1"), result("r2"), says("A")]);
  assert.deepEqual(
    turns.map(({ role, content }) => role === "user" ? content : parseReact(content)),
    ["Q", { call: both.tool_calls[0] }, "Observation: r1", { call: both.tool_calls[1] }]
      .concat("Observation: r2", { answer: "A" }),
  );
});

Deno.test("a tool never runs without the arguments that the model wrote", () => {
  const date = '{"date": "1 March 2030"}';
  for (
    const text of [
      `Action: {"action": "calendar", "arguments": ${date}}`,
      `Action: {"action": "calendar", "action_input": {}, "date": "1 March 2030"}`,
      `Action: {"action": "calendar"}\nAction Input: ${date}`,
      `Action: {"action": "calendar"}, "action_input": ${date}}`,
    ]
  ) assert.match(parseReact(text).fault, /an action has the form/, text);
  assert.deepEqual(parseReact('Action: {"action": "calendar"}').call.function.arguments, {});
  const { call } = parseReact('{"action": "f", "action_input": {"id": 1234567890123456789}}');
  assert.equal(JSON.stringify(call.function.arguments), '{"id":1234567890123456789}');
});

Deno.test("the answer's marker is told from the same words in a thought", () => {
  for (
    const text of [
      "**Thought:** I know.\n**Final Answer:** 391",
      "**Final Answer**: 391",
      "### **Final Answer: 391**",
      "Thought: I now know the final answer:\nFinal Answer: 391",
      "Thought: I have the final answer: it is big. Final Answer: 391",
      "Final Answer: 391\nFinal Answer: 391",
    ]
  ) assert.deepEqual(parseReact(text), { answer: "391" }, text);
  assert.deepEqual(parseReact("Final Answer: **391**"), { answer: "**391**" });
  const thought = "Thought: I need a tool for the final answer: 17 * 23.\n";
  assert.equal(parseReact(thought + sum("17 * 23")).call.function.name, "calculator");
  assert.ok(parseReact(`${thought}Action: calculator`).fault);
});

Deno.test("after a marker inside a line, only an action that begins a later line counts", () => {
  for (const answer of ['Send {"action": "stop"} to the API', "Take this action: fill in {name}"]) {
    for (const marker of ["Final Answer:", "**Final Answer**:"]) {
      const text = `Thought: done. ${marker} ${answer}`;
      assert.deepEqual(parseReact(text), { answer });
      for (const later of [sum("1"), '```json\n{"action": "calculator"}\n```']) {
        assert.equal(parseReact(`${text}\n${later}`).call.function.name, "calculator");
      }
    }
  }
  for (
    const text of [
      "Thought: ok. Final Answer: 42\nAction: None",
      "Thought: ok. Final Answer: 42\n\n**Action:** none.\nAction Input: None\n",
      "Thought: ok.\nFinal Answer: 42\nAction: None",
      "Thought: ok.\nAction: None\nFinal Answer: 42",
    ]
  ) assert.deepEqual(parseReact(text), { answer: "42" }, text);
  assert.ok(parseReact(`Thought: ok. Final Answer: 42\nAction: None\n${sum("1")}`).call);
  assert.deepEqual(parseReact("Action: None. Final Answer: {1, 2}"), { answer: "{1, 2}" });
});
