import { homedir } from "node:os";
import { join, resolve } from "node:path";

function cacheFolder(): string {
  return Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache");
}

/** A path in the folder that all projects share. */
export function homePath(...parts: string[]): string {
  return resolve(Deno.env.get("TOOLTUTOR_HOME") || join(cacheFolder(), "tooltutor"), ...parts);
}

/** Hugging Face's own cache, so that weights on this machine are not fetched twice. */
export function hubCache(): string {
  const home = Deno.env.get("HF_HOME") || join(cacheFolder(), "huggingface");
  return resolve(Deno.env.get("HF_HUB_CACHE") || join(home, "hub"));
}
