import type { CallFormat } from "../tokenize/call_format.ts";
import type { Reply } from "./model.ts";

/** `text` up to the first of `stops`, or undefined if it holds none. */
export function beforeStop(text: string, stops: string[]): string | undefined {
  const found = stops.map((stop) => stop ? text.indexOf(stop) : -1).filter((at) => at >= 0);
  return found.length ? text.slice(0, Math.min(...found)) : undefined;
}

/** A streaming reply, less any ending that could still grow into a stop string. */
export function settledText(text: string, stops: string[]): string {
  const kept = beforeStop(text, stops) ?? text;
  const longest = Math.max(0, ...stops.map((stop) => stop.length));
  for (let at = Math.max(0, kept.length - longest); at < kept.length; at++) {
    if (stops.some((stop) => stop.startsWith(kept.slice(at)))) return kept.slice(0, at);
  }
  return kept;
}

/** Keeps a call's markers out of the prose. One that is outside a call makes the reply malformed. */
export function withoutMarkup(reply: Reply, markers: string[]): Reply {
  const beforeMarkup = beforeStop(reply.content, markers);
  if (beforeMarkup !== undefined) {
    const malformed = reply.malformed ?? "a call's markup stands outside any call";
    return { ...reply, content: beforeMarkup.trim(), malformed };
  }
  if (reply.finish !== "length") return reply;
  return { ...reply, content: settledText(reply.content, markers).trim() };
}

/** The prose of a reply that is still streaming. It only ever grows, so it is safe to show. */
export function proseSoFar(draft: string, format: CallFormat): string {
  return settledText(format.proseSoFar(draft), format.markers).trim();
}
