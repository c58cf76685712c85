import type { ParsedReply } from "../tokenize/call_format.ts";
import type { Message, ToolSpec } from "../traces/trace.ts";

export interface CompleteOptions {
  maxNewTokens?: number;
  /** The reply ends before the first of these, which is left out on every back end. */
  stop?: string[];
  /** For `openai:` and `hf-api:` models that take it. A local model is always greedy. */
  temperature?: number;
  /** Gets the reply so far, each time that it grows. */
  onText?: (text: string) => void;
  signal?: AbortSignal;
}

/** "schema" makes calls fit their tools. "spans" also favours strings from the conversation. */
export type Constrain = "spans" | "schema" | "none";

export interface ChatOptions extends CompleteOptions {
  tools?: ToolSpec[];
  /** Call a tool when the chance of a call is above this, and never otherwise. Unset: greedy. */
  threshold?: number;
  /** A tool that evidence outside the prompt speaks for. It raises a local model's chance of a call. */
  favoured?: string;
  /** How a local model's calls are constrained. Unset: not at all. */
  constrain?: Constrain;
  /** A JSON Schema of an object, to which a local model's reply is held unless `threshold` makes it a call. */
  schema?: Record<string, unknown>;
  /** Ends a local model's reply early, given its text so far. */
  stopWhen?: (text: string) => boolean;
}

/** Thresholds that force the decision: every probability is above -1, and none is above 1. */
export const [ALWAYS_CALL, NEVER_CALL] = [-1, 1];

export interface Reply extends ParsedReply {
  /** Exactly what the model wrote, less its end token. */
  text: string;
  /** "length" means that it was cut off. */
  finish: "end" | "length" | "stop";
  /** The chance that the reply opens with a call, where a threshold was applied. */
  callProbability?: number;
  /** True if a favoured tool raised that chance. */
  raised?: boolean;
  /** True if constrained decoding overruled the model somewhere in this reply. */
  steered?: boolean;
  /** Why a hosted model or its filter declined to reply. */
  refusal?: string;
  /** The counts for a service's prompt cache are part of `inputTokens`, and reasoning is output. */
  usage: {
    inputTokens: number;
    outputTokens: number;
    cacheReadTokens?: number;
    cacheWriteTokens?: number;
  };
}

/** Anything that can reply to a conversation. */
export interface Model extends AsyncDisposable {
  readonly name: string;
  chat(messages: Message[], options?: ChatOptions): Promise<Reply>;
  /** Continues raw text, with no chat template. */
  complete?(prompt: string, options?: CompleteOptions): Promise<Reply>;
  /** Frees the model's memory. */
  close(): Promise<void>;
}

/** A JSON reply's fields. Each is "text", a list of that many strings, or one of some words. */
export type Form = Record<string, "text" | number | readonly string[]>;

export interface Request {
  messages: Message[];
  tools?: ToolSpec[];
  threshold?: number;
  favoured?: string;
  constrain?: Constrain;
  /** The JSON that the prompt asks for. A local model's decoding is constrained to it. */
  form?: Form;
  /** Ends a local model's reply once it has named a tool, or also once it has begun to answer. */
  stopAt?: "tool name" | "decision";
}

/** Gets a model's reply. The function may add caching, retries and cost counting. */
export type Ask = (request: Request) => Promise<Reply>;
