import { Command } from "commander";
import OpenAI from "openai";
import { shuffled } from "../../lib/data/split.ts";
import { loadData, openProject, table } from "../../lib/mod.ts";
import { serve } from "../../lib/serve/server.ts";
import { openTools } from "../../lib/tools/project.ts";
import { lastDecision } from "../../lib/traces/trace.ts";
import { HARDWARE } from "./scripts.ts";

const { config, clients, question } = new Command("bench:serve")
  .description("Puts the official openai client to a tuned project's server.")
  .requiredOption("--config <file>", "a project with a tuned model")
  .option("--clients <n>", "how many ask at once", Number, 16)
  .option("--question <text>", "one that needs a tool", "What is 4821 times 37?")
  .parse(Deno.args, { from: "user" }).opts();
const project = await openProject({ config });
await using server = await serve(project, { port: 0, models: ["tuned"], token: "bench" });
const { completions } = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "bench" }).chat;

// The project's tools, sent as the client's own, so that the call comes back and is run here.
const tools = (await openTools(project)).map(({ spec, run }) => ({
  type: "function",
  function: { ...spec.function, parse: JSON.parse, function: (args) => run(args) },
}));
const messages = [{ role: "user", content: question }];
const runner = completions.runTools({ model: "tuned", stream: true, messages, tools });
const answer = await runner.finalContent();
const finishes = runner.allChatCompletions().map(({ choices }) => choices[0].finish_reason);
const [call, result] = [
  await runner.finalFunctionToolCall(),
  await runner.finalFunctionToolCallResult(),
];
console.log({ question, call, result, answer, finishes });

const held = shuffled((await loadData(project)).test, (trace) => trace.id, 0)
  .map((trace) => lastDecision(trace).context).filter((context) => context.length === 1)
  .slice(0, clients);

/** All that the model wrote and its tools gave, less the calls' random ids. */
async function ask(messages) {
  const stream = completions.stream({ model: "tuned", messages });
  const { choices, tooltutor } = await stream.finalChatCompletion();
  const steps = tooltutor.messages.map((m) => m.tool_calls?.map((c) => c.function) ?? m.content);
  return JSON.stringify([choices[0].message.content, steps]);
}

const together = await Promise.all(held.map(ask));
const alone = await Array.fromAsync(held, ask);
const differing = [...held.keys()].filter((n) => together[n] !== alone[n]);
for (const n of differing) console.log(`${held[n][0].content}\n  ${together[n]}\n  ${alone[n]}`);
console.log(table([{
  "clients": held.length,
  "distinct replies": new Set(together).size,
  "same as alone": held.length - differing.length,
}], { title: HARDWARE }));
const cameRound = finishes[0] === "tool_calls" && finishes.at(-1) === "stop" && answer;
Deno.exitCode = cameRound && !differing.length ? 0 : 1;
