/** Conversations and tools on which another program's prompt is compared with training's. */
import { Buffer } from "node:buffer";
import * as h from "../helpers.ts";
import { CALLING, TOOLS } from "./calling_model.ts";

const forecast = (parameters) => ({
  type: "function",
  function: { name: "forecast", description: 'It\'s {{ ahead }} %}\n\tof \\n "now" 🌧', parameters },
});
const unit = { type: "string", enum: ["°C", "°F"] };

export const TRAINED = [
  ...TOOLS,
  forecast({
    type: "object",
    properties: {
      unit,
      days: { description: "How many", type: "integer", minimum: -1, default: null },
      rain: { type: "number", description: "In mm", multipleOf: 0.00001, maximum: 2.5 },
    },
    required: ["unit"],
    additionalProperties: false,
  }),
];

/** What is left of them in Ollama's `api.Tool`. */
export const AS_OLLAMA_SENDS = [
  ...TOOLS,
  forecast({
    type: "object",
    required: ["unit"],
    properties: {
      unit,
      days: { type: "integer", description: "How many" },
      rain: { type: "number", description: "In mm" },
    },
  }),
];

/** Two calls in a turn, two results, awkward text, and a second question. */
const LONG_TALK = [
  { role: "system", content: "Be brief." },
  h.user('Rain in "Tromsø" {{ or }} Oslo?'),
  {
    ...h.says(""),
    tool_calls: ["Tromsø", "Oslo"].flatMap((city) =>
      h.calls("weather", { city, days: 2 }).tool_calls
    ),
  },
  h.result('{"rain": true}'),
  h.result("No."),
  h.says("In one."),
  h.user("Thanks"),
];
export const TALKS = [CALLING.slice(0, 1), CALLING.slice(0, 3), LONG_TALK];

/** Arguments that a Go template would sort, escape and respace. */
export const AWKWARD_CALL = CALLING.slice(0, 3)
  .with(1, h.calls("forecast", { unit: "R&D <1>", days: [1, 2] }));

/** In a stock template's prompt, llama.cpp writes the tiny model's start and end tokens. */
export const trainingPrompt = (tokenizer, messages, tools) =>
  tokenizer.render(messages, tools, { open: true }).replace("<s>", "<|im_start|>")
    .replaceAll("</s>", "<|im_end|>");

/** A GGUF with another chat template. A comment pads it, since the tensors are aligned. */
export function withTemplate(gguf, template) {
  const key = "tokenizer.chat_template";
  const at = gguf.indexOf(key) + key.length + 4;
  const old = Number(gguf.readBigUInt64LE(at));
  const padding = " ".repeat(32 + (old - Buffer.byteLength(template) - 6) % 32);
  const [size, text] = [Buffer.alloc(8), Buffer.from(`{#-${padding}-#}${template}`)];
  size.writeBigUInt64LE(BigInt(text.length));
  return Buffer.concat([gguf.subarray(0, at), size, text, gguf.subarray(at + 8 + old)]);
}
