/** Downloads at the same time what the tests would otherwise wait for, one after another. */
import { fetchModel } from "../lib/runtime/hub.ts";
import { ensurePython } from "../lib/runtime/python.ts";
import { fetchEmbeddingModel } from "../lib/tools/embedding.ts";

await Promise.all([
  ensurePython("worker", "lab", "dev"),
  fetchEmbeddingModel(),
  ...["135M", "360M"].map((size) => fetchModel(`HuggingFaceTB/SmolLM2-${size}-Instruct`)),
]);
