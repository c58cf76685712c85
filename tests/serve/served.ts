import { setImmediate } from "node:timers/promises";
import OpenAI from "openai";
import { beforeStop, settledText } from "../../lib/models/stop.ts";
import { serve } from "../../lib/serve/server.ts";
import { HERMES } from "../../lib/tokenize/call_format.ts";
import { newProject } from "../helpers.ts";

export const call = (name, args) =>
  `<tool_call>\n${JSON.stringify({ name, arguments: args })}\n</tool_call>`;

export const WEATHER = {
  type: "function",
  function: {
    name: "weather",
    description: "The weather in a city.",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};

/** Writes what `script` gives for a conversation, a character a token, as a local model would. */
export function writingModel(script, { name = "tuned", format = HERMES } = {}) {
  const asked = [];
  const chat = async (messages, options) => {
    const { maxNewTokens = Infinity, stop = [], tools = [], onText, signal } = options;
    asked.push({ messages, ...options });
    const whole = await script(messages.at(-1), options, messages);
    const cut = beforeStop(whole, stop) ?? whole;
    const text = cut.slice(0, maxNewTokens);
    for (let end = 1; end <= text.length; end++) {
      await setImmediate();
      signal.throwIfAborted();
      onText?.(settledText(whole.slice(0, end), stop));
    }
    return {
      ...format.parse(text, tools),
      text,
      finish: text < cut ? "length" : cut < whole ? "stop" : "end",
      callProbability: tools.length ? text.includes(format.opener) ? 0.91 : 0.07 : undefined,
      usage: { inputTokens: 10, outputTokens: text.length },
    };
  };
  return { name, asked, chat, tokenizer: { format } };
}

/** What a script returns to keep its model busy until the request is aborted. */
export const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

let shared;

/** A server on a free port, with the official client. `script` is its tuned model's. */
export async function served(script, { project, ...options } = {}) {
  project ??= (await (shared ??= newProject({ chat: { max_new_tokens: 2000 } }))).project;
  const model = script && writingModel(script);
  const server = await serve(project, { port: 0, models: model && [model], ...options });
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "none", maxRetries: 0 });
  const body = (said, more) => ({
    model: server.models[0],
    messages: typeof said === "string" ? [{ role: "user", content: said }] : said,
    ...more,
  });
  return Object.assign(server, {
    model,
    client,
    ask: (said, more, how) => client.chat.completions.create(body(said, more), how),
    stream: (said, more) => client.chat.completions.stream(body(said, more)),
    async post(path, sent, headers = {}) {
      const body = sent.constructor === Object ? JSON.stringify(sent) : sent;
      const response = await fetch(server.url + path, { method: "POST", body, headers });
      return { status: response.status, headers: response.headers, ...await response.json() };
    },
  });
}
