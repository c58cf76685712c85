/** `tooltutor/runtime`: an ONNX export in a Node program or a web page. See docs/onnx.md. */
import "./polyfills.ts";
import { z } from "zod";
import { runEpisode } from "../agents/tool_loop.ts";
import { withPlainNumbers } from "../base/big_integer.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { issuesOf } from "../base/json.ts";
import type { LocalModel } from "../models/local/local.ts";
import type { Ask } from "../models/model.ts";
import { proseSoFar, withoutMarkup } from "../models/stop.ts";
import { resultText } from "../tools/tool.ts";
import { callFault, schemaFault } from "../traces/check.ts";
import { callsOf, messageSchema, type ToolCall, type ToolSpec } from "../traces/trace.ts";
import { folderAt } from "./folder.ts";
import { type Manifest, manifestSchema } from "./manifest.ts";
import { openModel, readManifest } from "./open.ts";
import type * as Api from "./types.d.ts";
import type { AskOptions, Call, LoadOptions, Message, Model, Place, Reply } from "./types.d.ts";

const conversationSchema = z.array(messageSchema).refine((messages) => {
  const last = messages.at(-1);
  return last?.role === "tool" || last?.role === "user" && last.content.trim();
}, "it must end in a user's turn that is not empty, or in a tool's result");

function checked<S extends z.ZodType>(name: string, schema: S, value: unknown): z.output<S> {
  const { data, error } = schema.safeParse(value);
  if (error) throw new TooltutorError(`${name} is not valid: ${issuesOf(error).join("; ")}.`);
  return data;
}

/** The calls as an app may use them, or else why it may not. */
function usable(calls: ToolCall[], tools: ToolSpec[]): { calls: Call[]; problem?: string } {
  const refused = (fault: string) => ({ calls: [], problem: `The call is not valid: ${fault}.` });
  const fault = calls.map((call) => callFault(call, tools)).find(Boolean);
  if (fault) return refused(fault);
  try {
    return { calls: calls.map((call) => withPlainNumbers(call.function)) };
  } catch (error) {
    return refused(messageOf(error));
  }
}

/** One step of the tool loop, with a toolbox that hands every call back. */
async function replyTo(
  model: LocalModel,
  manifest: Manifest,
  request: string | Message[],
  { onText, signal, ...options }: AskOptions = {},
): Promise<Reply> {
  const asked = typeof request === "string" ? [{ role: "user", content: request }] : request;
  const history = checked("The request", conversationSchema, asked);
  const { shape } = manifestSchema;
  const threshold = checked("threshold", shape.threshold, options.threshold ?? manifest.threshold);
  const maxNewTokens = checked(
    "maxNewTokens",
    shape.max_new_tokens,
    options.maxNewTokens ?? manifest.max_new_tokens,
  );
  const { format } = model.tokenizer;
  const onDraft = onText && ((draft: string) => onText(proseSoFar(draft, format)));
  const settings = { constrain: manifest.constrain, maxNewTokens, onText: onDraft, signal };
  const ask: Ask = async ({ messages, ...request }) =>
    withoutMarkup(await model.chat(messages, { ...request, ...settings }), format.markers);
  const { messages, replies: [reply], problem } = await runEpisode(history, {
    ask,
    toolbox: { specs: manifest.tools, canRun: () => false, run: () => Promise.reject() },
    maxRounds: 1,
    replyLimit: { tokens: maxNewTokens, setting: "maxNewTokens" },
    threshold: threshold ?? undefined,
    signal,
  });
  return {
    ...problem
      ? { calls: [], problem: problem.message }
      : usable(callsOf(messages[0]), manifest.tools),
    text: reply.content,
    probability: reply.callProbability,
    messages: [...history, ...messages],
  };
}

function withResults({ calls, messages }: Reply, results: unknown[]): Message[] {
  if (!calls.length) throw new TooltutorError("This reply has no call, so it takes no result.");
  if (!Array.isArray(results) || results.length !== calls.length) {
    throw new TooltutorError(`Give a list with one result for each call: ${calls.length} in all.`);
  }
  const turns = results.map((result, at): Message => (
    { role: "tool", name: calls[at].name, content: resultText(result) }
  ));
  return [...messages, ...turns];
}

export const load: typeof Api.load = async <C extends Call>(
  place: Place,
  options: LoadOptions = {},
) => {
  const folder = folderAt(place, options.onProgress);
  const saved = await readManifest(folder);
  const tools = checked("tools", manifestSchema.shape.tools, options.tools ?? saved.tools);
  const fault = tools.map(schemaFault).find(Boolean);
  if (fault) throw new TooltutorError(`A tool is not valid: ${fault}.`);
  const model = await openModel(folder);
  const ask: Model<C>["ask"] = (request, options) =>
    replyTo(model, { ...saved, tools }, request, options) as Promise<Reply<C>>;
  return {
    tools,
    ask,
    answer: async (reply, results, options) => await ask(withResults(reply, results), options),
    close: () => model.close(),
  };
};
