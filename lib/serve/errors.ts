/** Failures in the shape that OpenAI's clients read. */
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { z } from "zod";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { issuesOf, parseBounded } from "../base/json.ts";
import { printable } from "../display/view.ts";
import { PromptTooLong } from "../models/local/prompt_limit.ts";
import { ServiceError } from "../requests/retry.ts";
import { WorkerEnded } from "../runtime/worker.ts";

const FAULTS_SHOWN = 5;

export class ApiError extends TooltutorError {
  constructor(
    readonly status: ContentfulStatusCode,
    readonly code: string,
    message: string,
    /** The field of the request that is at fault. */
    readonly param: string | null = null,
  ) {
    super(message);
  }

  get body(): { error: object } {
    const { status, message, param, code } = this;
    const faultOfClient = status === 429 ? "rate_limit_error" : "invalid_request_error";
    return { error: { message, type: status < 500 ? faultOfClient : "server_error", param, code } };
  }
}

export function invalid(param: string, message: string): ApiError {
  return new ApiError(400, "invalid_value", message, param);
}

export function apiErrorOf(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  const message = messageOf(error);
  if (error instanceof PromptTooLong) {
    return new ApiError(400, "context_length_exceeded", message, "messages");
  }
  // Clients send a request again after a 500, and this one would fail again.
  if (error instanceof ServiceError && error.scope === "request") {
    return new ApiError(400, "invalid_value", message);
  }
  if (error instanceof WorkerEnded) {
    return new ApiError(503, "worker_died", `${message}\nThe next request starts another.`);
  }
  if (error instanceof DOMException && error.name === "AbortError") {
    return new ApiError(503, "stopped", "The request was stopped. Send it again.");
  }
  if (!(error instanceof TooltutorError)) console.error(printable(Object(error).stack ?? message));
  return new ApiError(500, "model_error", message);
}

/** A request's JSON, checked against `schema`. Its size has been bounded already. */
export async function readBody<T>(request: Request, schema: z.ZodType<T>): Promise<T> {
  let raw: unknown;
  try {
    raw = parseBounded(new TextDecoder("utf-8", { fatal: true }).decode(await request.bytes()));
  } catch (error) {
    const message = `The body is not usable JSON (${messageOf(error)}). Send one object, in UTF-8.`;
    throw new ApiError(400, "invalid_json", message);
  }
  const { data, error } = schema.safeParse(raw);
  if (!error) return data;
  const faults = issuesOf(error);
  const more = faults.length > FAULTS_SHOWN ? `; and ${faults.length - FAULTS_SHOWN} more` : "";
  const param = error.issues[0].path[0]?.toString() ?? null;
  throw new ApiError(400, "invalid_value", faults.slice(0, FAULTS_SHOWN).join("; ") + more, param);
}
