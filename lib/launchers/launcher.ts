import type { BundleOptions } from "./bundle.ts";

/** What a service says of a run. If the service doesn't answer, `Launcher.state` throws. */
export interface RemoteState {
  /** "absent" means that it was never started. */
  stage: "absent" | "running" | "ended";
  /** The service says that it ended well, so its result must be there to fetch. */
  succeeded?: boolean;
  /** Why it failed, for a run that left no result to say so. */
  failure?: string;
  /** A message for the user that the result's own log lacks. */
  notice?: string;
}

/** What a launcher is given to start a job. */
export interface Submission {
  /** Writes the bundle, and returns its path. */
  pack(options?: Pick<BundleOptions, "seconds" | "flags">): Promise<string>;
  /** Set only where the model can't be downloaded without it. */
  token?: string;
  secondsOnT4(): Promise<number>;
}

/** Moves one run's bundle to another machine, starts it, and brings back what it writes. */
export interface Launcher {
  /** As in "on Colab". */
  readonly place: string;
  /** What the user should do, if the run is given up while its machine may be live. */
  readonly howToRelease: string;
  /** False where files can be fetched only after the end. */
  readonly liveFiles: boolean;
  /** Throws if the program, the login or a setting would stop a run. It changes nothing there. */
  check(token?: string): Promise<unknown>;
  /** Checks and uploads what it can, at no cost. Returns a function that starts the run. */
  prepare(cargo: Submission): Promise<() => Promise<void>>;
  state(): Promise<RemoteState>;
  /** The log's lines after the first `skip`. The stream may end while the run goes on. */
  log(skip: number, signal: AbortSignal): AsyncIterable<string>;
  /** False if the run has left no archive of that name. */
  fetch(name: string, target: string): Promise<boolean>;
  cancel(): Promise<void>;
  /** Gives up the machine and removes what was uploaded. It may be called again. */
  release(): Promise<void>;
}

/** For services that replay a log from its start. */
export async function* skipping(skip: number, lines: AsyncIterable<string>): AsyncIterable<string> {
  for await (const line of lines) if (skip-- <= 0) yield line;
}

/** When a job should stop itself, to save and upload before the service's time limit. */
export function secondsBefore(limit: number): number {
  return limit - Math.min(300, limit / 5);
}
