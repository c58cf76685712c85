/** The tools of `tool.module`, as stand-ins for those in its own process. */
import { existsSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { withPlainNumbers } from "../base/big_integer.ts";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import type { ToolSpec } from "../traces/trace.ts";
import { type Tool, TOOL_SECONDS } from "./tool.ts";
import { LOAD_SECONDS, ToolProcess } from "./tool_process.ts";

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

function standIn(spec: ToolSpec, process: ToolProcess): Tool {
  const runWithin: Tool["runWithin"] = async (args, seconds, signal) =>
    await process.ask(
      { name: spec.function.name, arguments: withPlainNumbers(args) },
      seconds,
      signal,
    ) as string;
  return { spec, runWithin, run: (args) => runWithin(args, TOOL_SECONDS) };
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
  try {
    const specs = await process.ask(undefined, LOAD_SECONDS) as ToolSpec[];
    return { tools: specs.map((spec) => standIn(spec, process)), version };
  } catch (error) {
    process.restart(); // the cause may lie outside the module, and be mended by the next try
    throw new TooltutorError(messageOf(error));
  }
}
