import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { packagePath } from "../base/files.ts";
import { countEvents } from "../jobs/events.ts";
import { BEST_FILE, CHECKPOINT_FILES, checkpointsOf, FILES } from "../jobs/folder.ts";
import { workerFilesIn } from "../runtime/hub.ts";
import { type Contents, filesIn, writeZip } from "./archive.ts";

export interface BundleOptions {
  model: { id: string; revision: string };
  /** The folder of a model that is not on the Hub, and so must be uploaded too. */
  weights?: string;
  /** Command-line flags for the worker. */
  flags?: string[];
  /** After this long the job saves and stops. */
  seconds?: number;
  /** Evaluation prompts that the worker answers after training. */
  prompts?: object;
}

/** The Python that runs on another machine, in one flat folder. */
export async function workerCode(): Promise<Contents> {
  const code: Contents = {};
  for (const folder of ["kernels/worker", "kernels/host"].map(packagePath)) {
    const names = (await readdir(folder)).filter((name) => /\.(py|txt)$/.test(name)).sort();
    Object.assign(code, filesIn(folder, names));
  }
  return code;
}

/** One zip that Python can run: the worker, the job, and the checkpoint to go on from. */
export async function writeBundle(
  folder: string,
  path: string,
  { model, weights, flags = [], seconds, prompts }: BundleOptions,
): Promise<void> {
  await countEvents(folder); // ends any incomplete last line, so both machines count alike
  const under = (parent: string, names: string[]) => names.map((name) => `${parent}/${name}`);
  const checkpoint = under(FILES.checkpoints, checkpointsOf(folder).slice(-1));
  const optional = [FILES.decisions, FILES.startAdapter]
    .concat(checkpoint.map((path) => `${path}/${BEST_FILE}`));
  const job = [
    ...[FILES.spec, FILES.plan, FILES.examples, FILES.events],
    ...under(FILES.tokenizer, await readdir(join(folder, FILES.tokenizer))),
    ...checkpoint.flatMap((path) => under(path, CHECKPOINT_FILES)),
    ...optional.filter((name) => existsSync(join(folder, name))),
  ];
  const { "run_bundle.py": main, ...code } = await workerCode();
  await writeZip(path, {
    "__main__.py": main,
    "bundle.json": {
      json: { format: 1, job: basename(folder), model, flags, seconds: seconds ?? null },
    },
    ...code,
    ...filesIn(folder, job, "job/"),
    ...prompts && { "job/prompts.json": { json: prompts } },
    ...weights && filesIn(weights, await workerFilesIn(weights), "model/"),
  });
}
