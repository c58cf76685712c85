/** A push to the Hugging Face Hub, in one commit. */
import { commitIter, createRepo, HubApiError, modelInfo } from "@huggingface/hub";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { type Access, findAccess, HUB } from "../config/keys.ts";
import { Progress } from "../display/progress.ts";
import { SIGN_IN, withoutToken } from "../runtime/hub.ts";
import { checkpoint } from "./checkpoint.ts";
import type { Format } from "./format.ts";
import type { ExportRecord } from "./record.ts";
import { vllmCommand } from "./vllm.ts";

export const HUB_NAME = /^\w[\w.-]{0,95}\/\w[\w.-]{0,95}$/;
const CURES: Record<number, string> = {
  401: `The token is not valid: ${SIGN_IN}.`,
  403: "The token needs permission to write there. Check the owner's name in --repo.",
  429: "Wait a few minutes.",
};

export const hub: Format = {
  ...checkpoint,
  usage: (model, settings) => [
    `In Tooltutor: await loadModel(${JSON.stringify(`hf:${model}`)})`,
    vllmCommand(model, settings),
  ],
};

export interface Pushed {
  url: string;
  commit: string;
  private: boolean;
}

export class HubRepo {
  readonly #access: { hubUrl: string; accessToken: string };

  private constructor(readonly name: string, readonly mayBePublic: boolean, { url, key }: Access) {
    this.#access = { hubUrl: url, accessToken: key! };
  }

  /** Finds the token, so that a missing one is reported before the export is made. */
  static named(name: string, mayBePublic: boolean): HubRepo {
    return new HubRepo(name, mayBePublic, findAccess(HUB));
  }

  /** Makes the repository unless it exists, and says whether it is private. */
  async #prepare(signal: AbortSignal): Promise<boolean> {
    const { name, mayBePublic } = this;
    const stoppable: typeof fetch = (url, init) => fetch(url, { ...init, signal });
    const access = { ...this.#access, fetch: stoppable };
    try {
      await createRepo({ ...access, repo: name, visibility: mayBePublic ? "public" : "private" });
      return !mayBePublic;
    } catch (error) {
      if (!(error instanceof HubApiError && error.statusCode === 409)) throw error;
    }
    const { private: isPrivate } = await modelInfo({ ...access, name });
    if (isPrivate || mayBePublic) return isPrivate;
    throw new TooltutorError(
      `${name} exists and is public, so nothing was pushed. Add --public, or name another --repo.`,
    );
  }

  /** Uploads the export's files, but not export.json, which is only for Tooltutor. */
  async push(folder: string, { files, job }: ExportRecord, signal: AbortSignal): Promise<Pushed> {
    const { hubUrl } = this.#access;
    try {
      const isPrivate = await this.#prepare(signal);
      await using bar = new Progress(`Pushing to ${this.name}`, 100);
      const steps = commitIter({
        ...this.#access,
        repo: this.name,
        title: `Upload the model of Tooltutor job ${job}`,
        operations: Object.keys(files).map((path) => (
          { operation: "addOrUpdate", path, content: pathToFileURL(join(folder, path)) }
        )),
        abortSignal: signal,
      });
      let step = await steps.next();
      for (; !step.done; step = await steps.next()) {
        const event = step.value;
        if (event.event !== "fileProgress") continue;
        bar.update(Math.round(100 * event.progress), `${event.state} ${event.path}`);
      }
      return { url: `${hubUrl}/${this.name}`, commit: step.value!.commit.oid, private: isPrivate };
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof TooltutorError) throw error;
      const cure = error instanceof HubApiError && CURES[error.statusCode];
      const cause = withoutToken(messageOf(error));
      throw new TooltutorError(
        `Could not push to ${this.name}: ${cause}\n` +
          `${cure || "Check the network and try again."} The finished export is in ${folder}.`,
      );
    }
  }
}
