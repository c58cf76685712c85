import { join as commandLine } from "shlex";
import type { CallFormat } from "../tokenize/call_format.ts";
import { checkpoint } from "./checkpoint.ts";
import type { ExportSettings, Format } from "./format.ts";

const PARSERS: Record<CallFormat["name"], string> = {
  hermes: "hermes",
  llama: "llama3_json",
  mistral: "mistral",
  xml: "qwen3_coder",
};

/** There is no --chat-template, so vLLM uses the training template that is beside the weights. */
export function vllmCommand(model: string, settings: ExportSettings): string {
  return commandLine([
    ...["vllm", "serve", model, "--served-model-name", settings.name, "--host", "127.0.0.1"],
    ...["--enable-auto-tool-choice", "--tool-call-parser", PARSERS[settings.tokenizer.format.name]],
    ...["--chat-template-content-format", "string"],
    ...["--max-model-len", String(settings.contextLength)],
  ]);
}

export const vllm: Format = {
  ...checkpoint,
  usage: (folder, settings) => [
    vllmCommand(folder, settings),
    "On a T4, add --dtype half. vLLM itself was not run by this check.",
  ],
};
