import type { ServiceFault } from "./service_fault.ts";

/** Parts of a request that a server may turn down, and that we can do without. */
export type RefusedSetting = "stop" | "max_tokens" | "stream_options" | "tools with reasoning";

const UNSUPPORTED = /unsupported|not support|unrecognized|unknown|not (allowed|permitted)/i;

/** Read from the reply, since a list of models' names is out of date with the next model. */
export function refusedSetting({ message, details }: ServiceFault): RefusedSetting | undefined {
  if (details.status !== 400 && details.status !== 422) return;
  if (/reasoning_effort/.test(message) && /tools/i.test(message)) return "tools with reasoning";
  if (!UNSUPPORTED.test(`${details.code} ${message}`)) return;
  const blamed = details.param || message;
  return (["stop", "max_tokens", "stream_options"] as const)
    .find((name) => new RegExp(`\\b${name}\\b`).test(blamed));
}
