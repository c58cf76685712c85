import type { Config } from "./schema.ts";

/** tool-trainer 0.4.1's defaults, where a preset of ours has another. */
const TOOL_TRAINER_DEFAULTS: Record<string, unknown> = {
  "tool.provider": "tavily",
  "tool.max_results": 5,
  "tool.built_in": "web_search",
  "data.validation_share": 0,
  "data.test_share": 0,
  "training.base_model": "Qwen/Qwen2.5-7B-Instruct",
  "training.epochs": 2,
  "training.max_traces": null,
  "training.learning_rate": 2e-4,
  "training.per_device_batch_size": 4,
  "training.gradient_accumulation_steps": 4,
  "training.lora_dropout": 0.05,
  "training.gradient_checkpointing": true,
  "training.load_in_4bit": false,
};

/** A config with one of these keys is not tool-trainer's, so it needs no warning about defaults. */
const TOOLTUTOR_ONLY_KEYS =
  /^(version|preset|project\.(paths_from|today|own_data)|(data|launcher|merge|chat)\..*)$/;

export function settingOf(config: Config, key: string): unknown {
  return key.split(".").reduce<object>((part, name) => Reflect.get(part, name), config);
}

export function mayBeToolTrainers(keysInFile: string[]): boolean {
  return keysInFile.length > 0 && !keysInFile.some((key) => TOOLTUTOR_ONLY_KEYS.test(key));
}

/** The settings that are left to a default which differs from tool-trainer's. */
export function differingDefaults(config: Config, given: string[]): string[] {
  const shown = (key: string) =>
    String(settingOf(config, key) ?? (key === "tool.built_in" ? "all" : null));
  return Object.entries(TOOL_TRAINER_DEFAULTS)
    .filter(([key, theirs]) => !given.includes(key) && shown(key) !== String(theirs))
    .map(([key, theirs]) => `${key} is ${shown(key)}, not ${theirs}`);
}
