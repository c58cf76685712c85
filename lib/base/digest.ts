import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** A short, stable hash of a JSON value. */
export function digest(value: unknown): string {
  return sha256(JSON.stringify(value)).slice(0, 12);
}

export async function sha256Of(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}
