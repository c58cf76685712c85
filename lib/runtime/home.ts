import { join, resolve } from "node:path";
import { cacheFolder, huggingFaceHome } from "../config/user_folders.ts";

/** A path in the folder that all projects share. */
export function homePath(...parts: string[]): string {
  return resolve(Deno.env.get("TOOLTUTOR_HOME") || join(cacheFolder(), "tooltutor"), ...parts);
}

/** Hugging Face's own cache, so that weights on this machine are not fetched twice. */
export function hubCache(): string {
  return resolve(Deno.env.get("HF_HUB_CACHE") || join(huggingFaceHome(), "hub"));
}
