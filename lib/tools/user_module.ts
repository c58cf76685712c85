/** The tools of `tool.module`, as stand-ins for those in its own process. */
import { existsSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { digest } from "../base/digest.ts";
import { readText } from "../base/files.ts";
import type { Tool } from "./tool.ts";
import { ToolProcess } from "./tool_process.ts";

const MAX_MODULE_BYTES = 1e6;
const LOCAL_IMPORT = /\b(?:from|import)[\s(]*["'](\.{0,2}\/[^"'\n]+)["']/g;

/** A digest of the module and of the local files that it imports, at any depth. */
async function versionOf(path: string): Promise<string> {
  const texts = new Map([[resolve(path), await readText(path, MAX_MODULE_BYTES)]]);
  for (const [file, text] of texts) {
    for (const [, name] of text.matchAll(LOCAL_IMPORT)) {
      const imported = resolve(dirname(file), name);
      if (texts.has(imported) || !existsSync(imported) || !statSync(imported).isFile()) continue;
      texts.set(imported, await readFile(imported, "utf8"));
    }
  }
  return digest([...texts.values()].join("\n"));
}

const opened = new Map<string, { process: Promise<ToolProcess>; stamp?: string }>();

/** A module keeps its process, and so its state, until its code or the environment changes. */
export async function openUserModule(path: string): Promise<{ tools: Tool[]; version: string }> {
  const version = await versionOf(path);
  const key = JSON.stringify([Deno.cwd(), path]);
  if (!opened.has(key)) opened.set(key, { process: ToolProcess.of(path) });
  const module = opened.get(key)!;
  const [process, stamp] = [await module.process, digest([version, Deno.env.toObject()])];
  if (module.stamp !== stamp) process.restart();
  module.stamp = stamp;
  return { tools: await process.tools(), version };
}
