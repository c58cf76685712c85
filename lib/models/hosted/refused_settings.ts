import type { BackendError } from "./backend_error.ts";

const FIELDS = ["stop", "max_tokens", "stream_options", "temperature"] as const;

/** Parts of a request that some servers reject, and that a request can do without. */
export type RefusedSetting =
  | typeof FIELDS[number]
  | "tools with reasoning"
  | "chat completions"
  | "no reasoning"
  | "low reasoning";

const UNSUPPORTED = /unsupported|not support|unrecognized|unknown|not (allowed|permitted)/i;

/**
 * What to give up, in the order to try. It is found from the error, since a list of which models
 * reject what would soon be out of date.
 */
export function blamedSettings({ message, details }: BackendError): RefusedSetting[] {
  if (![400, 404, 422].includes(details.status ?? 0)) return [];
  if (/reasoning_effort/.test(message) && /tools/i.test(message)) {
    return ["tools with reasoning", "chat completions"];
  }
  if (/(use|only supported in|only in) \W*v1\/responses/i.test(message)) {
    return ["chat completions"];
  }
  if (details.status === 404 || !UNSUPPORTED.test(`${details.code} ${message}`)) return [];
  if (/encrypted content is not supported/i.test(message)) return ["low reasoning"];
  const blamed = details.param || message;
  if (/reasoning_effort/.test(blamed) && /'none'/.test(message)) return ["chat completions"];
  if (/^reasoning$|reasoning\.effort/.test(blamed)) return ["no reasoning", "low reasoning"];
  return FIELDS.filter((name) => new RegExp(`\\b${name}\\b`).test(blamed)).slice(0, 1);
}
