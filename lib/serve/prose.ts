/** The part of a reply that a client may take for text: never any of a call's markup. */
import { HostedModel } from "../models/hosted/hosted.ts";
import type { LocalModel } from "../models/local/local.ts";
import type { Model, Reply } from "../models/model.ts";
import { beforeStop, settledText } from "../models/stop.ts";
import { type CallFormat, HERMES } from "../tokenize/call_format.ts";

export function formatOf(model: Model): CallFormat {
  if (model instanceof HostedModel) return HERMES; // it throws if asked for a tokenizer
  return (model as Partial<LocalModel>).tokenizer?.format ?? HERMES;
}

/** Of a reply that is still being written. What a later draft gives always starts with this. */
export function proseSoFar(draft: string, format: CallFormat): string {
  return settledText(format.proseSoFar(draft), format.markers).trim();
}

/** The reply with markup cut from its content. Markup outside a call makes it malformed. */
export function withCleanContent(reply: Reply, format: CallFormat): Reply {
  const beforeMarkup = beforeStop(reply.content, format.markers);
  if (beforeMarkup !== undefined) {
    const malformed = reply.malformed ?? "a call's markup stands outside any call";
    return { ...reply, content: beforeMarkup.trim(), malformed };
  }
  if (reply.finish !== "length") return reply;
  return { ...reply, content: settledText(reply.content, format.markers).trim() };
}
