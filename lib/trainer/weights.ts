import { sum } from "d3-array";
import { z } from "zod";
import type { Project } from "../config/project.ts";
import { chart } from "../display/chart.ts";
import { count } from "../display/format.ts";
import { table } from "../display/table.ts";
import type { View } from "../display/view.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import { Worker } from "../runtime/worker.ts";

const shape = z.tuple([z.int(), z.int()]);
const loraLayersSchema = z.array(z.object({ name: z.string(), a: shape, b: shape }));
const nf4Schema = z.object({
  original: z.array(z.number()),
  rounded: z.array(z.number()),
  error: z.number(),
});

/** NF4 gives each run of this many weights one scale. */
const NF4_BLOCK = 64;

export async function askBaseModel<T>(
  project: Project,
  method: string,
  params: object,
  schema: z.ZodType<T>,
): Promise<T> {
  const { folder } = await fetchBaseModel(project);
  await using worker = await Worker.start();
  const onCpu = { weights: folder, device: "cpu", bf16: true, four_bit: false };
  await worker.call("load", onCpu, z.null());
  return await worker.call(method, params, schema);
}

/** The matrices that LoRA adds to the project's base model, by kind of layer. */
export async function showLora(project: Project): Promise<View> {
  const rank = project.config.training.lora_r;
  const layers = await askBaseModel(project, "lora_layers", { rank }, loraLayersSchema);
  const kinds = Map.groupBy(layers, ({ name, a, b }) => `${name.split(".").at(-1)} ${a} ${b}`);
  const rows = [...kinds.values()].map((copies) => {
    const { name, a: [, inputs], b: [outputs] } = copies[0];
    return {
      "layer": name.split(".").at(-1),
      "copies": copies.length,
      "W (frozen)": `${outputs} × ${inputs}`,
      "B": `${outputs} × ${rank}`,
      "A": `${rank} × ${inputs}`,
      "frozen weights": copies.length * outputs * inputs,
      "trained weights": copies.length * rank * (outputs + inputs),
    };
  });
  const frozen = sum(rows, (row) => row["frozen weights"]);
  const trained = sum(rows, (row) => row["trained weights"]);
  const share = (100 * trained / frozen).toFixed(1);
  return table(rows, {
    title: `LoRA trains ${count(trained)} weights beside ${count(frozen)} frozen ones (${share}%)`,
  });
}

/** One block of a real layer's weights, against the 16 levels that NF4 rounds them to. */
export async function showNf4(
  project: Project,
  { layer = "model.layers.0.mlp.up_proj" }: { layer?: string } = {},
): Promise<View> {
  const params = { layer, count: NF4_BLOCK };
  const { original, rounded, error } = await askBaseModel(project, "nf4", params, nf4Schema);
  const rows = original.map((weight, at) => ({ weight, "after NF4": rounded[at] }));
  const x = { field: "weight", type: "quantitative" };
  return chart(`NF4 changes ${layer} by ${(100 * error).toFixed(1)}%`, rows, {
    layer: [
      {
        mark: { type: "line", color: "#aaa", strokeDash: [4, 4] },
        encoding: { x, y: { ...x, title: "after NF4" } },
      },
      {
        mark: { type: "point", filled: true, size: 50 },
        encoding: { x, y: { field: "after NF4", type: "quantitative" } },
      },
    ],
  });
}
