/** llama.cpp's programs: the user's own, or conda-forge's, installed on first use. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { messageOf, TooltutorError } from "../config/errors.ts";
import { packagePath, withLock, writeText } from "../config/files.ts";
import { announce } from "../display/output.ts";
import { homePath } from "../runtime/home.ts";
import { ensureSeparatePython } from "../runtime/python.ts";

/** The package of 9222 has no converter. The pin of `gguf` must be no older than this build. */
const BUILD = 8646;
const OWN = "TOOLTUTOR_LLAMA_CPP";

export const converterPython = () =>
  ensureSeparatePython("gguf", "kernels/export/gguf_requirements.txt");

export const lastLines = (log: string) => log.trim().split("\n").slice(-6).join("\n");

/** Runs a step to its end. A failure quotes the end of its log, then `cure`. */
export async function runStep(
  step: string,
  [program, ...args]: string[],
  signal: AbortSignal,
  cure = "",
): Promise<void> {
  signal.throwIfAborted();
  const ran = await new Deno.Command(program, { args, env: { HF_HUB_OFFLINE: "1" }, signal })
    .output();
  signal.throwIfAborted();
  if (ran.success) return;
  const log = lastLines(new TextDecoder().decode(ran.stderr));
  throw new TooltutorError(
    ran.signal === "SIGKILL"
      ? `${step} was killed, most likely for want of memory.`
      : `${step} failed:\n${messageOf(log)}\n${cure}`.trim(),
  );
}

function install(signal: AbortSignal): Promise<string> {
  const folder = homePath(`llama.cpp-${BUILD}`);
  // A conda package has its own path written into it, so it can't be drafted elsewhere.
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
      `Check the network and try again, or set ${OWN} to the folders of a llama.cpp of your own.`,
    );
    await writeText(stamp, "");
    return folder;
  });
}

export async function llamaProgram(
  name: "convert_hf_to_gguf.py" | "llama-quantize" | "llama-server",
  signal: AbortSignal,
): Promise<string> {
  const own = Deno.env.get(OWN);
  if (!own) return join(await install(signal), "bin", name);
  const found = own.split(delimiter).map((folder) => resolve(folder, name)).find(existsSync);
  if (found) return found;
  throw new TooltutorError(
    `No folder of ${OWN} has ${name}. List your checkout and its build/bin with "${delimiter}" ` +
      "between them, or unset it to have llama.cpp installed.",
  );
}
