/** llama.cpp's programs: the user's own, or conda-forge's, installed on first use. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { packagePath, withLock, writeText } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { homePath } from "../runtime/home.ts";
import { ensureSeparatePython } from "../runtime/python.ts";
import { nativeGgml } from "./native_ggml.ts";
import { runStep } from "./step.ts";

/**
 * conda-forge's later build 9222 lacks the converter script. The `gguf` version in
 * kernels/export/gguf_requirements.txt must be at least as new as this build, and `SOURCE` in
 * native_ggml.ts must hold the same ggml.
 */
const BUILD = 8646;
const VARIABLE = "TOOLTUTOR_LLAMA_CPP";
/** A smaller model is checked in less time than compiling takes. */
const BYTES_WORTH_COMPILING = 200e6;

export const converterPython = () =>
  ensureSeparatePython("gguf", "kernels/export/gguf_requirements.txt");

function install(signal: AbortSignal): Promise<string> {
  const folder = homePath(`llama.cpp-${BUILD}`);
  // A conda package can't be moved once installed, so a marker file shows that it is complete.
  const stamp = join(folder, "tooltutor-installed");
  return withLock(`${folder}.lock`, async () => {
    if (existsSync(stamp)) return folder;
    const installer = [await converterPython(), packagePath("kernels/export/install_conda.py")];
    await announce(`Installing llama.cpp from conda-forge into ${folder}, once (1 GB).`);
    await rm(folder, { recursive: true, force: true });
    await runStep(
      "Installing llama.cpp",
      [...installer, "conda-forge", `llama.cpp ${BUILD}.* cpu*`, folder],
      signal,
      `Check the network and try again, or set ${VARIABLE} to the folders of your own llama.cpp.`,
    );
    await writeText(stamp, "");
    return folder;
  });
}

/** The libraries that make conda-forge's programs run this GGUF file at full speed. */
export async function librariesFor(file: string, signal: AbortSignal): Promise<string[]> {
  if (Deno.env.get(VARIABLE) || (await Deno.stat(file)).size < BYTES_WORTH_COMPILING) return [];
  return await nativeGgml(signal);
}

export async function llamaProgram(
  name: "convert_hf_to_gguf.py" | "llama-quantize" | "llama-server",
  signal: AbortSignal,
): Promise<string> {
  const own = Deno.env.get(VARIABLE);
  if (!own) return join(await install(signal), "bin", name);
  const found = own.split(delimiter).map((folder) => resolve(folder, name)).find(existsSync);
  if (found) return found;
  throw new TooltutorError(
    `No folder of ${VARIABLE} has ${name}. List your checkout and its build/bin with ` +
      `"${delimiter}" between them, or unset it to have llama.cpp installed.`,
  );
}
