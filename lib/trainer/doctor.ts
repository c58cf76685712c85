import { statfs } from "node:fs/promises";
import { totalmem } from "node:os";
import { join } from "node:path";
import { sum } from "d3-array";
import { z } from "zod";
import { packagePath, readJson } from "../base/files.ts";
import { parseConfig } from "../config/parse.ts";
import type { Project } from "../config/project.ts";
import { type Config, PRESET_NAMES } from "../config/schema.ts";
import { loadData } from "../data/load.ts";
import { count, duration, gigabytes } from "../display/format.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import { homePath } from "../runtime/home.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import { Worker } from "../runtime/worker.ts";
import {
  estimate,
  type Machine,
  machineSchema,
  type Needs,
  type Shape,
  shapeSchema,
  T4,
} from "./estimate.ts";
import { sample } from "./coverage.ts";

export const STARTER_TRAINING_TRACES = 11_887;

export interface Outlook extends Needs {
  /** A preset's name, or "your config". */
  name: string;
  model: string;
  fits: boolean;
  seconds_on_t4: number;
}

/** What this machine has, and the memory and time that each preset would take on it. */
export class Checkup extends Viewable {
  constructor(
    readonly machine: Machine & { main_memory: number; free_disk: number },
    readonly outlooks: Outlook[],
  ) {
    super();
  }

  view(): View {
    const { name, precision, memory, flops, free_disk } = this.machine;
    const rows = this.outlooks.map((outlook) => ({
      "preset": outlook.name,
      "model": outlook.model,
      "memory to train": gigabytes(outlook.training_memory),
      "to merge": gigabytes(outlook.merge_memory),
      "time here": outlook.fits ? duration(outlook.seconds) : "won't fit",
      "on a T4 (untried)": duration(outlook.seconds_on_t4),
    }));
    return table(rows, {
      title: `Estimates for this machine: ${name}, ${gigabytes(memory)}, ${count(flops / 1e9)} ` +
        `GFLOP/s in ${precision}, ${gigabytes(free_disk)} of disk free`,
    });
  }
}

/** Measures this machine, which takes a few seconds once Python's packages are installed. */
export async function doctor(project?: Project): Promise<Checkup> {
  const { device, bf16 } = (project ?? parseConfig("")).config.training;
  await using worker = await Worker.start();
  const machine = await worker.call("machine", { device, bf16 }, machineSchema);
  const outlook = (name: string, config: Config, shape: Shape, traces: number): Outlook => {
    const needs = estimate(config, shape, machine, traces);
    return {
      name,
      model: config.training.base_model,
      ...needs,
      fits: needs.training_memory < machine.memory && needs.merge_memory < totalmem(),
      seconds_on_t4: estimate(config, shape, T4, traces).seconds,
    };
  };

  const shapes = await readJson(
    packagePath("kernels/worker/shapes.json"),
    z.record(z.string(), z.object({ config: shapeSchema })),
  );
  const outlooks = PRESET_NAMES.map((preset) => {
    const { config } = parseConfig("", { overrides: { preset } });
    const { mix } = config.training;
    const traces = mix ? sum(Object.values(mix)) : STARTER_TRAINING_TRACES;
    return outlook(preset, config, shapes[preset].config, traces);
  });
  if (project) {
    const { folder } = await fetchBaseModel(project, false);
    const shape = await readJson(join(folder, "config.json"), shapeSchema);
    const { max_traces, seed, mix } = project.config.training;
    const chosen = sample((await loadData(project)).train, max_traces, seed, undefined, mix);
    outlooks.push(outlook("your config", project.config, shape, chosen.length));
  }
  const { bavail, bsize } = await statfs(homePath());
  return new Checkup({ ...machine, main_memory: totalmem(), free_disk: bavail * bsize }, outlooks);
}
