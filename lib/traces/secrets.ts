/** A log may hold the keys of its requests. Rows are written to other files, so they must not. */
import { parseExact } from "../base/big_integer.ts";
import { isRecord } from "../base/json.ts";
import type { RowLog } from "./formats/log.ts";
import { plainName, type Raw } from "./row.ts";
import type { Trace } from "./trace.ts";

const REMOVED = "[removed]";
/** As `plainName` spells them. Any header may be a key, so all of them go. */
const SECRET_NAME =
  /(headers|authorization|cookies?|(api|access|secret|subscription)key|token|secret|password|credentials?)$/;
/** A key inside an address, a command or JSON text. */
const SECRET_TEXT =
  /\bbearer [\w.~+/-]{16}|\b(sk-|hf_|AIza)[\w-]{20}|[?&][\w-]*(key|token)=|(api.?key|authorization)\\?["']?[:=]|:\/\/[^\s/:]+:[^\s/@]+@/i;
/** Turns are learned, so there only a key itself counts, and no talk of one. Both read JSON text. */
const KEY_BY_FORM =
  /(?:\b|\\[nrt])((?:sk-|hf_|tvly-|gh[pousr]_|github_pat_)[\w-]{0,99}?[A-Za-z\d]{20}[\w-]*|AIza[\w-]{35})/g;
const KEY_BY_LABEL =
  /(?:bearer |(?:api.?key|access.?token)[\\"' ]*[:=][\\"' ]*)([\w.~+/-]{15,}\w)/gi;

const holdsKey = (text: string) => SECRET_TEXT.test(text) || text.search(KEY_BY_FORM) >= 0;

/** A key goes wherever it recurs, or a call would hold a value that its request no longer gives. */
export function withoutKeys<Turns>(turns: Turns, log: RowLog): Turns {
  const json = JSON.stringify(turns);
  const found = (pattern: RegExp) => [...json.matchAll(pattern)].map(([, key]) => key);
  const labelled = found(KEY_BY_LABEL).filter((key) => /\d[a-z]|[a-z]\d/i.test(key));
  const keys = [...found(KEY_BY_FORM), ...labelled].sort((a, b) => b.length - a.length);
  if (!keys.length) return turns;
  log.note(`What may be a key is replaced by ${REMOVED}`);
  return parseExact(keys.reduce((text, key) => text.replaceAll(key, REMOVED), json)) as Turns;
}

export function traceWithoutSecrets(trace: Trace, log: RowLog): Trace {
  const { messages, tools, text, metadata } = trace;
  const turns = withoutKeys(text === undefined ? { messages, tools } : { text }, log);
  return { ...trace, ...turns, metadata: withoutSecrets(metadata, log) };
}

export function withoutSecrets(metadata: Raw, log: RowLog): Raw {
  const cleaned = (value: unknown, name: string): unknown => {
    if (!value || value === REMOVED || ["number", "boolean"].includes(typeof value)) return value;
    if (name === "answer") return value; // a right answer may be about keys
    if (SECRET_NAME.test(plainName(name)) || typeof value === "string" && holdsKey(value)) {
      log.note("What may be a key or a password is removed from the metadata", name);
      return REMOVED;
    }
    if (Array.isArray(value)) return value.map((part) => cleaned(part, name));
    return isRecord(value) ? withoutSecrets(value, log) : value;
  };
  return Object.fromEntries(Object.entries(metadata).map(([k, value]) => [k, cleaned(value, k)]));
}
