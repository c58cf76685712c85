/** A reply that is a whole exchange in one text: `tool_call: NAME`, `arguments: {…}`, `Result: {…}`. */
import { firstJsonEnd } from "../../base/json.ts";
import type { Raw } from "../row.ts";

const LABEL = /^(?:tool_call: *(\S+)\s+arguments: *(?=\{)|Result: *)/m;

/** Its turns, or undefined if it has no call written so. */
export function labelledTurns(text: string): Raw[] | undefined {
  if (!text.match(LABEL)?.[1]) return;
  const turns: Raw[] = [];
  let rest = text;
  for (let found; (found = rest.match(LABEL));) {
    const [label, name] = found;
    const content = rest.slice(0, found.index).trim();
    rest = rest.slice(found.index! + label.length);
    const end = /^[[{]/.test(rest) ? firstJsonEnd(rest) : rest.search(/\n\n|$/);
    const value = rest.slice(0, end);
    rest = rest.slice(value.length);
    if (name) turns.push({ role: "assistant", content, tool_calls: [{ name, arguments: value }] });
    else {
      if (content) turns.push({ role: "assistant", content });
      turns.push({ role: "tool", content: value });
    }
  }
  return rest.trim() ? [...turns, { role: "assistant", content: rest.trim() }] : turns;
}
