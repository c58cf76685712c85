import assert from "node:assert/strict";
import { writeText } from "../../lib/base/files.ts";
import { openTools } from "../../lib/mod.ts";
import { refusal } from "../helpers.ts";
import { pierTeacher, school, stageOf } from "./services.ts";

const CALLS = {
  "Halve ninety.": { name: "calculator", arguments: { expression: "90/2" } },
  "What is 6 times 7?": { name: "calculator", arguments: { expression: "6*7" } },
  "What is the date?": { name: "calendar", arguments: {} },
  "How long is pier 1 today?": { name: "web_search", arguments: { query: "not to be run" } },
};
const questions = [...Object.keys(CALLS), "Greet me."].map((question) => ({ question }));

function teacher(body) {
  const { role, content } = body.messages.at(-1);
  if (body.model === "pupil") return "No idea.";
  if (body.tools) {
    const call = CALLS[/spent/.test(content) ? "What is 6 times 7?" : content];
    const isOffered = body.tools.some((tool) => tool.function.name === call?.name);
    return role === "user" && isOffered ? { calls: [call] } : "It is so.";
  }
  const { stage, question } = stageOf(body);
  if (stage === "agreement") return '{"verdict": "no_fact"}';
  const isSum = stage === "router" && /^Halve/.test(question);
  return isSum ? '{"decision": "no_search", "reason": "arithmetic"}' : pierTeacher(body);
}

Deno.test("in every mode, a trace lists the tools that chat offers", async () => {
  await using at = school({ teacher, questions });
  const tool = '{ name: "a", description: "A.", parameters: { type: "object" }, run() {} }';
  await writeText(at.path("tools.ts"), `export default ${tool};`);
  const student = { student: "openai:pupil" };
  const modes = [
    {},
    { generation: { labels: "file" } },
    { generation: { labels: "student", ...student } },
    { generation: { mode: "preference", ...student } },
    { tool: { built_in: ["web_search"] } },
    { tool: { built_in: ["calculator"] } },
    { tool: { module: "tools.ts", built_in: ["calendar"] } },
  ];
  for (const overrides of modes) {
    await at.generate({ overrides });
    const offered = (await at.step(openTools)({ overrides })).map(({ spec }) => spec);
    assert.ok(at.rows().length > 0);
    for (const { tools } of at.rows()) assert.deepEqual(tools, offered, JSON.stringify(overrides));
  }
});

Deno.test("by default a sum or a date uses its tool, and a search goes through the stages", async () => {
  await using at = school({ teacher, questions });
  await at.generate();
  const called = at.rows().map(({ messages }) => messages[1].tool_calls?.[0].function.name);
  assert.deepEqual(called, ["calculator", "calculator", "calendar", "web_search", undefined]);
  assert.deepEqual(at.search.requests.map(({ query }) => query), ["How long is pier 1 today?"]);
  await at.replay({ output: at.path("again.jsonl") });
  assert.equal(at.text("again.jsonl"), at.text());
});

Deno.test("a sum uses the calculator whoever decides on searches", async () => {
  const questions = [
    { question: "I had 4817 dollars, and spent 1682.", requires_search: false, answer: "3135" },
    { question: "Halve ninety." },
  ];
  await using at = school({ teacher, questions });
  for (const labels of ["file", "student"]) {
    await at.generate({ overrides: { generation: { labels, student: "openai:pupil" } } });
    const called = at.rows().map(({ messages }) => messages[1].tool_calls?.[0].function.name);
    assert.deepEqual(called, ["calculator", "calculator"]);
  }
});

Deno.test("a turn with the tools that the cache lacks fails the replay", async () => {
  await using at = school({ teacher, questions: [{ question: "How long is pier 1 today?" }] });
  await at.generate();
  await writeText(at.path("prompts/tool_user.txt"), "Use the tools.");
  assert.match(await refusal(at.replay), /line 1.* holds no reply/);
});
