/** What OpenAI's models refuse, from their pages and from errors that users have reported. */
import { failure } from "./server.ts";

export const openAIError = (status, message, code = null, param = null) =>
  failure(status, { error: { message, type: "invalid_request_error", param, code } });

export const unsupported = (param, advice = "") =>
  openAIError(
    400,
    `Unsupported parameter: '${param}' is not supported with this model.${advice}`,
    "unsupported_parameter",
    param,
  );

const ALWAYS = ["low", "medium", "high", "xhigh", "max"];
/** The efforts that each takes. A name that is not here refuses nothing. */
const EFFORTS = { "gpt-6-luna": ["none", ...ALWAYS], "gpt-6-astra": ALWAYS, "gpt-4.1": [] };
export const RETIRED = "gpt-4-0314";

const effortIn = (body) => body.reasoning?.effort ?? body.reasoning_effort;
export const reasons = (body) => EFFORTS[body.model]?.length > 0 && effortIn(body) !== "none";

/** `route` is "chat" or "responses". */
export function modelFault(body, route) {
  const { model } = body;
  if (model === RETIRED) {
    return openAIError(404, `The model \`${model}\` has been deprecated`, "model_not_found");
  }
  const [efforts, effort] = [EFFORTS[model], effortIn(body)];
  if (!efforts) return;
  const param = route === "chat" ? "reasoning_effort" : "reasoning.effort";
  if (effort && !efforts.length) return unsupported(param);
  if (effort && !efforts.includes(effort)) {
    const message = `Unsupported value: '${effort}' is not supported with the '${model}' model. ` +
      `Supported values are: ${efforts.map((name) => `'${name}'`).join(", ")}.`;
    return openAIError(400, message, "unsupported_value", param);
  }
  const old = efforts.length && ["max_tokens", "stop"].find((name) => name in body);
  if (old) return unsupported(old, old === "stop" ? "" : " Use 'max_completion_tokens' instead.");
  if (!reasons(body)) return;
  if ("temperature" in body) return unsupported("temperature");
  if (route === "chat" && body.tools) {
    const message = `Function tools with reasoning_effort are not supported for ${model} in ` +
      "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort " +
      "to 'none'.";
    return openAIError(400, message, null, param);
  }
}
