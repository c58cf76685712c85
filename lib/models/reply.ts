/** Separates a reply's prose from the markup of tool calls, such as `<tool_call>`. */
import { type Config, SECTIONS } from "../config/schema.ts";
import { type CallFormat, HERMES } from "../tokenize/call_format.ts";
import type { Message } from "../traces/trace.ts";
import { DEFAULT_MAX_NEW_TOKENS, HostedModel } from "./hosted/hosted_model.ts";
import type { LocalModel } from "./local/local.ts";
import type { ChatOptions, Model, Reply } from "./model.ts";
import { withoutMarkup } from "./stop.ts";

export function formatOf(model: Model): CallFormat {
  if (model instanceof HostedModel) return HERMES; // it throws if asked for a tokenizer
  return (model as Partial<LocalModel>).tokenizer?.format ?? HERMES;
}

/** The limit on a chat's reply. Its default has no room for a hosted model's hidden reasoning. */
export function chatTokens({ chat }: Config, model: Model): number {
  const isDefault = chat.max_new_tokens === SECTIONS.chat.parse({}).max_new_tokens;
  return isDefault && model instanceof HostedModel ? DEFAULT_MAX_NEW_TOKENS : chat.max_new_tokens;
}

/** `model.chat` for the tool loop, where markup outside a call makes a reply malformed. */
export async function replyTo(
  model: Model,
  messages: Message[],
  options: ChatOptions,
): Promise<Reply> {
  return withoutMarkup(await model.chat(messages, options), formatOf(model).markers);
}
