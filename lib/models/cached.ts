/** A model whose replies go through a run's cache, spending cap, retries and rate limit. */
import { sha256 } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import type { Config } from "../config/schema.ts";
import type { RequestClient } from "../requests/client.ts";
import { pacer, ServiceError } from "../requests/retry.ts";
import type { CallFormat } from "../tokenize/call_format.ts";
import { estimateTokens } from "../tools/fit.ts";
import { fillForm } from "./form.ts";
import { LocalModel } from "./local/local.ts";
import type { Model, Reply, Request } from "./model.ts";
import { formatOf, replyTo } from "./reply.ts";
import { isModelName, type ResolvedModel, resolveModel } from "./resolve.ts";
import { isHosted, isSpec } from "./spec.ts";

/** Dollars for a million tokens. */
export interface Price {
  input: number;
  output: number;
}

/** The teacher or judge of a config that names none. */
export const DEFAULT_HOSTED_MODEL = "gpt-4o-mini";
const FREE: Price = { input: 0, output: 0 };
const LIST_PRICES: Record<string, Price> = { "openai:gpt-4o-mini": { input: 0.15, output: 0.6 } };
/** The run does the retrying, so that each attempt waits its turn under the rate limit. */
const CONNECTION = { retries: 0, timeoutSeconds: 180 };

export interface ModelSettings {
  name: string;
  /** What its replies are cached under. */
  identity: string;
  temperature: number;
  maxNewTokens: number;
  requestsPerMinute: number | null;
  price?: Price;
  open(): Promise<Model>;
}

export function costOf({ inputTokens, outputTokens }: Reply["usage"], price = FREE): number {
  return (inputTokens * price.input + outputTokens * price.output) / 1e6;
}

/** A setting holds a model's whole name, or else a name that `provider` serves. */
export function nameAt(provider: string, model: string | null): string {
  if (model && isModelName(model)) return model;
  return `${provider.toLowerCase()}:${model ?? DEFAULT_HOSTED_MODEL}`;
}

export const teacherName = ({ teacher }: Config): string => nameAt(teacher.provider, teacher.model);

/** The config's prices and rate limit are the teacher's, and hold wherever that model is used. */
export function settingsFor(config: Config, model: ResolvedModel): ModelSettings {
  const { name, identity } = model;
  const own = name === teacherName(config) ? config.teacher : undefined;
  const listed = isHosted(name) ? LIST_PRICES[name] : FREE;
  const [input, output] = [own?.input_price ?? listed?.input, own?.output_price ?? listed?.output];
  return {
    name,
    identity,
    temperature: config.teacher.temperature,
    maxNewTokens: config.teacher.max_new_tokens,
    requestsPerMinute: own?.requests_per_minute ?? null,
    price: input === undefined || output === undefined ? undefined : { input, output },
    open: () => model.open(CONNECTION),
  };
}

export async function teacherSettings(project: Project): Promise<ModelSettings> {
  const name = teacherName(project.config);
  const settings = settingsFor(project.config, await resolveModel(project, name));
  // By its spec alone, so that a cache can be replayed on a machine that lacks the weights.
  return isSpec(name) ? { ...settings, identity: name } : settings;
}

function stopRule(stopAt: Request["stopAt"], format: CallFormat) {
  return stopAt && ((text: string): boolean =>
    format.nameOfOpenCall(text) !== undefined ||
    stopAt === "decision" && format.proseSoFar(text) !== "");
}

/** The model is opened only when the cache lacks a reply. */
export class CachedModel implements AsyncDisposable {
  readonly #turn: () => unknown;
  #model?: Promise<Model>;

  constructor(readonly settings: ModelSettings, readonly client: RequestClient) {
    this.#turn = pacer(settings.requestsPerMinute, client.signal);
  }

  /** Finds a missing key or price before the run begins. A local model waits until it is asked. */
  async prepare(): Promise<void> {
    const { name, price } = this.settings;
    if (!price && this.client.meter.cap !== null) {
      throw new TooltutorError(
        `A spending cap needs the price of ${name}. Name it as teacher.model, and set ` +
          "teacher.input_price and teacher.output_price, in dollars for a million tokens. Or " +
          "remove the cap, and bound the run with --limit.",
      );
    }
    if (isHosted(name)) await this.open();
  }

  open(): Promise<Model> {
    return this.#model ??= this.settings.open().catch((error) => {
      throw new ServiceError(messageOf(error), "account");
    });
  }

  readonly ask = (request: Request, maxNewTokens = this.settings.maxNewTokens): Promise<Reply> => {
    const { name, identity, temperature, price } = this.settings;
    const asked = JSON.stringify([identity, temperature, maxNewTokens, request]);
    const most = costOf({ inputTokens: estimateTokens(asked), outputTokens: maxNewTokens }, price);
    return this.client.fetch({ kind: "model", key: sha256(asked) }, `reply from ${name}`, {
      kind: "modelCalls",
      maxCost: most,
      waitForRateLimit: this.#turn,
      send: () => this.#send(request, maxNewTokens),
      bill: ({ usage }) => ({ ...usage, dollars: costOf(usage, price) }),
    });
  };

  async #send(request: Request, maxNewTokens: number): Promise<Reply> {
    const { messages, tools, threshold, form, stopAt } = request;
    const [model, { signal }] = [await this.open(), this.client];
    if (form && model instanceof LocalModel) return await fillForm(model, messages, form, signal);
    const [{ temperature }, stopWhen] = [this.settings, stopRule(stopAt, formatOf(model))];
    const options = { tools, threshold, temperature, maxNewTokens, stopWhen, signal };
    return await (tools ? replyTo(model, messages, options) : model.chat(messages, options));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#model?.then((model) => model.close(), () => {});
  }
}
