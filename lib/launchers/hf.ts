import * as hub from "@huggingface/hub";
import { pathToFileURL } from "node:url";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { duration } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { accessToken, hubUrl, SIGN_IN } from "../runtime/hub.ts";
import { TRANSFER_MS, withoutSecrets } from "./command.ts";
import {
  type Launcher,
  type RemoteState,
  secondsBefore,
  skipping,
  type Submission,
} from "./launcher.ts";
import type { Run } from "./run.ts";

const IMAGE = "python:3.12-bookworm";
const LABEL = "tooltutor-run";
const REQUEST_MS = 60_000;
/** Assumed: installing PyTorch, fetching the model and answering the evaluation prompts. */
const OVERHEAD_SECONDS = 20 * 60;
/** The time limit is this many times the estimate, which has never been checked on a T4. */
const ESTIMATE_SLACK = 3;
/** The stages of a job that has ended. The client's own type lacks most of them. */
const ENDED = ["COMPLETED", "CANCELED", "ERROR", "DELETED"];
const SECONDS_IN: Record<string, number> = { second: 1, minute: 60, hour: 3600 };
const CURES: Record<number, string> = {
  401: `The token is not valid: ${SIGN_IN}.`,
  402: "Jobs need a positive credit balance.",
  403: "The token needs permission to manage Jobs and to write buckets in that namespace.",
  429: "Wait a few minutes.",
};

/** Hugging Face Jobs. The bundle and the archives pass through a private bucket for the run. */
export class HfLauncher implements Launcher {
  readonly place = "Hugging Face Jobs";
  readonly liveFiles = true;

  constructor(readonly run: Run) {}

  get howToRelease(): string {
    return `To end it, cancel the job labelled ${this.run.record.name} at ${hubUrl()}/settings/jobs.`;
  }

  get #bucket(): hub.RepoId {
    const { handles, name } = this.run.record;
    return { type: "bucket", name: `${handles.namespace}/${name}` };
  }

  /** The client accepts no abort signal and no query, so a custom `fetch` adds them. */
  #access({ signal = AbortSignal.timeout(REQUEST_MS), query = "" } = {}) {
    const token = accessToken();
    if (!token?.startsWith("hf_")) {
      throw new TooltutorError(`Hugging Face Jobs needs HF_TOKEN, which starts hf_: ${SIGN_IN}.`);
    }
    const bounded: typeof fetch = (url, init) => fetch(`${url}${query}`, { ...init, signal });
    const { namespace } = this.run.record.handles;
    return { hubUrl: hubUrl(), accessToken: token, fetch: bounded, namespace };
  }

  #transfer() {
    return { ...this.#access({ signal: AbortSignal.timeout(TRANSFER_MS) }), repo: this.#bucket };
  }

  /** Gives the hardware that `launcher.flavor` names. */
  async check(): Promise<Awaited<ReturnType<typeof hub.listJobHardware>>[number]> {
    const { flavor } = this.run.record.launcher;
    const offered = await explained(hub.listJobHardware(this.#access()));
    const hardware = offered.find((kind) => kind.name === flavor);
    if (hardware) return hardware;
    const names = offered.map((kind) => kind.name).join(", ");
    throw new TooltutorError(`launcher.flavor is ${flavor}, but the Hub offers: ${names}.`);
  }

  async prepare({ pack, token, secondsOnT4 }: Submission): Promise<() => Promise<void>> {
    const { launcher: { flavor, namespace, time_limit_minutes }, handles, name } = this.run.record;
    const hardware = await this.check();
    const timeoutSeconds = Math.ceil(
      time_limit_minutes
        ? 60 * time_limit_minutes
        : OVERHEAD_SECONDS + ESTIMATE_SLACK * await secondsOnT4(),
    );
    await announce(priceLine(hardware, timeoutSeconds));

    const account = namespace ?? (await explained(hub.whoAmI(this.#access()))).name;
    const content = pathToFileURL(await pack({ seconds: secondsBefore(timeoutSeconds) }));
    handles.namespace = account;
    await explained(hub.createRepo({ ...this.#transfer(), visibility: "private" }));
    await explained(hub.uploadFile({ ...this.#transfer(), file: { path: "bundle.zip", content } }));
    return async () => {
      const job = await explained(hub.runJob({
        ...this.#access(),
        dockerImage: IMAGE,
        command: ["python", "/data/bundle.zip", "/tmp/tooltutor", "--outbox=/data"],
        flavor: flavor as hub.SpaceHardwareFlavor,
        timeoutSeconds,
        attempts: 1,
        labels: { [LABEL]: name },
        secrets: token ? { HF_TOKEN: token } : undefined,
        volumes: [{ source: this.#bucket, mountPath: "/data" }],
      }));
      handles.job = job.id;
    };
  }

  /** If the reply to the submission was lost, the job is found by its label, not sent again. */
  async #jobId(): Promise<string | undefined> {
    const { handles, name } = this.run.record;
    if (handles.job) return handles.job;
    const query = `?${new URLSearchParams({ label: `${LABEL}=${name}` })}`;
    const jobs = await explained(hub.listJobs(this.#access({ query })));
    const job = jobs.find(({ labels }) => labels?.[LABEL] === name);
    return job && (handles.job = job.id);
  }

  async state(): Promise<RemoteState> {
    const jobId = await this.#jobId();
    if (!jobId) return { stage: "absent" };
    const { status } = await explained(hub.getJob({ ...this.#access(), jobId }));
    const stage: string = status.stage;
    if (!ENDED.includes(stage)) return { stage: "running" };
    const failure = `Hugging Face ended the job as ${stage}. ${status.message ?? ""}`.trim();
    return { stage: "ended", succeeded: stage === "COMPLETED", failure };
  }

  log(skip: number, signal: AbortSignal): AsyncIterable<string> {
    const jobId = this.run.record.handles.job;
    const entries = hub.streamJobLogs({ ...this.#access({ signal }), jobId });
    return skipping(
      skip,
      (async function* () {
        for await (const { message } of entries) yield* message.trimEnd().split("\n");
      })(),
    );
  }

  async fetch(path: string, target: string): Promise<boolean> {
    const file = await explained(hub.downloadFile({ ...this.#transfer(), path, xet: false }));
    if (file) await Deno.writeFile(target, file.stream());
    return file !== null;
  }

  async cancel(): Promise<void> {
    if ((await this.state()).stage !== "running") return;
    await explained(hub.cancelJob({ ...this.#access(), jobId: this.run.record.handles.job }));
  }

  async release(): Promise<void> {
    if (!this.run.record.handles.namespace) return;
    await this.cancel();
    const unlessGone = (error: hub.HubApiError) =>
      error.statusCode === 404 || Promise.reject(error);
    await explained(hub.deleteRepo(this.#transfer()).catch(unlessGone));
  }
}

function priceLine(
  { name, unitCostUSD, unitLabel }: { name: string; unitCostUSD: number; unitLabel: string },
  limit: number,
): string {
  const stop = `The job is stopped after ${duration(limit)}`;
  const unit = SECONDS_IN[unitLabel];
  if (!unit) return `${name} costs $${unitCostUSD} for each ${unitLabel}. ${stop}.`;
  const cost = (seconds: number) => `$${(unitCostUSD * Math.ceil(seconds / unit)).toFixed(2)}`;
  return `${name} costs ${cost(3600)} an hour. ${stop}, so it costs about ${cost(limit)} at most.`;
}

async function explained<T>(request: Promise<T>): Promise<T> {
  try {
    return await request;
  } catch (error) {
    const status = error instanceof hub.HubApiError ? error.statusCode : 0;
    const what = status ? `answered ${status}` : "could not be reached";
    const cure = CURES[status] ?? "";
    throw new TooltutorError(withoutSecrets(`The Hub ${what}: ${messageOf(error)} ${cure}`.trim()));
  }
}
