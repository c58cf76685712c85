/** The detached process that follows one job folder's run: `follow.ts FOLDER`. */
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { writeJson } from "../base/files.ts";
import { HUB } from "../config/keys.ts";
import { FILES } from "../jobs/folder.ts";
import { accessToken, hubUrl } from "../runtime/hub.ts";
import { Follower } from "./follower.ts";
import { launcherOf } from "./remote.ts";
import { Run } from "./run.ts";

// The Hub's token and address may be in a `.env` that won't be found from the job's folder.
const [given] = Deno.args;
if ((await Run.read(given))?.record.launcher.type === "hf") {
  Deno.env.set(HUB.keyVariable, accessToken() ?? "");
  Deno.env.set(HUB.urlVariable, hubUrl());
}
// A path from the working folder stays right if the project is renamed while the job runs.
Deno.chdir(dirname(given));
const folder = basename(given);

using lock = await Deno.open(join(folder, FILES.workerLock), { create: true, write: true });
// Written before locking, so that whoever finds the lock held never reads an old process id.
await writeJson(join(folder, FILES.heartbeat), { pid: Deno.pid });
// `workerIsAlive` takes the lock for an instant, so one failed try doesn't mean that it is held.
for (let tries = 0; !await lock.tryLock(true); tries++) {
  if (tries === 100) Deno.exit();
  await sleep(20);
}
const run = await Run.read(folder);
if (run?.isOpen) await new Follower(run, launcherOf(run)).follow();
Deno.exit();
