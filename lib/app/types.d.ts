/** The types of `tooltutor/runtime`. They import nothing, so they are shipped as they are. */

/** Any call. An export's calls.d.ts has a narrower `Call`, with a member for each of its tools. */
export interface Call {
  name: string;
  arguments: object;
}

/** A tool in OpenAI's format. `parameters` is a JSON Schema. */
export interface Tool {
  type?: "function";
  function: { name: string; description?: string; parameters?: Record<string, unknown> };
}

/** A turn in OpenAI's format, but a call's arguments are an object. */
export type Message =
  | { role: "system" | "user"; content: string }
  | { role: "assistant"; content?: string; tool_calls?: { id?: string; function: Call }[] }
  | { role: "tool"; content: string; name?: string; tool_call_id?: string };

export interface Reply<C extends Call = Call> {
  /** Each fits its tool's schema. Empty if the model answered in words, or if there is a problem. */
  calls: C[];
  /** What the model wrote outside its calls. */
  text: string;
  /** The chance that the model gave to a call. Undefined where it is decoded greedily. */
  probability?: number;
  /** Why the reply can't be used: it was cut off or empty, or a call was not valid. */
  problem?: string;
  /** The conversation, with this reply at its end. */
  messages: Message[];
}

/**
 * A path in Node, or a URL in a browser. Or the files of a folder that the user picked, each under
 * its `webkitRelativePath`.
 */
export type Place = string | URL | Map<string, Blob>;

export interface Progress {
  file: string;
  /** In bytes. */
  loaded: number;
  /** The file's size, if the server gave it. */
  total?: number;
}

export interface LoadOptions {
  /** Offered in place of the export's tools. */
  tools?: Tool[];
  /** Called as each part of a file arrives from a URL. */
  onProgress?: (progress: Progress) => void;
}

export interface AskOptions {
  /** Call a tool when the chance of a call is above this, from 0 to 1. The export's by default. */
  threshold?: number;
  /** The longest reply. The export's by default. */
  maxNewTokens?: number;
  /** Gets the reply's text so far, each time that it grows. */
  onText?: (text: string) => void;
  signal?: AbortSignal;
}

export interface Model<C extends Call = Call> {
  readonly tools: Tool[];
  /** Replies to a request, or to a conversation. It runs no tool. */
  ask(request: string | Message[], options?: AskOptions): Promise<Reply<C>>;
  /** Goes on from a reply's calls, given a result for each: text, or a value to send as JSON. */
  answer(reply: Reply<C>, results: unknown[], options?: AskOptions): Promise<Reply<C>>;
  /** Frees the model's memory. */
  close(): Promise<void>;
}

/**
 * Loads the folder that `tt export --format onnx` wrote. For typed calls, `C` is the `Call` of its
 * calls.d.ts.
 */
export function load<C extends Call = Call>(
  place: Place,
  options?: LoadOptions,
): Promise<Model<C>>;
