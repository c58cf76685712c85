/** The models behind a server, each opened at its first use and again after its worker dies. */
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import type { Model } from "../models/model.ts";
import { checkModelName, hasTunedModel, resolveModel } from "../models/resolve.ts";
import { thresholdInForce } from "../models/threshold.ts";
import { WorkerEnded } from "../runtime/worker.ts";
import { ApiError } from "./errors.ts";

const UNTRAINED = "There is no tuned model yet. Run `tt train`, then start the server again.";

export interface OpenModel {
  model: Model;
  threshold: number;
}

export class ServedModel {
  readonly name: string;
  readonly #project: Project;
  readonly #source: string | Model;
  #opening?: Promise<OpenModel>;

  constructor(project: Project, source: string | Model) {
    this.name = typeof source === "string" ? source : source.name;
    this.#project = project;
    this.#source = source;
  }

  async #open(): Promise<OpenModel> {
    const resolved = await resolveModel(this.#project, this.#source);
    const threshold = await thresholdInForce(this.#project, resolved.savedThreshold);
    return { model: await resolved.open(), threshold };
  }

  open(): Promise<OpenModel> {
    return this.#opening ??= this.#open().catch((error) => {
      this.#opening = undefined;
      const message = `${this.name} could not be loaded. ${messageOf(error)}`;
      throw new ApiError(503, "model_not_loaded", message);
    });
  }

  /** Runs `work`. If the worker died, and `mayRepeat` allows, tries once more on a new one. */
  async use<T>(work: (opened: OpenModel) => Promise<T>, mayRepeat = () => true): Promise<T> {
    const opening = this.open();
    try {
      return await work(await opening);
    } catch (error) {
      if (!(error instanceof WorkerEnded) || typeof this.#source !== "string") throw error;
      // All requests in a batch fail together, and only the first should trigger a reload.
      if (this.#opening === opening) {
        this.#opening = undefined;
        await announce(`${this.name} will be loaded again. ${error.message}`);
      }
      if (!mayRepeat()) throw error;
      return await this.use(work, () => false);
    }
  }

  /** A model that was passed in already open is left for the caller to close. */
  async close(): Promise<void> {
    const opened = await this.#opening?.catch(() => undefined);
    if (typeof this.#source === "string") await opened?.model.close();
  }
}

export class Catalogue {
  private constructor(readonly models: ServedModel[], readonly hint: string) {}

  static async of(project: Project, given?: (string | Model)[]): Promise<Catalogue> {
    const untrained = (!given || given.includes("tuned")) && !await hasTunedModel(project);
    if (untrained && given) throw new TooltutorError(UNTRAINED);
    if (untrained) await announce(`Only base is served. ${UNTRAINED}`);
    const models = (given ?? (untrained ? ["base"] : ["tuned", "base"]))
      .map((source) => new ServedModel(project, source));
    const names = models.map((model) => model.name);
    if (!names.length || new Set(names).size < names.length) {
      throw new TooltutorError("Give one or more models to serve, each with a name of its own.");
    }
    given?.filter((source) => typeof source === "string").forEach(checkModelName);
    return new Catalogue(models, `Use ${names.join(" or ")}.${untrained ? ` ${UNTRAINED}` : ""}`);
  }

  /** A client picks among the served models, and can never make the server load another. */
  find(name: string): ServedModel {
    const found = this.models.find((model) => model.name === name);
    if (found) return found;
    const message = `The model ${JSON.stringify(name)} is not served. ${this.hint}`;
    throw new ApiError(404, "model_not_found", message, "model");
  }
}
