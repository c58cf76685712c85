/** Asks for structured output as each client does by default. Prints the objects that they return. */
import { createOpenAI } from "@ai-sdk/openai";
import { ChatOpenAI } from "@langchain/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import { z } from "zod";

const [[baseURL], apiKey, prompt] = [Deno.args, "none", "Two days in Oslo."];
const schema = z.object({ city: z.string(), days: z.number().int() });

const output = ai.Output.object({ schema });
const model = createOpenAI({ baseURL, apiKey })("tuned");
agents.setTracingDisabled(true);
const agent = new agents.Agent({ name: "Planner", model: "tuned", outputType: schema });
const runner = new agents.Runner({ modelProvider: new agents.OpenAIProvider({ baseURL, apiKey }) });
const langChain = new ChatOpenAI({ model: "tuned", apiKey, configuration: { baseURL } });

console.log(JSON.stringify([
  (await ai.generateText({ model, prompt, output })).output,
  await ai.streamText({ model, prompt, output }).output,
  (await runner.run(agent, prompt)).finalOutput,
  await langChain.withStructuredOutput(schema).invoke(prompt),
]));
