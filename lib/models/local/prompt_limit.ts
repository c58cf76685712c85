/** The longest prompt that a local model takes, and the refusal of a longer one. */
import { TooltutorError } from "../../base/errors.ts";
import { ServiceError } from "../../requests/retry.ts";
import type { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import { toolsOverLimit } from "../../tokenize/tool_room.ts";
import type { Message, ToolSpec } from "../../traces/trace.ts";

/**
 * Prose has about 4. Only padding, such as a long run of spaces, has more than this, and a megabyte
 * of that takes seconds to encode, in which a server answers no one.
 */
const MAX_CHARACTERS_A_TOKEN = 24;

export class PromptTooLong extends ServiceError {
  constructor(message: string) {
    super(message, "request");
  }
}

/** `isSetting` is true for training.max_seq_length, and false for the model's context length. */
export interface PromptLimit {
  tokens: number;
  isSetting: boolean;
}

function tooLong(length: string, { tokens, isSetting }: PromptLimit): PromptTooLong {
  return new PromptTooLong(
    `The conversation is ${length} ` +
      (isSetting
        ? `training.max_seq_length (${tokens}). Shorten it, start a new one, or raise that setting.`
        : `the ${tokens} tokens that this model can read. Shorten it, or start a new one.`),
  );
}

/** Encodes `text`, or throws if it is too long. */
export function withinLimit(
  text: string,
  encode: (text: string) => number[],
  limit: PromptLimit,
): number[] {
  if (text.length > MAX_CHARACTERS_A_TOKEN * limit.tokens) {
    throw tooLong(`${text.length} characters long, too long for`, limit);
  }
  const ids = encode(text);
  if (ids.length >= limit.tokens) throw tooLong(`${ids.length} tokens long, over`, limit);
  return ids;
}

export function promptWithin(
  tokenizer: ChatTokenizer,
  messages: Message[],
  tools: ToolSpec[],
  limit: PromptLimit,
): number[] {
  let text: string;
  try {
    text = tokenizer.render(messages, tools, { open: true });
  } catch (error) {
    // A template's error is about this conversation only, so other requests can go on.
    throw error instanceof TooltutorError ? new ServiceError(error.message, "request") : error;
  }
  try {
    return withinLimit(text, (part) => tokenizer.encode(part), limit);
  } catch (error) {
    const crowded = toolsOverLimit(tokenizer, tools, limit);
    throw crowded ? new PromptTooLong(crowded) : error;
  }
}
