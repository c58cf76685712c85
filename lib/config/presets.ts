import { type Config, type PresetName, type Section, SECTIONS } from "./schema.ts";

type Defaults = { [S in Section]?: Partial<Config[S]> };

const ON_A_CPU = {
  per_device_batch_size: 8,
  gradient_accumulation_steps: 1,
  lora_dropout: 0,
  gradient_checkpointing: false,
  optimizer: "muon",
} as const;

/** Defaults for the keys that a config leaves out. docs/config.md gives the reasons. */
export const PRESETS: Record<PresetName, Defaults> = {
  quick: {
    training: {
      ...ON_A_CPU,
      base_model: "HuggingFaceTB/SmolLM2-135M-Instruct",
      epochs: 1,
      max_traces: 960,
      mix: {
        deciding: 360,
        sums: 350,
        hard_sums: 24,
        dates: 130,
        reading: 40,
        not_found: 20,
        articles: 0,
        paraphrases: 0,
        details: 0,
        everyday: 0,
        quiz: 0,
        requests: 0,
        tools: 16,
        limits: 20,
      },
      learning_rate: 1e-3,
      validation_traces: 24,
    },
    evaluation: { held_out_rows: 120 },
  },
  cpu: {
    training: {
      ...ON_A_CPU,
      base_model: "HuggingFaceTB/SmolLM2-360M-Instruct",
      epochs: 1,
      mix: {
        "deciding/known": 600,
        "deciding/changing": 320,
        deciding: 200,
        everyday: 330,
        quiz: 935,
        details: 100,
        sums: 360,
        hard_sums: 420,
        dates: 310,
        reading: 90,
        articles: 75,
        paraphrases: 215,
        not_found: 165,
        "requests/missing_argument": 50,
        requests: 1070,
        "tools/call": 180,
        "tools/parallel": 30,
        "tools/missing_argument": 30,
        tools: 70,
        limits: 35,
      },
      per_device_batch_size: 16,
      validation_traces: 24,
      learning_rate: 8e-4,
    },
  },
  t4: {
    training: { base_model: "HuggingFaceTB/SmolLM2-1.7B-Instruct", load_in_4bit: true },
  },
  "7b": {
    training: { base_model: "Qwen/Qwen2.5-7B-Instruct", load_in_4bit: true },
    // In float32 the merged weights would take 30 GB.
    merge: { dtype: "bfloat16" },
    // In 16 bits they would fill a T4.
    evaluation: { load_in_4bit: true },
  },
};

/** Laid over the preset for a sheet or `project.own_data`. Presets are sized for the starter data. */
export const FOR_A_SHEET: Defaults = {
  data: { augment: true, test_share: 0.1, validation_share: 0.03 },
  training: {
    epochs: null,
    max_traces: null,
    mix: null,
    optimizer: "muon",
    // Every row has the same long tool list, which a step computes once.
    per_device_batch_size: 16,
    gradient_accumulation_steps: 1,
  },
};

/** Laid over the preset for other models than SmolLM2, where its rate is untried with Muon. */
export const WITH_ADAMW: Defaults = { training: { optimizer: "adamw" } };

/** A preset's learning rate is for SFT. In the other methods it undoes what SFT taught. */
const RATE_SHARES = { rft: 0.3, dpo: 0.2, grpo: 0.2 };

export function defaultsOfMethod(
  preset: PresetName,
  method: keyof typeof RATE_SHARES,
): Pick<Config["training"], "learning_rate" | "optimizer"> {
  const { learning_rate } = SECTIONS.training.parse(PRESETS[preset].training);
  const rate = Number((RATE_SHARES[method] * learning_rate).toPrecision(2));
  return { learning_rate: rate, optimizer: "adamw" };
}
