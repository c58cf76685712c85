import { sum } from "d3-array";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { chart } from "../display/chart.ts";
import { count } from "../display/format.ts";
import { table } from "../display/table.ts";
import type { View } from "../display/view.ts";
import type { Example } from "../tokenize/examples.ts";
import { branchesOf, treeSize } from "./tree.ts";
import { askBaseModel } from "./weights.ts";

const timing = z.object({
  tokens: z.int(),
  seconds: z.number(),
  loss: z.number(),
  gap: z.number(),
});

/** What the model reads of each example: all but the last token, which it only predicts. */
function inputsOf(examples: Example[]): number[][] {
  if (examples.length) return examples.map(({ ids }) => ids.slice(0, -1));
  throw new TooltutorError("A step needs at least one example. Make some with examplesOf.");
}

/** Draws a step's examples as the prefix tree that the trainer computes. */
export function showTree(examples: Example[]): View {
  const inputs = inputsOf(examples);
  const [all, once] = [sum(inputs, (ids) => ids.length), treeSize(inputs)];
  const title = `${count(all)} tokens become ${count(once)}: ${(all / once).toFixed(1)}× fewer`;
  return chart(title, branchesOf(inputs), {
    encoding: {
      x: { field: "start", type: "quantitative", title: "position, in tokens" },
      y: { field: "row", type: "ordinal", axis: null },
    },
    layer: [
      { mark: { type: "rule", color: "#888" }, encoding: { y2: { field: "parentRow" } } },
      {
        mark: { type: "bar", height: { band: 0.6 } },
        encoding: {
          x2: { field: "end" },
          color: {
            field: "examples",
            type: "quantitative",
            title: "examples that share it",
            legend: { tickMinStep: 1 },
          },
        },
      },
    ],
  });
}

/** Takes a step's gradient on this machine's CPU, with and without sharing. It trains nothing. */
export async function timeSharing(project: Project, examples: Example[]): Promise<View> {
  inputsOf(examples);
  const { lora_r: rank, micro_batch_tokens: most_tokens } = project.config.training;
  const params = { examples, rank, most_tokens };
  const timings = await askBaseModel(project, "time_sharing", params, z.tuple([timing, timing]));
  return table(timings.map(({ tokens, seconds, loss, gap }, at) => ({
    "computed": ["each example alone", "as a tree"][at],
    "tokens": tokens,
    "seconds": seconds.toFixed(1),
    "speed": `${(timings[0].seconds / seconds).toFixed(1)}×`,
    "loss": loss.toFixed(3),
    "gradient gap": at ? gap.toPrecision(2) : "",
  })));
}
