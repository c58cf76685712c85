import { homedir } from "node:os";
import { join } from "node:path";

export function cacheFolder(): string {
  return Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache");
}

/** Where Hugging Face's own tools keep their cache and the user's login. */
export function huggingFaceHome(): string {
  return Deno.env.get("HF_HOME") || join(cacheFolder(), "huggingface");
}
