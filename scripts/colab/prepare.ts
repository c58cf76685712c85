/** The last step of a Colab or Kaggle notebook's set-up. It runs in the kernel, in the project. */
import { TooltutorError } from "../../lib/base/errors.ts";
import { writeText } from "../../lib/base/files.ts";
import { parseConfig } from "../../lib/config/parse.ts";
import type { PresetName } from "../../lib/config/schema.ts";
import { announce } from "../../lib/display/output.ts";
import { ensurePython } from "../../lib/runtime/python.ts";

const ASK_FOR_A_T4 = "In Colab choose Runtime → Change runtime type → T4 GPU, or in Kaggle " +
  "Settings → Accelerator → GPU T4, and run all again.";

/** What a student should know of this preset on this GPU, or on none. Throws if it can't train. */
function presetNotice(preset: PresetName, gpu: string): string {
  const needsGpu = preset === "t4" || preset === "7b";
  if (gpu.includes("P100")) {
    throw new TooltutorError(`This machine's PyTorch can't use its GPU, a P100. ${ASK_FOR_A_T4}`);
  }
  if (gpu) return `The GPU is a ${gpu}, and the preset is ${preset}. PRESET above changes it.`;
  if (needsGpu) {
    throw new TooltutorError(
      `No GPU was granted, and the project's preset, ${preset}, needs one. ${ASK_FOR_A_T4} If ` +
        'none is free, set PRESET above to "quick", which trains a smaller model on the CPU.',
    );
  }
  return `No GPU was granted, so the ${preset} preset trains on the CPU. Every lesson works, more ` +
    `slowly. For a GPU: ${ASK_FOR_A_T4}`;
}

/** With "auto" the project keeps its preset, so that a job brought back from Drive still matches. */
export async function prepare(chosen: PresetName | "auto", gpu: string): Promise<void> {
  const text = await Deno.readTextFile("config.yaml");
  const overrides = chosen === "auto" ? {} : { preset: chosen };
  const { preset } = parseConfig(text, { overrides }).config;
  await announce(presetNotice(preset, gpu));
  if (preset !== parseConfig(text).config.preset) {
    const others = text.replace(/^preset:.*\n?/im, "").trimEnd();
    await writeText("config.yaml", `${others}\npreset: ${preset}\n`);
  }
  await ensurePython("worker");
  console.log(`Ready. Your project is the folder ${Deno.cwd()}.`);
}
