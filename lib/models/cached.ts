/** A model whose replies go through a run's cache, spending cap, retries and rate limit. */
import { sha256 } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { Project } from "../config/project.ts";
import type { Config } from "../config/schema.ts";
import { announce } from "../display/output.ts";
import type { RequestClient } from "../requests/client.ts";
import { pacer, ServiceError } from "../requests/retry.ts";
import type { CallFormat } from "../tokenize/call_format.ts";
import { estimateTokens } from "../tools/fit.ts";
import { DEFAULT_MODELS, FORMER_DEFAULT, LIST_PRICES, type Price } from "./defaults.ts";
import { fillForm } from "./form.ts";
import { LocalModel } from "./local/local.ts";
import type { Model, Reply, Request } from "./model.ts";
import { formatOf, replyTo } from "./reply.ts";
import { isModelName, type ResolvedModel, resolveModel } from "./resolve.ts";
import { isHosted, isSpec } from "./spec.ts";

const FREE: Price = { input: 0, output: 0 };
/** OpenAI charges this much more for input that it writes to its prompt cache. */
const CACHE_WRITE_SURCHARGE = 0.25;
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
  /** Where the config names no model: the former default, and the setting that would name one. */
  former?: { settings: ModelSettings; key: string };
  open(): Promise<Model>;
}

export function costOf(
  usage: Reply["usage"],
  { input, output, cachedInput = input } = FREE,
): number {
  const { inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 } = usage;
  const uncached = inputTokens - cacheReadTokens + cacheWriteTokens * CACHE_WRITE_SURCHARGE;
  return (uncached * input + cacheReadTokens * cachedInput + outputTokens * output) / 1e6;
}

/** A setting holds a model's whole name, or else a name that `provider` serves. */
export function nameAt(provider: string, model: string | null): string {
  const at = provider.toLowerCase();
  if (!model) return DEFAULT_MODELS[at] ?? `${at}:`;
  return isModelName(model) ? model : `${at}:${model}`;
}

export const teacherName = ({ teacher }: Config): string => nameAt(teacher.provider, teacher.model);

export function withTeacher({ config, root }: Project, model: string): Project {
  return new Project({ ...config, teacher: { ...config.teacher, model } }, root);
}

/** The config's prices, rate limit and effort are the teacher's, wherever that model is used. */
export function settingsFor(config: Config, model: ResolvedModel): ModelSettings {
  const { name, identity } = model;
  const own = name === teacherName(config) ? config.teacher : undefined;
  const listed = isHosted(name) ? LIST_PRICES[name] : FREE;
  const [input, output] = [own?.input_price ?? listed?.input, own?.output_price ?? listed?.output];
  const cachedInput = input === listed?.input ? listed?.cachedInput : undefined;
  const reasoningEffort = isHosted(name) && own?.reasoning_effort || undefined;
  return {
    name,
    identity: reasoningEffort ? `${identity} at ${reasoningEffort} effort` : identity,
    temperature: config.teacher.temperature,
    maxNewTokens: config.teacher.max_new_tokens,
    requestsPerMinute: own?.requests_per_minute ?? null,
    price: input === undefined || output === undefined ? undefined : { input, output, cachedInput },
    open: () => model.open({ ...CONNECTION, reasoningEffort }),
  };
}

/** The settings for `model`, which is the value of the setting `key`, or the provider's default. */
export async function settingsAt(
  project: Project,
  { provider, model, key }: { provider: string; model: string | null; key: string },
): Promise<ModelSettings> {
  const name = nameAt(provider, model);
  if (name.endsWith(":")) {
    throw new TooltutorError(`There is no default model at ${provider}. Name one as ${key}.`);
  }
  const settings = settingsFor(project.config, await resolveModel(project, name));
  if (model || name !== DEFAULT_MODELS.openai) return settings;
  const former = settingsFor(project.config, await resolveModel(project, FORMER_DEFAULT));
  return { ...settings, former: { settings: former, key } };
}

export async function teacherSettings(project: Project): Promise<ModelSettings> {
  const settings = await settingsAt(project, { ...project.config.teacher, key: "teacher.model" });
  const { name } = settings;
  // By its spec alone, so that a cache can be replayed on a machine that lacks the weights.
  return isSpec(name) && !isHosted(name) ? { ...settings, identity: name } : settings;
}

export function announceFormerDefault(key: string): Promise<void> {
  return announce(
    `This work was begun with ${FORMER_DEFAULT}, the former default, and goes on with it so that ` +
      `nothing is paid for twice. To do it anew, set ${key} to ${DEFAULT_MODELS.openai}.`,
  );
}

function entryFor(settings: ModelSettings, request: Request, maxNewTokens: number) {
  const asked = JSON.stringify([settings.identity, settings.temperature, maxNewTokens, request]);
  return { asked, entry: { kind: "model" as const, key: sha256(asked) } };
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
  #wasAsked = false;
  onFormerDefault?: () => void;

  constructor(public settings: ModelSettings, readonly client: RequestClient) {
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

  /** Goes on with the former default if the first request is cached only under that. */
  #settleDefault(request: Request, maxNewTokens: number): Promise<void> | undefined {
    const [{ former, temperature }, { cache }] = [this.settings, this.client.recorder];
    if (!former || this.#wasAsked) return;
    this.#wasAsked = true;
    const isCached = (settings: ModelSettings) =>
      cache.get(entryFor(settings, request, maxNewTokens).entry) !== undefined;
    const before = { ...former.settings, temperature };
    if (isCached(this.settings) || !isCached(before)) return;
    [this.settings, this.#model] = [before, undefined];
    this.onFormerDefault?.();
    return announceFormerDefault(former.key);
  }

  readonly ask = async (
    request: Request,
    maxNewTokens = this.settings.maxNewTokens,
  ): Promise<Reply> => {
    await this.#settleDefault(request, maxNewTokens);
    const { name, price } = this.settings;
    const { asked, entry } = entryFor(this.settings, request, maxNewTokens);
    const most = costOf({ inputTokens: estimateTokens(asked), outputTokens: maxNewTokens }, price);
    return await this.client.fetch(entry, `reply from ${name}`, {
      kind: "modelCalls",
      maxCost: most,
      waitForRateLimit: this.#turn,
      send: () => this.#send(request, maxNewTokens),
      bill: ({ usage }) => ({ ...usage, dollars: costOf(usage, price) }),
    });
  };

  async #send(request: Request, maxNewTokens: number): Promise<Reply> {
    const { messages, form, stopAt, ...asked } = request;
    const [model, { signal }] = [await this.open(), this.client];
    if (form && model instanceof LocalModel) {
      return await fillForm(model, messages, form, { maxNewTokens, signal });
    }
    const [{ temperature }, stopWhen] = [this.settings, stopRule(stopAt, formatOf(model))];
    const options = { ...asked, temperature, maxNewTokens, stopWhen, signal };
    return await (asked.tools ? replyTo(model, messages, options) : model.chat(messages, options));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#model?.then((model) => model.close(), () => {});
  }
}
