import type { Access } from "../../config/keys.ts";
import type { ToolSpec } from "../../traces/trace.ts";
import type { Reply } from "../model.ts";
import type { PairedMessage } from "./call_ids.ts";
import type { RefusedSetting } from "./refused_settings.ts";

export interface BackendSettings extends Access {
  model: string;
  timeoutMs: number;
  retries: number;
}

export interface Ask {
  maxNewTokens: number;
  temperature?: number;
  /** A back end sends as many as its service takes. The reply is cut at all of them later. */
  stop: string[];
  stream: boolean;
  /** What this server has turned down before. */
  refused: ReadonlySet<RefusedSetting>;
  signal: AbortSignal;
}

export interface Conversation {
  messages: PairedMessage[];
  tools: ToolSpec[];
  mayCall: boolean;
}

export interface DraftCall {
  id?: string;
  name: string;
  /** The arguments as written, which may not parse. */
  json: string;
}

/** A reply so far. One that ends without a `finish` broke off. */
export interface Draft extends Pick<Reply, "refusal" | "usage"> {
  text: string;
  calls: DraftCall[];
  finish?: Reply["finish"];
}

export function emptyDraft(): Draft {
  return { text: "", calls: [], usage: { inputTokens: 0, outputTokens: 0 } };
}

/** One service's protocol. It yields the reply as it grows, and throws a `ServiceFault`. */
export interface Backend {
  /** The call ids that the service accepts. */
  idPattern: RegExp;
  chat(conversation: Conversation, ask: Ask): AsyncIterable<Draft>;
  complete?(prompt: string, ask: Ask): AsyncIterable<Draft>;
}
