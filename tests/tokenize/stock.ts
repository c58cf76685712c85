/** The stock templates, each over a vocabulary that is small enough to load at once. */
import { join } from "node:path";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import * as h from "../helpers.ts";

const MERGES = 4000;
const CHATML = ["<|im_end|>", "<|im_start|>"];
const stock = (file, format, special = CHATML) => ({ file, format, special });

/** The first special token ends a turn. Those with no format of their own get the prelude. */
export const STOCK = {
  hermes3: stock("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "hermes"),
  qwen25: stock("Qwen-Qwen2.5-7B-Instruct", "hermes"),
  qwen3: stock("Qwen-Qwen3-0.6B", "hermes"),
  qwen35: stock("trl-qwen3_5_nothink", "xml"),
  llama: stock("meta-llama-Llama-3.2-3B-Instruct", "llama", [
    "<|eot_id|>",
    "<|eom_id|>",
    "<|python_tag|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
  ]),
  mistral: stock("mistralai-Mistral-Nemo-Instruct-2407", "mistral", ["</s>", "[TOOL_CALLS]"]),
  smol3: stock("HuggingFaceTB-SmolLM3-3B"),
  gemma: stock("trl-gemma3", undefined, ["<end_of_turn>", "<start_of_turn>"]),
};

export const sourceOf = (name) =>
  Deno.readTextFileSync(h.sharedPath(`chat_templates/${STOCK[name].file}.jinja`));

const { folder: smol } = await fetchModel(h.SMOL, { weights: false });
const whole = JSON.parse(Deno.readTextFileSync(join(smol, "tokenizer.json")));
const size = Object.keys(whole.model.vocab).length - whole.model.merges.length + MERGES;
const model = {
  ...whole.model,
  vocab: Object.fromEntries(Object.entries(whole.model.vocab).filter(([, id]) => id < size)),
  merges: whole.model.merges.slice(0, MERGES),
};

export function tokenizerFor(name, chat_template = sourceOf(name)) {
  const { special } = STOCK[name];
  const added_tokens = ["<s>", ...special].map((content, n) => (
    { ...whole.added_tokens[0], id: model.vocab[content] ?? size + n, content }
  ));
  const settings = { chat_template, bos_token: "<s>", eos_token: special[0] };
  const folder = h.tempDir();
  const write = (file, value) => Deno.writeTextFileSync(join(folder, file), JSON.stringify(value));
  write("tokenizer.json", { ...whole, model, added_tokens });
  write("tokenizer_config.json", settings);
  return readTokenizer(folder);
}

let all;
export const stockTokenizers = () =>
  all ??= Promise.all(Object.keys(STOCK).map(async (name) => [name, await tokenizerFor(name)]))
    .then(Object.fromEntries);

export const tool = (name, properties, description = `Does ${name}.`) => ({
  type: "function",
  function: { name, description, parameters: { type: "object", properties } },
});
export const call = (name, args, id) => ({
  ...id && { id },
  type: "function",
  function: { name, arguments: args },
});
export const calling = (tool_calls, content = "") => ({ role: "assistant", content, tool_calls });
