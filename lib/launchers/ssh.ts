import { z } from "zod";
import { endedOn, stateSchema } from "./control.ts";
import type { Launcher, RemoteState, Submission } from "./launcher.ts";
import type { Run } from "./run.ts";
import { SshHost } from "./ssh_host.ts";

const TORCHRUN_PORT = 29500;

/** The first host keeps the job's log and checkpoints. Any others only add ranks. */
export class SshLauncher implements Launcher {
  readonly liveFiles = true;
  readonly place: string;
  readonly howToRelease: string;
  readonly #folder: string;

  constructor(readonly run: Run) {
    const { launcher, name } = run.record;
    this.#folder = this.#hosts[0].path("runs", name);
    this.place = launcher.host!.join(" and ");
    this.howToRelease = `To end it, create the file ${this.#folder}/cancel on ${this.place}.`;
  }

  /** Made at each use, since the project and its `ssh_config` may move while the job runs. */
  get #hosts(): SshHost[] {
    const { settings } = this.run;
    return settings.host!.map((host) => new SshHost(host, settings));
  }

  /** Hosts that share a file system must not share a folder. */
  #folderOf(machine: number): string {
    return machine ? `${this.#folder}-${machine}` : this.#folder;
  }

  #askEach<T>(action: string, schema: z.ZodType<T>, upload?: string): Promise<T[]> {
    return Promise.all(
      this.#hosts.map((host, at) =>
        host.ask(action, { folder: this.#folderOf(at) }, schema, upload)
      ),
    );
  }

  check(): Promise<unknown> {
    return this.state();
  }

  async prepare({ pack, token }: Submission): Promise<() => Promise<void>> {
    const machines = this.#hosts.length;
    const rendezvous = async () =>
      this.run.record.launcher.rendezvous ?? `${await this.#hosts[0].address()}:${TORCHRUN_PORT}`;
    const flags = machines > 1
      ? [`--machines=${machines}`, `--rendezvous=${await rendezvous()}`]
      : [];
    await this.#askEach("receive", z.null(), await pack({ flags }));
    return async () => {
      // The first host starts last, so that if it is running, all of them were started.
      for (const [at, host] of [...this.#hosts.entries()].reverse()) {
        const args = ["--home=../..", `--machine=${at}`];
        const env = token ? { HF_TOKEN: token } : {};
        await host.ask("start", { folder: this.#folderOf(at), args, env }, z.null());
      }
    };
  }

  async state(): Promise<RemoteState> {
    const states = await this.#askEach("state", stateSchema);
    const said = (at: number) => endedOn(this.#hosts[at].name, states[at].last_line);
    const other = states.findIndex(({ failed }, at) => at > 0 && failed);
    if (other < 0) return { stage: states[0].stage, failure: said(0) };
    return { stage: "ended", failure: said(other), notice: said(other) };
  }

  log(skip: number, signal: AbortSignal): AsyncIterable<string> {
    return this.#hosts[0].log(this.#folder, skip, signal);
  }

  fetch(name: string, target: string): Promise<boolean> {
    return this.#hosts[0].download(`${this.#folder}/outbox/${name}`, target);
  }

  async cancel(): Promise<void> {
    await this.#askEach("cancel", z.null());
  }

  async release(): Promise<void> {
    await this.#askEach("remove", z.null());
  }
}
