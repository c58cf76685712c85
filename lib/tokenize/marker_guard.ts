/** The zero-width space that keeps text such as `</tool_call>` from being read as a marker. */
import { parseExact } from "../base/big_integer.ts";

/** Inside `<…>`, `<…=` or `[…]`. Anywhere else, the space is the writer's own. */
const GUARD = /(?<=<)\u200b(?=[^<>\s"]+[>=])|(?<=\[)\u200b(?=[^[\]\s"]+\])/g;

/** Changes every string and key of a value. If none changes, the value itself is returned. */
function rewritten<T>(value: T, rewrite: (json: string) => string): T {
  const json = JSON.stringify(value);
  const changed = rewrite(json);
  return changed === json ? value : parseExact(changed) as T;
}

export function guarded<T>(value: T, markers: RegExp): T {
  return rewritten(value, (json) => json.replace(markers, (m) => `${m[0]}\u200b${m.slice(1)}`));
}

/** A model copies the guard into its calls, where a tool would take it for part of the value. */
export function unguarded<T>(value: T): T {
  return rewritten(value, (json) => json.replace(GUARD, ""));
}
