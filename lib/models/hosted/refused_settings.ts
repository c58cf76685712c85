import type { ServiceFault } from "./service_fault.ts";

const FIELDS = ["stop", "max_tokens", "stream_options", "temperature"] as const;

/** Parts of a request that a server may turn down, and that we can do without. */
export type RefusedSetting = typeof FIELDS[number] | "tools with reasoning";

const UNSUPPORTED = /unsupported|not support|unrecognized|unknown|not (allowed|permitted)/i;

/** Read from the reply, since a list of models' names is out of date with the next model. */
export function refusedSetting({ message, details }: ServiceFault): RefusedSetting | undefined {
  if (details.status !== 400 && details.status !== 422) return;
  if (/reasoning_effort/.test(message) && /tools/i.test(message)) return "tools with reasoning";
  if (!UNSUPPORTED.test(`${details.code} ${message}`)) return;
  const blamed = details.param || message;
  return FIELDS.find((name) => new RegExp(`\\b${name}\\b`).test(blamed));
}
