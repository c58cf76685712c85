/** Downloads at the same time what the tests would otherwise wait for, one after another. */
import { packagePath } from "../lib/base/files.ts";
import { fetchModel } from "../lib/runtime/hub.ts";
import { ensurePython } from "../lib/runtime/python.ts";
import { localSearch } from "../lib/tools/web_search.ts";

await Promise.all([
  ensurePython("worker", "lab", "dev"),
  // The first search fetches its model and embeds the corpus, while the others wait on the network.
  localSearch(packagePath("data/corpus")).then((search) => search.run({ query: "ferry" })),
  ...["135M", "360M"].map((size) => fetchModel(`HuggingFaceTB/SmolLM2-${size}-Instruct`)),
]);
