import type { BundleOptions } from "./bundle.ts";

/** What a service says of a run. One that can't be asked is not a state: the call throws. */
export interface RemoteState {
  /** "absent" means that it was never started. */
  stage: "absent" | "running" | "ended";
  /** The service says that it ended well, so its result must be there to fetch. */
  succeeded?: boolean;
  /** Why it failed, for a run that left no result to say so. */
  failure?: string;
  /** Something that the result would not tell. */
  notice?: string;
}

/** All that a launcher may know of a job. */
export interface Cargo {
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
  /** Checks and uploads what it can, at no cost. Returns the step that takes a machine. */
  prepare(cargo: Cargo): Promise<() => Promise<void>>;
  state(): Promise<RemoteState>;
  /** The log's lines after the first `skip`. Its end says nothing of the run's. */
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

/** When a job should stop itself, so as to save and hand over before the service kills it. */
export function secondsBefore(limit: number): number {
  return limit - Math.min(300, limit / 5);
}
