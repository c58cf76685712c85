import { existsSync } from "node:fs";
import { appendFile, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { scratchFolder } from "../base/scratch.ts";
import { addEvent, countEvents } from "../jobs/events.ts";
import { checkpointStep, FILES } from "../jobs/folder.ts";
import { withoutSecrets } from "./command.ts";
import type { Launcher, RemoteState } from "./launcher.ts";
import { openResult, takeFiles, takeTensors } from "./result.ts";
import type { Run } from "./run.ts";

const [SHORTEST_WAIT_MS, LONGEST_WAIT_MS] = [500, 30_000];
/** A log that is silent for this long may be a dead connection, so the service is asked again. */
const SILENCE_MS = 120_000;
const LAST_LINES_MS = 20_000;
/** After this long with no answer the follower ends. Attaching starts another. */
const GIVE_UP_MS = 24 * 3600_000;

/**
 * Copies a remote job's events, checkpoints and adapter into its folder on this machine. So the
 * rest of the library needn't know where a job runs.
 */
export class Follower {
  #events = 0;
  #cancelSeenAt?: number;
  #cancelSent = false;

  constructor(readonly run: Run, readonly launcher: Launcher) {}

  #path(name: string): string {
    return join(this.run.folder, name);
  }

  async follow(): Promise<void> {
    this.#events = await countEvents(this.run.folder);
    let [wait, answeredAt] = [SHORTEST_WAIT_MS, Date.now()];
    while (this.run.isOpen && Date.now() - answeredAt < GIVE_UP_MS) {
      if (!existsSync(this.#path(FILES.spec))) return await this.#releaseDeleted();
      const [asked_at, lines] = [Date.now(), this.run.record.log_lines];
      try {
        await this.#round(asked_at);
        answeredAt = Date.now();
      } catch (error) {
        await this.run.save({ asked_at, problem: withoutSecrets(messageOf(error)) }).catch(
          () => {},
        );
      }
      const heard = this.run.record.log_lines > lines;
      wait = heard ? SHORTEST_WAIT_MS : Math.min(1.5 * wait, LONGEST_WAIT_MS);
      if (this.run.isOpen && await this.#untilCancel(AbortSignal.timeout(wait))) {
        wait = SHORTEST_WAIT_MS;
      }
    }
  }

  /** Nothing else knows of a deleted job's machine, so a failure here is tried again. */
  async #releaseDeleted(): Promise<void> {
    Deno.chdir(tmpdir()); // no program starts in a deleted folder
    const end = Date.now() + GIVE_UP_MS;
    for (let wait = SHORTEST_WAIT_MS; Date.now() < end; wait *= 1.5) {
      if (await this.launcher.release().then(() => true, () => false)) return;
      await sleep(Math.min(wait, LONGEST_WAIT_MS));
    }
  }

  async #round(asked_at: number): Promise<void> {
    this.#cancelSeenAt = await this.#cancelTime();
    if (this.run.record.phase !== "collected") {
      const state = await this.launcher.state();
      if (state.stage === "running") {
        const cancels = this.#cancelSeenAt && !this.#cancelSent;
        await this.run.save({ phase: "running", asked_at, problem: undefined });
        if (!cancels) return await this.#watch();
        await this.launcher.cancel();
        this.#cancelSent = true;
        return;
      }
      if (state.stage === "ended") await this.#collect(state);
      else await this.#closeWithoutResult();
      await this.run.save({ phase: "collected" });
    }
    await this.launcher.release();
    await this.run.save({ phase: "closed", asked_at, problem: undefined });
  }

  #cancelTime(): Promise<number | undefined> {
    return stat(this.#path(FILES.cancel)).then(({ mtimeMs }) => mtimeMs, () => undefined);
  }

  /** Resolves to true on a new request to cancel, or to false once `signal` aborts. */
  async #untilCancel(signal: AbortSignal): Promise<boolean> {
    for (; !signal.aborted; await sleep(100)) {
      if (await this.#cancelTime() !== this.#cancelSeenAt) return true;
    }
    return false;
  }

  /** Follows the log until it ends, and fetches checkpoints beside it. */
  async #watch(): Promise<void> {
    const stop = new AbortController();
    const fetching = (async () => {
      while (this.launcher.liveFiles && !stop.signal.aborted) {
        // A failed download is tried again. If the service is down, the next status says so.
        const current = await this.#fetchCheckpoint().catch(() => false);
        await sleep(current ? 200 : 5000, undefined, stop).catch(() => {});
      }
    })();
    const reading = this.#readLog(stop.signal);
    await Promise.race([reading, this.#untilCancel(stop.signal)]);
    stop.abort();
    await Promise.all([fetching, reading]);
  }

  async #readLog(signal: AbortSignal): Promise<void> {
    const silence = new AbortController();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const either = AbortSignal.any([signal, silence.signal]);
      for await (const line of this.launcher.log(this.run.record.log_lines, either)) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        this.run.record.log_lines++;
        await this.#take(withoutSecrets(line));
      }
    } catch {
      // A broken log stream doesn't mean that the job failed, and the result has the full log.
    } finally {
      clearTimeout(timer);
    }
  }

  async #take(line: string): Promise<void> {
    const [, kind, number, event] = line.match(/^\[tooltutor\] (\w+) (\d+) ?(.*)$/) ?? [];
    if (kind === "checkpoint") {
      await this.run.save({ offered: [Number(number), ...this.run.record.offered.slice(0, 1)] });
    } else if (kind !== "event") await appendFile(this.#path(FILES.workerLog), `${line}\n`);
    else if (Number(number) > this.#events) {
      // Events that the service lost become blank lines, so that event N is still on line N.
      const gap = "\n".repeat(Math.min(Number(number) - this.#events - 1, 1e5));
      await appendFile(this.#path(FILES.events), `${gap}${event}\n`);
      this.#events = Number(number);
    }
  }

  /** Downloads the newest checkpoint that it can. True if none that was announced is newer. */
  async #fetchCheckpoint(): Promise<boolean> {
    const local = checkpointStep(this.run.folder);
    const wanted = this.run.record.offered.filter((step) => step > local);
    for (const step of wanted) {
      if (await this.#fetch(`checkpoint-${step}.zip`, [])) return step === wanted[0];
    }
    return !wanted.length;
  }

  async #fetch(name: string, files: string[]): Promise<boolean> {
    await using scratch = await scratchFolder(this.run.folder);
    const archive = join(scratch.path, name);
    if (!await this.launcher.fetch(name, archive)) return false;
    await using result = await openResult(archive, scratch.path);
    await takeTensors(result, this.run.folder);
    await takeFiles(result, this.run.folder, files);
    return true;
  }

  /** Downloads all that an ended run left. Only then may its machine be released. */
  async #collect({ succeeded, failure, notice }: RemoteState): Promise<void> {
    const { folder } = this.run;
    await this.#readLog(AbortSignal.timeout(LAST_LINES_MS));
    const log = this.run.record.log_lines ? [] : [FILES.workerLog];
    if (await this.#fetch("result.zip", [FILES.replies, ...log, FILES.events])) {
      if (notice) await addEvent(folder, { type: "notice", message: notice });
      return;
    }
    if (succeeded) throw new TooltutorError("The job has ended, but its result is not there yet.");
    await this.#fetchCheckpoint();
    await this.#closeWithoutResult(failure);
  }

  async #closeWithoutResult(failure = `The job is not on ${this.launcher.place}.`): Promise<void> {
    const { folder } = this.run;
    const step = checkpointStep(folder);
    const message = `${failure} Train again to ${
      step ? `resume from step ${step}` : "start afresh"
    }.`;
    const cancelled = existsSync(this.#path(FILES.cancel));
    await addEvent(folder, cancelled ? { type: "cancelled" } : { type: "lost", message });
  }
}
