import { printable } from "../display/view.ts";

const MAX_LENGTH = 400;

/** A server's error text, to end a message with: short, in brackets, and without the key. */
export function quoteServer(
  text = "",
  { status, key = "", keyVariable = "" }: { status?: number; key?: string; keyVariable?: string },
): string {
  // A 401 may repeat just a part of the key, which can't be searched for.
  if (status === 401) return "";
  // The key is removed first, since shortening could leave half of it. A key of one or two
  // letters is a placeholder, and removing it would only garble the text.
  const safe = key.length > 2 ? text.replaceAll(key, keyVariable) : text;
  const short = printable(safe.replace(/\s+/g, " ").trim().slice(0, MAX_LENGTH));
  return short && ` (${short})`;
}
