import assert from "node:assert/strict";
import { openHosted } from "../../lib/models/hosted/hosted.ts";
import { tempFile, withEnv } from "../helpers.ts";
import { anthropicError, serveAnthropic } from "./stand_ins/anthropic.ts";
import { hfError, serveHuggingFace } from "./stand_ins/hf.ts";
import { openAIError, serveOpenAI } from "./stand_ins/openai.ts";

export const OPENAI = {
  spec: "openai:qwen3:0.6b",
  keyVariable: "OPENAI_API_KEY",
  urlVariable: "OPENAI_BASE_URL",
  serve: serveOpenAI,
  error: openAIError,
};
export const ANTHROPIC = {
  spec: "anthropic:claude",
  keyVariable: "ANTHROPIC_API_KEY",
  urlVariable: "ANTHROPIC_BASE_URL",
  serve: serveAnthropic,
  error: anthropicError,
};
export const HF = {
  spec: "hf-api:org/model:cheapest",
  keyVariable: "HF_TOKEN",
  urlVariable: "HF_ROUTER_URL",
  serve: serveHuggingFace,
  error: hfError,
};
export const SERVICES = [OPENAI, ANTHROPIC, HF];

/** Blank counts as unset, so this hides a developer's own keys and addresses. */
export const NO_SETTINGS = Object.fromEntries(
  SERVICES.flatMap(({ keyVariable, urlVariable }) => [[keyVariable, ""], [urlVariable, ""]])
    .concat([["HF_TOKEN_PATH", "/no/login"]]),
);

// A bug that loses the stand-in's address must fail here, and not at a real service.
const realFetch = fetch;
globalThis.fetch = async (input, init) => {
  assert.equal(new URL(input.url ?? input).hostname, "127.0.0.1");
  return await realFetch(input, init);
};

export function openWith(env, spec, options = {}) {
  const envFile = tempFile("", ".env");
  return withEnv({ ...NO_SETTINGS, ...env }, () => openHosted(spec, { envFile, ...options }));
}

/** A stand-in, with a `model` that is opened on it. */
export async function hosted(service, script, { env, timeoutSeconds, retries, ...quirks } = {}) {
  const server = service.serve(script, quirks);
  const model = await openWith({ ...server.env, ...env }, service.spec, {
    timeoutSeconds,
    retries,
  });
  return { ...server, model };
}

export const nameOf = ({ spec }) => spec.split(":")[0];

/** One test for each service, run with a whole reply and then a streamed one. */
export function testBothWays(name, services, test) {
  for (const service of services) {
    Deno.test(`${nameOf(service)}: ${name}`, async () => {
      await test(service, {});
      await test(service, { onText() {} });
    });
  }
}

export function testEach(name, services, test) {
  for (const service of services) Deno.test(`${nameOf(service)}: ${name}`, () => test(service));
}
