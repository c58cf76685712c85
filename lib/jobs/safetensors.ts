import { open } from "node:fs/promises";
import { basename } from "node:path";
import { z } from "zod";

const MAX_HEADER_BYTES = 20e6;
const LORA_WEIGHT = /^base_model\.model\.(?:\w+\.)*(\w+)\.lora_([AB])(?:\.default)?\.weight$/;
const tensorsSchema = z.record(
  z.string(),
  z.object({ shape: z.array(z.int()), data_offsets: z.tuple([z.int(), z.int()]) }),
);

/** The shape of each tensor in a safetensors file. Throws if it is truncated or not one. */
export async function tensorShapes(path: string): Promise<Map<string, number[]>> {
  const file = await open(path);
  try {
    const read = async (length: number, position: number) =>
      (await file.read(new Uint8Array(length), 0, length, position)).buffer;
    const length = Number(new DataView((await read(8, 0)).buffer).getBigUint64(0, true));
    if (length > MAX_HEADER_BYTES) throw new RangeError();
    const { __metadata__, ...listed } = JSON.parse(new TextDecoder().decode(await read(length, 8)));
    const tensors = Object.entries(tensorsSchema.parse(listed));
    const end = tensors.reduce((most, [, { data_offsets }]) => Math.max(most, data_offsets[1]), 0);
    if (!end || 8 + length + end !== (await file.stat()).size) throw new RangeError();
    return new Map(tensors.map(([name, { shape }]) => [name, shape]));
  } catch {
    throw new Error(`${basename(path)} is not a whole safetensors file`);
  } finally {
    await file.close();
  }
}

/** The names of the layers that an adapter changes. Throws unless it is LoRA of this rank. */
export async function loraLayers(path: string, rank: number): Promise<string[]> {
  const layers = [...await tensorShapes(path)].map(([name, shape]) => {
    const [, layer, side] = name.match(LORA_WEIGHT) ?? [];
    if (layer && shape[side === "A" ? 0 : 1] === rank) return layer;
    throw new Error(`its tensor ${JSON.stringify(name)} is not LoRA of rank ${rank}`);
  });
  return [...new Set(layers)].sort();
}
