/** The precision of an export that names none. */
import { globSync, statSync } from "node:fs";
import { join } from "node:path";
// @ts-types="npm:@types/d3-array@3.2.2"
import { sum } from "d3-array";
import { announce } from "../display/output.ts";
import type { MergedModel } from "../trainer/merge.ts";
import type { Format } from "./format.ts";

/** Under this, 8 bits save little and change too many decisions: see docs/results.md. */
const FEWEST_WEIGHTS_TO_ROUND = 250e6;

function weightsIn({ folder, record }: MergedModel): number {
  const files = globSync("*.safetensors", { cwd: folder });
  const bytes = sum(files, (file) => statSync(join(folder, file)).size);
  return bytes / (record.dtype === "float32" ? 4 : 2);
}

export async function defaultPrecision(
  { precisions: [usual], unrounded }: Format,
  merged: MergedModel,
): Promise<string> {
  if (!unrounded || weightsIn(merged) >= FEWEST_WEIGHTS_TO_ROUND) return usual;
  await announce(
    `So small a model is exported as ${unrounded}, since rounding changes its decisions. For a ` +
      `smaller file, use --precision ${usual}.`,
  );
  return unrounded;
}
