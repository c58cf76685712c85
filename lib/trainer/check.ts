/** All that can be checked before a job is made. `tt validate` and `tt train` both go through it. */
import { existsSync } from "node:fs";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { checkOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { dataKeyOf } from "../jobs/identity.ts";
import { launcherOf } from "../launchers/remote.ts";
import { launcherSettings, Run } from "../launchers/run.ts";
import { fetchBaseModel, tokenFor } from "../runtime/hub.ts";
import { Worker } from "../runtime/worker.ts";
import { holdsPairs, isTrainable } from "../traces/read.ts";
import { prepare, type Prepared, type PrepareOptions } from "./prepare.ts";
import { requireWandb } from "./wandb_client.ts";

/** Only PyTorch knows if the named device is there. */
async function checkDevice({ config: { launcher, training } }: Project): Promise<void> {
  const { device, bf16 } = training;
  if (launcher.type !== "local" || device === "auto" || device === "cpu") return;
  await using worker = await Worker.start();
  await worker.call("machine", { device, bf16 }, z.unknown());
}

/** Reading another kind of file finds a fault in every row, which hides the one cause. */
async function refuseOtherRows(project: Project): Promise<void> {
  const { data, training } = project.config;
  const key = dataKeyOf(training.method);
  const path = project.path(data[key]);
  if (!existsSync(path)) return;
  if (key === "traces" && await holdsPairs(path).catch(() => false)) {
    throw new TooltutorError(`${path} holds preference pairs. Add --method dpo to train on them.`);
  }
  const holdsOurs = key === "pairs" && await holdsPairs(path).catch(() => true);
  if (holdsOurs || await isTrainable(path).catch(() => true)) return;
  throw new TooltutorError(
    `${path} holds questions, and training needs ${key}, which have the replies too. Have a ` +
      `teacher write them with \`tt generate --input FILE --output ${key}.jsonl` +
      `${key === "pairs" ? " --mode preference" : ""}\`. To check the questions themselves, run ` +
      "`tt validate --questions FILE`.",
  );
}

/** Downloads no weights, writes no job and asks nothing of a launcher's service. */
export async function checkTraining(project: Project, options?: PrepareOptions): Promise<Prepared> {
  await checkOutput(project.output("jobs", "new"), "train", { isFolder: true });
  if (project.config.training.report_to === "wandb") await requireWandb();
  const prepared = await prepare(project, options).catch(async (error) => {
    await refuseOtherRows(project);
    throw error;
  });
  await fetchBaseModel(project, "listed");
  await checkDevice(project);
  return prepared;
}

/** The checks with which a launcher begins. `train` meets them only if it has a run to start. */
export async function checkLauncher(project: Project): Promise<void> {
  if (["local", "manual"].includes(project.config.launcher.type)) return;
  const { id, revision } = await fetchBaseModel(project, false);
  const run = Run.create(project.output("jobs", "new"), launcherSettings(project));
  await launcherOf(run).check(await tokenFor(id, revision));
}
