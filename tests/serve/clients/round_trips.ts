/**
 * Other people's clients, each given only the base URL in the argument. Prints their answers.
 * They have a lock file of their own, since Deno downloads all of ours for every user.
 */
import { createOpenAI } from "@ai-sdk/openai";
import { HumanMessage } from "@langchain/core/messages";
import { tool as langChainTool } from "@langchain/core/tools";
import { ChatOpenAI } from "@langchain/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import { z } from "zod";

const [baseURL] = Deno.args;
const apiKey = "none";
const [name, description] = ["weather", "The weather in a city."];
const schema = z.object({ city: z.string() });
const execute = ({ city }) => `${city}: 4°`;
const [instructions, question] = ["Be brief.", "Weather?"];

async function aiSdk(stream) {
  const result = await (stream ? ai.streamText : ai.generateText)({
    model: createOpenAI({ baseURL, apiKey })("tuned"),
    instructions,
    prompt: question,
    tools: { [name]: ai.tool({ description, inputSchema: schema, execute }) },
    stopWhen: ai.stepCountIs(3),
  });
  return await result.text;
}

async function agentsSdk(stream) {
  agents.setTracingDisabled(true);
  const tools = [agents.tool({ name, description, parameters: schema, execute })];
  const agent = new agents.Agent({ name: "Forecaster", model: "tuned", instructions, tools });
  const modelProvider = new agents.OpenAIProvider({ baseURL, apiKey });
  const result = await new agents.Runner({ modelProvider }).run(agent, question, { stream });
  await result.completed;
  return result.finalOutput;
}

const langChain = (useResponsesApi) => async (stream) => {
  const tool = langChainTool(execute, { name, description, schema });
  const settings = { apiKey, configuration: { baseURL }, useResponsesApi };
  const model = new ChatOpenAI({ model: "tuned", ...settings }).bindTools([tool]);
  // With `streaming: true`, invoke would download a tokenizer to count tokens.
  const ask = async (messages) =>
    stream
      ? (await Array.fromAsync(await model.stream(messages))).reduce((a, b) => a.concat(b))
      : await model.invoke(messages);
  const messages = [{ role: "system", content: instructions }, new HumanMessage(question)];
  const reply = await ask(messages);
  const results = await Promise.all(reply.tool_calls.map((call) => tool.invoke(call)));
  return (await ask([...messages, reply, ...results])).text;
};

const clients = {
  "AI SDK": aiSdk,
  "Agents SDK": agentsSdk,
  "LangChain": langChain(undefined),
  "LangChain on Responses": langChain(true),
};
const answers = {};
for (const [client, ask] of Object.entries(clients)) {
  answers[client] = await ask(false);
  answers[`${client}, streamed`] = await ask(true);
}
console.log(JSON.stringify(answers));
