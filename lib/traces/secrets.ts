/** A log may hold the keys of its requests. Metadata is written to other files, so it must not. */
import { isRecord } from "../base/json.ts";
import type { RowLog } from "./formats/log.ts";
import { plainName, type Raw } from "./row.ts";

const REMOVED = "[removed]";
/** As `plainName` spells them. Any header may be a key, so all of them go. */
const SECRET_NAME =
  /(headers|authorization|cookies?|(api|access|secret|subscription)key|token|secret|password|credentials?)$/;
/** A key inside an address, a command or JSON text. */
const SECRET_TEXT =
  /\bbearer [\w.~+/-]{16}|\b(sk-|hf_|AIza)[\w-]{20}|[?&][\w-]*(key|token)=|(api.?key|authorization)\\?["']?[:=]|:\/\/[^\s/:]+:[^\s/@]+@/i;

export function withoutSecrets(metadata: Raw, log: RowLog): Raw {
  const cleaned = (value: unknown, name: string): unknown => {
    if (!value || value === REMOVED || ["number", "boolean"].includes(typeof value)) return value;
    if (name === "answer") return value; // a right answer may be about keys
    if (SECRET_NAME.test(plainName(name)) || typeof value === "string" && SECRET_TEXT.test(value)) {
      log.note("What may be a key or a password is removed from the metadata", name);
      return REMOVED;
    }
    if (Array.isArray(value)) return value.map((part) => cleaned(part, name));
    return isRecord(value) ? withoutSecrets(value, log) : value;
  };
  return Object.fromEntries(Object.entries(metadata).map(([k, value]) => [k, cleaned(value, k)]));
}
