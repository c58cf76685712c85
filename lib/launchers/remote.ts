/** Starts, rejoins and ends a job's run on another machine. */
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { packagePath } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import type { Config } from "../config/schema.ts";
import { announce } from "../display/output.ts";
import { addEvent } from "../jobs/events.ts";
import { FILES, withLaunchLock, workerIsAlive, workerPid } from "../jobs/folder.ts";
import { tokenFor } from "../runtime/hub.ts";
import { type BundleOptions, writeBundle } from "./bundle.ts";
import { ColabLauncher } from "./colab.ts";
import { HfLauncher } from "./hf.ts";
import { KaggleLauncher } from "./kaggle.ts";
import type { Launcher } from "./launcher.ts";
import { detachOnceStarted } from "./local.ts";
import { Run } from "./run.ts";
import { SshLauncher } from "./ssh.ts";

const SERVICES: Record<string, new (run: Run) => Launcher> = {
  ssh: SshLauncher,
  hf: HfLauncher,
  colab: ColabLauncher,
  kaggle: KaggleLauncher,
};

export function launcherOf(run: Run): Launcher {
  return new SERVICES[run.record.launcher.type](run);
}

/** Waits until the follower has asked the service at `since` or later, or has ended. */
async function nextAnswer(folder: string, since: number): Promise<Run> {
  for (;; await sleep(100)) {
    const alive = await workerIsAlive(folder);
    const run = (await Run.read(folder))!;
    if (!alive || (run.isOpen && run.record.asked_at >= since)) return run;
  }
}

/** Starts a follower for a run that has none, as after a reboot, and waits for its first status. */
export async function rejoin(folder: string): Promise<void> {
  if (!(await Run.read(folder))?.isOpen || await workerIsAlive(folder)) return;
  await withLaunchLock(folder, () => rejoinLocked(folder));
}

/** `rejoin`, for a caller that holds the job's launch lock. */
export async function rejoinLocked(folder: string): Promise<Run | undefined> {
  const run = await Run.read(folder);
  if (!run?.isOpen) return run;
  if (await workerIsAlive(folder)) return nextAnswer(folder, 1);
  const since = Date.now();
  const config = ["--config", packagePath("deno.json")];
  const child = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", ...config, packagePath("lib/launchers/follow.ts"), resolve(folder)],
    stdin: "null",
    stdout: "null",
    stderr: "null",
    detached: true,
  }).spawn();
  await detachOnceStarted(folder, child);
  return nextAnswer(folder, since);
}

/** What to tell the user when a run may be live, and we have no current status for it. */
export function unreachableWarning(run: Run): string {
  const { place, howToRelease } = launcherOf(run);
  const cause = run.record.problem
    ? `The job on ${place} can't be reached: ${run.record.problem}`
    : `Nothing is following the job on ${place}. \`tt jobs attach\` does so again.`;
  return `${cause}\nIts machine may still be running, and any charge with it. ${howToRelease}`;
}

/** Uploads and starts the job. The caller holds its launch lock. */
export async function submit(
  folder: string,
  settings: Config["launcher"],
  bundle: BundleOptions,
  secondsOnT4: () => Promise<number>,
): Promise<Run> {
  const run = Run.create(folder, settings);
  const launcher = launcherOf(run);
  await using scratch = await scratchFolder(folder);
  const takeMachine = await launcher.prepare({
    token: await tokenFor(bundle.model.id, bundle.model.revision),
    secondsOnT4,
    async pack({ flags = [], seconds = bundle.seconds } = {}) {
      const path = join(scratch.path, "bundle.zip");
      await writeBundle(folder, path, { ...bundle, seconds, flags: [...bundle.flags!, ...flags] });
      return path;
    },
  }).catch(async (error) => {
    await launcher.release().catch(() => {}); // if this fails, the leftover files cost nothing
    throw error;
  });

  await rm(join(folder, FILES.cancel), { force: true });
  await run.save();
  // The run logs this same event first. Events are matched by line number, so it appears once.
  await addEvent(folder, { type: "launched" });
  const refusal = await takeMachine().then(() => run.save({ phase: "running" }), (error) => error);
  // A lost reply looks like a refusal, so the follower asks the service what really happened.
  const found = (await rejoinLocked(folder))!;
  if (!refusal || (found.record.phase === "running" && !found.record.problem)) return found;
  const doubt = found.isOpen
    ? `\nIt may have started all the same. ${unreachableWarning(found)}`
    : "";
  throw new TooltutorError(messageOf(refusal) + doubt, { cause: refusal });
}

/** Returns once the run's files are downloaded and its machine is released. */
export async function cancelRun(folder: string): Promise<void> {
  const since = Date.now();
  await Deno.writeTextFile(join(folder, FILES.cancel), "");
  await rejoin(folder);
  for (;; await sleep(100)) {
    const run = await nextAnswer(folder, since);
    if (!run.isOpen) return;
    if (run.record.problem || !await workerIsAlive(folder)) {
      throw new TooltutorError(
        `${
          unreachableWarning(run)
        }\nIt will be cancelled once it answers. --abandon gives up on it.`,
      );
    }
  }
}

/** Gives up a run that can't be reached, so that the job can go on elsewhere. */
export function abandon(folder: string): Promise<void> {
  return withLaunchLock(folder, async () => {
    const run = (await Run.read(folder))!;
    if (!run.isOpen) return;
    if (await workerIsAlive(folder)) Deno.kill(await workerPid(folder), "SIGKILL");
    while (await workerIsAlive(folder)) await sleep(25);
    const launcher = launcherOf(run);
    await launcher.release().catch(() =>
      announce(
        `The run on ${launcher.place} is given up, but may be live. ${launcher.howToRelease}`,
      )
    );
    await addEvent(folder, {
      type: "lost",
      message: `The run on ${launcher.place} was given up.`,
    });
    await run.save({ phase: "closed", problem: undefined });
  });
}
