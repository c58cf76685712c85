/** What `HostedModel` needs from the client of one service. */
import type { Access } from "../../config/keys.ts";
import type { ReasoningEffort } from "../../config/schema.ts";
import type { ToolSpec } from "../../traces/trace.ts";
import type { Reply } from "../model.ts";
import type { BackendError } from "./backend_error.ts";
import type { PairedMessage } from "./call_ids.ts";
import type { RefusedSetting } from "./refused_settings.ts";

export interface ClientSettings extends Access {
  model: string;
  timeoutMs: number;
  reasoningEffort?: ReasoningEffort;
  fetch?: typeof fetch;
}

export interface RequestSettings {
  maxNewTokens: number;
  temperature?: number;
  /** A service may take only some of these, so `hostedReply` cuts the text at all of them. */
  stop: string[];
  stream: boolean;
  /** Settings that this server has rejected before, and that must be left out or replaced. */
  refused: ReadonlySet<RefusedSetting>;
}

export interface Conversation {
  messages: PairedMessage[];
  tools: ToolSpec[];
  mayCall: boolean;
}

export interface RawCall {
  id?: string;
  name: string;
  /** The arguments as the model wrote them, which may not be valid JSON. */
  json: string;
}

/** A reply as far as it has arrived, with its calls not yet parsed. */
export interface RawReply extends Pick<Reply, "refusal" | "usage"> {
  text: string;
  calls: RawCall[];
  /** Unset until the service says that the reply is complete. */
  finish?: Reply["finish"];
}

export function emptyReply(): RawReply {
  return { text: "", calls: [], usage: { inputTokens: 0, outputTokens: 0 } };
}

/** Sends one request, with no retry, and yields the whole reply so far as each piece arrives. */
export type Send<Input> = (
  input: Input,
  settings: RequestSettings,
  signal: AbortSignal,
) => AsyncIterable<RawReply>;

export interface Backend {
  /** The call ids that the service accepts. */
  idPattern: RegExp;
  omitsTemperature?: boolean;
  chat: Send<Conversation>;
  complete?: Send<string>;
  /** Translates an error of the service's client. Undefined for any other error. */
  readError(error: unknown): BackendError | undefined;
}
