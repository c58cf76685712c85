import assert from "node:assert/strict";
import { inReactForm } from "../../lib/agents/react_format.ts";
import { workedExamples } from "../../lib/eval/shots.ts";
import { compareTrials, loadData, tryApproach } from "../../lib/mod.ts";
import { callsOf, lastDecision } from "../../lib/traces/trace.ts";
import { newProject, refusal } from "../helpers.ts";
import { scriptedModel } from "../scripted_model.ts";

Deno.test("each approach is scored on the same held-out rows, with shots from training", async () => {
  const { project } = await newProject();
  const { train, test } = await loadData(project);
  const rest = new Map(test.map((trace) => {
    const { context } = lastDecision(trace);
    return [context.at(-1).content, trace.messages.slice(context.length)];
  }));
  const right = (messages) => rest.get(messages.at(-1).content);
  const native = scriptedModel((asked) => ({ text: "", calls: callsOf(right(asked)[0]) }));
  const reacting = scriptedModel((asked) => inReactForm(right(asked))[0].content);
  const trials = [
    await tryApproach(project, native, { style: "native", shots: 4 }),
    await tryApproach(project, reacting, { style: "react", shots: 4 }),
    await tryApproach(project, scriptedModel(() => "Just prose."), { style: "react" }),
    await tryApproach(project, scriptedModel(() => "Action: look"), { style: "react" }),
  ];
  assert.deepEqual(trials.map((trial) => trial.scores.balanced_accuracy), [1, 1, 0.25, 0]);
  assert.match(String(compareTrials(trials)), /120 held-out.*ReAct, 4 shots.*1\.00.* 10 .* 120 /s);

  const shots = native.asked[0].messages.filter(({ role }) => role === "user").slice(0, 4)
    .map(({ content }) => train.find((trace) => trace.messages[0].content === content));
  assert.equal(new Set(shots.map((trace) => lastDecision(trace).decision)).size, 4);
  assert.ok(reacting.asked.every(({ messages }) => messages.every((m) => m.role !== "tool")));

  const blank = scriptedModel(() => "");
  const other = await tryApproach(project, blank, { style: "native", benchmark: "validation" });
  assert.match(await refusal(() => compareTrials([trials[0], other])), /same benchmark/);
  const negative = () => tryApproach(project, blank, { style: "react", shots: -1 });
  assert.match(await refusal(negative), /whole number from 0/);
});

Deno.test("the examples have the usual tools and real results, whatever else the data has", async () => {
  const { project } = await newProject({}, { skills: ["deciding", "hard_sums", "tools"] });
  const shots = await workedExamples(project, 8);
  for (const { tools, messages } of shots) {
    assert.deepEqual(tools.map((t) => t.function.name), ["web_search", "calculator", "calendar"]);
    assert.deepEqual(callsOf(messages.at(-1)), []);
  }
  assert.equal(new Set(shots.map((trace) => lastDecision(trace).decision)).size, 4);
});

Deno.test("where tool lists differ, each example and the question follow their own", async () => {
  const { project } = await newProject({}, { skills: ["tools"] });
  const model = scriptedModel(() => "Prose.");
  await tryApproach(project, model, { style: "native", shots: 4 });
  for (const { messages, options } of model.asked) {
    let listed = [];
    for (const message of messages) {
      listed = message.content.match(/^The tools are now: (.*)\.$/)?.[1].split(", ") ?? listed;
      for (const call of callsOf(message)) assert.ok(listed.includes(call.function.name));
    }
    const offered = options.tools.map((tool) => tool.function.name).sort();
    assert.deepEqual(listed, offered.length ? offered : ["none"]);
  }
  assert.ok(model.asked[0].messages.some((message) => callsOf(message).length));
});
