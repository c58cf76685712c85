/** GGUF, for llama.cpp and Ollama. The converter puts the training template inside the file. */
import { existsSync } from "node:fs";
import { rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { join as commandLine } from "shlex";
import { writeText } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import { Progress } from "../display/progress.ts";
import { workerFilesIn } from "../runtime/hub.ts";
import { writeGreedyConfig } from "./checkpoint.ts";
import type { ExportSettings, Format } from "./format.ts";
import { ggufTemplate } from "./gguf_template.ts";
import { converterPython, llamaProgram } from "./llama_cpp.ts";
import { LlamaServer, serverArguments } from "./llama_server.ts";
import { modelfile } from "./modelfile.ts";
import { runStep } from "./step.ts";

export const GGUF_FILE = "model.gguf";
const WRITTEN_BY_CONVERTER = ["q8_0", "f16", "bf16", "f32"] as const;

/** Fills `folder` for the converter, which copies the template and sampling settings it finds. */
async function stage(merged: string, folder: string, settings: ExportSettings): Promise<void> {
  await writeGreedyConfig(merged, folder, settings);
  await writeText(join(folder, "chat_template.jinja"), ggufTemplate(settings));
  const others = (await workerFilesIn(merged)).filter((name) => !existsSync(join(folder, name)));
  for (const name of others) await symlink(join(merged, name), join(folder, name));
}

export const gguf: Format = {
  precisions: [...WRITTEN_BY_CONVERTER, "q4_k_m"],
  fullPrecision: "f32",
  constrain: "schema",

  async write(merged, draft, settings) {
    const { name, precision, signal } = settings;
    const file = join(draft, GGUF_FILE);
    const script = await llamaProgram("convert_hf_to_gguf.py", signal);
    await using source = await scratchFolder(draft);
    await stage(merged, source.path, settings);
    const converter = [await converterPython(), script, source.path, `--model-name=${name}`];
    const convert = (type: string, to: string) =>
      runStep(
        "llama.cpp's converter",
        [...converter, "--outtype", type, "--outfile", to],
        signal,
        "If it doesn't know this model, set TOOLTUTOR_LLAMA_CPP to a newer llama.cpp, or choose " +
          "another format.",
      );
    await using bar = new Progress("Converting to GGUF", 1);
    bar.update(0);
    if (WRITTEN_BY_CONVERTER.some((type) => type === precision)) await convert(precision, file);
    else {
      const f16 = join(draft, "f16.gguf");
      await convert("f16", f16);
      const quantize = await llamaProgram("llama-quantize", signal);
      await runStep("llama-quantize", [quantize, f16, file, precision.toUpperCase()], signal);
      await rm(f16);
    }
    await writeText(join(draft, "Modelfile"), modelfile(GGUF_FILE, settings));
    bar.update(1);
  },

  open: (folder, settings) => LlamaServer.start(join(folder, GGUF_FILE), settings),

  usage: (folder, settings) => [
    commandLine(["llama-server", ...serverArguments(join(folder, GGUF_FILE), settings, 8080)]),
    commandLine(["ollama", "create", settings.name, "--file", join(folder, "Modelfile")]),
  ],
};
