import type { BackendError } from "./backend_error.ts";

const FIELDS = ["stop", "max_tokens", "stream_options", "temperature"] as const;

/** Parts of a request that some servers reject, and that a request can do without. */
export type RefusedSetting = typeof FIELDS[number] | "tools with reasoning";

const UNSUPPORTED = /unsupported|not support|unrecognized|unknown|not (allowed|permitted)/i;

/** Found from the error, since a list of which models reject what would soon be out of date. */
export function refusedSetting({ message, details }: BackendError): RefusedSetting | undefined {
  if (details.status !== 400 && details.status !== 422) return;
  if (/reasoning_effort/.test(message) && /tools/i.test(message)) return "tools with reasoning";
  if (!UNSUPPORTED.test(`${details.code} ${message}`)) return;
  const blamed = details.param || message;
  return FIELDS.find((name) => new RegExp(`\\b${name}\\b`).test(blamed));
}
