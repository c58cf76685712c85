import { messageOf, TooltutorError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import { sha256 } from "../requests/cache.ts";
import type { RequestClient } from "../requests/client.ts";
import { pacer, ServiceError } from "../requests/retry.ts";
import { estimateTokens } from "../tools/fit.ts";
import { fillForm } from "./form.ts";
import { openHosted } from "./hosted/hosted.ts";
import { LocalModel } from "./local/local.ts";
import type { Model, Reply, Request } from "./model.ts";
import { isHosted, isLocal } from "./named.ts";
import { loadModel } from "./spec.ts";

/** Dollars for a million tokens. */
export interface Price {
  input: number;
  output: number;
}

export const FREE: Price = { input: 0, output: 0 };
const LIST_PRICES: Record<string, Price> = { "openai:gpt-4o-mini": { input: 0.15, output: 0.6 } };
/** Shorter than a chat's: a request that hangs would hold one of the run's places. */
const TIMEOUT_SECONDS = 180;

export interface RoleSettings {
  spec: string;
  temperature: number;
  maxNewTokens: number;
  requestsPerMinute: number | null;
  price?: Price;
  open(): Promise<Model>;
}

export function costOf({ inputTokens, outputTokens }: Reply["usage"], price = FREE): number {
  return (inputTokens * price.input + outputTokens * price.output) / 1e6;
}

/** `teacher.model` is a whole spec, or a name that `teacher.provider` serves. */
export function teacherSpec({ provider, model }: Config["teacher"]): string {
  const isSpec = isLocal(model) || isHosted(model);
  return isSpec ? model : `${provider.toLowerCase()}:${model}`;
}

/** The run does the retrying, so that each attempt waits its turn under the rate limit. */
export function openBySpec(spec: string, { device, bf16 }: Config["training"]): Promise<Model> {
  return isHosted(spec)
    ? openHosted(spec, { retries: 0, timeoutSeconds: TIMEOUT_SECONDS })
    : loadModel(spec, { device, bf16 });
}

export function teacherSettings({ teacher, training }: Config): RoleSettings {
  const spec = teacherSpec(teacher);
  const listed = isLocal(spec) ? FREE : LIST_PRICES[spec];
  const [input, output] = [
    teacher.input_price ?? listed?.input,
    teacher.output_price ?? listed?.output,
  ];
  return {
    spec,
    temperature: teacher.temperature,
    maxNewTokens: teacher.max_new_tokens,
    requestsPerMinute: teacher.requests_per_minute,
    price: input === undefined || output === undefined ? undefined : { input, output },
    open: () => openBySpec(spec, training),
  };
}

/** The teacher or the student. Its model is opened only when the cache lacks a reply. */
export class Role implements AsyncDisposable {
  readonly #turn: () => unknown;
  #model?: Promise<Model>;

  constructor(readonly settings: RoleSettings, readonly client: RequestClient) {
    this.#turn = pacer(settings.requestsPerMinute, client.signal);
  }

  /** Finds a missing key or price before the run begins. A local model waits until it is asked. */
  async prepare(): Promise<void> {
    const { spec, price } = this.settings;
    if (!price && this.client.meter.cap !== null) {
      throw new TooltutorError(
        `A spending cap needs the price of ${spec}. Set teacher.input_price and ` +
          "teacher.output_price, in dollars for a million tokens.",
      );
    }
    if (!isLocal(spec)) await this.#open();
  }

  #open(): Promise<Model> {
    return this.#model ??= this.settings.open().catch((error) => {
      throw new ServiceError(messageOf(error), "account");
    });
  }

  readonly ask = (request: Request): Promise<Reply> =>
    this.askFor(request, this.settings.maxNewTokens);

  askFor(request: Request, maxNewTokens: number): Promise<Reply> {
    const { spec, temperature, price } = this.settings;
    const asked = JSON.stringify([spec, temperature, maxNewTokens, request]);
    const most = costOf({ inputTokens: estimateTokens(asked), outputTokens: maxNewTokens }, price);
    return this.client.fetch({ kind: "model", key: sha256(asked) }, `reply from ${spec}`, {
      payee: "modelCalls",
      most,
      turn: this.#turn,
      send: () => this.#send(request, maxNewTokens),
      bill: ({ usage }) => ({ ...usage, dollars: costOf(usage, price) }),
    });
  }

  async #send({ messages, tools, threshold, form }: Request, maxNewTokens: number): Promise<Reply> {
    const [model, { signal }] = [await this.#open(), this.client];
    const { temperature } = this.settings;
    if (model instanceof LocalModel) {
      try {
        model.prompt(messages, tools ?? []);
      } catch (error) {
        throw error instanceof TooltutorError ? new ServiceError(error.message, "request") : error;
      }
      if (form) return await fillForm(model, messages, form, signal);
    }
    return await model.chat(messages, { tools, threshold, temperature, maxNewTokens, signal });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#model?.then((model) => model.close(), () => {});
  }
}
