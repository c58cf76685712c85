/** transformers.js, loaded only when a model is about to run. */
import type * as Library from "@huggingface/transformers";
import { z } from "zod";

/** Turns off ONNX Runtime's telemetry. */
export const NO_TELEMETRY = { ORT_DISABLE_TELEMETRY: "1" };

export async function importTransformers(): Promise<typeof Library> {
  Object.assign(globalThis.process?.env ?? {}, NO_TELEMETRY); // a browser has no process
  return await import("@huggingface/transformers");
}

/** The options that load an ONNX model from a folder. */
export function fromFolder(): Library.PretrainedModelOptions {
  const session_options = {
    intraOpNumThreads: z.coerce.number().int().positive().catch(0)
      .parse(process.env.OMP_NUM_THREADS), // 0 is a thread a core
    // Threads that spin while they wait starve each other on a busy machine.
    extra: { session: { intra_op: { allow_spinning: "0" } } },
  };
  return { local_files_only: true, session_options };
}
