/** The default precision of an export. */
import { globSync, statSync } from "node:fs";
import { join } from "node:path";
import { sum } from "d3-array";
import { announce } from "../display/output.ts";
import type { MergedModel } from "../trainer/merge.ts";
import type { Format } from "./format.ts";

/** In a smaller model, 8 bits save little and change too many decisions: see docs/results.md. */
const MIN_WEIGHTS_TO_QUANTIZE = 250e6;

function weightsIn({ folder, record }: MergedModel): number {
  const files = globSync("*.safetensors", { cwd: folder });
  const bytes = sum(files, (file) => statSync(join(folder, file)).size);
  return bytes / (record.dtype === "float32" ? 4 : 2);
}

export async function defaultPrecision(
  { precisions: [usual], fullPrecision }: Format,
  merged: MergedModel,
): Promise<string> {
  if (!fullPrecision || weightsIn(merged) >= MIN_WEIGHTS_TO_QUANTIZE) return usual;
  await announce(
    `So small a model is exported as ${fullPrecision}, since rounding changes its decisions. ` +
      `For a smaller file, use --precision ${usual}.`,
  );
  return fullPrecision;
}
