import { z } from "zod";

// Each kind of setting describes what it accepts, for the message when a value is wrong.
const text = () => z.string().trim().min(1).describe("some text");
const flag = () => z.union([z.boolean(), z.stringbool()]).describe("true or false");

function number(min: number, max: number, whole = false) {
  const range = (whole ? z.int() : z.number()).min(min).max(max);
  const unquote = (value: unknown) => typeof value === "string" && value.trim() ? +value : value;
  return z.preprocess(unquote, range)
    .describe(`a ${whole ? "whole " : ""}number from ${min} to ${max}`);
}

const whole = (min: number, max: number) => number(min, max, true);

function oneOf<const T extends [string, ...string[]]>(...choices: T) {
  return z.string().trim().toLowerCase().pipe(z.enum(choices))
    .describe(`one of: ${choices.join(", ")}`);
}

function orNull<T extends z.ZodType>(schema: T) {
  return schema.nullable().describe(`${schema.description}, or null`).default(null);
}

const date = () => z.iso.date().describe("a date such as 2026-03-31");

export const LAUNCHER_NAMES = ["local", "manual", "ssh", "hf", "colab", "kaggle"] as const;
export type LauncherName = typeof LAUNCHER_NAMES[number];

const REASONING_EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type ReasoningEffort = typeof REASONING_EFFORTS[number];

// Refuses names that ssh would read as an option, or that hold characters special to a shell.
const hostName = z.string().trim().regex(/^(?!.*@-)[\w[][\w.@:/[\]-]*$/);
const hosts = () =>
  z.union([
    z.string().transform((names) => names.split(",")).pipe(z.array(hostName)),
    z.array(hostName).min(1),
  ]).describe("a name that ssh knows, such as me@gpu.example.org, or a list of them");

/** A YAML list, or its items with commas between them. */
function listOf<T extends z.ZodType<string, string>>(item: T) {
  const split = (value: unknown) => typeof value === "string" ? value.split(",") : value;
  return z.preprocess(split, z.array(item)).describe(`a list, each ${item.description}`);
}

/** Filters that can be turned off. The others remove only traces that training would refuse. */
export const OPTIONAL_FILTERS = [
  "evaluation_overlap",
  "near_duplicate",
  "unsupported_answer",
  "wrong_decision",
  "tool_error",
] as const;

const matching = (pattern: RegExp, description: string) =>
  z.string().trim().regex(pattern).describe(description);

export const SECTIONS = {
  project: z.object({
    name: text().default("tooltutor-project"),
    output_dir: text().default("./outputs"),
    paths_from: oneOf("cwd", "config").default("cwd"),
    today: orNull(date()),
    own_data: flag().default(false),
  }),
  data: z.object({
    traces: text().default("./data/traces.jsonl"),
    more_traces: orNull(listOf(text())),
    augment: flag().default(false),
    mask_names: number(0, 1).default(0),
    withhold_tools: number(0, 1).default(0),
    pairs: text().default("./data/pairs.jsonl"),
    validation_share: number(0, 0.45).default(0.05),
    test_share: number(0, 0.45).default(0.12),
    split_seed: whole(0, 2 ** 32 - 1).default(1),
  }),
  tool: z.object({
    provider: oneOf("local", "tavily", "wikipedia").default("local"),
    corpus: text().default("./data/corpus"),
    max_results: whole(1, 20).default(2),
    max_result_tokens: whole(100, 1e5).default(1000),
    module: orNull(text()),
    list: orNull(text()),
    mcp: orNull(text()),
    mcp_keys: orNull(listOf(matching(/^[A-Z_][A-Z\d_]*$/, "a variable's name, such as MCP_TOKEN"))),
    only: orNull(listOf(text())),
    safe_to_run: orNull(listOf(text())),
    timeout_seconds: number(0.01, 86_400).default(30),
    built_in: orNull(listOf(oneOf("web_search", "calculator", "calendar"))),
    requests_per_minute: orNull(number(0.01, 1e6)),
    language: matching(/^[a-z][a-z-]{1,15}$/, "a Wikipedia's code, such as en").default("en"),
    contact: orNull(matching(/^[ -'*-~]{3,200}$/, "an e-mail address or a web address")),
    api_key_env: text().default("TAVILY_API_KEY"),
    search_depth: oneOf("basic", "advanced").default("basic"),
    include_raw_content: flag().default(false),
    cache_path: text().default("./outputs/caches/search.sqlite"),
  }),
  teacher: z.object({
    provider: text().default("openai"),
    model: orNull(text()),
    temperature: number(0, 2).default(0.2),
    max_new_tokens: whole(16, 1e5).default(1024),
    reasoning_effort: orNull(oneOf(...REASONING_EFFORTS)),
    requests_per_minute: orNull(number(0.01, 1e6)),
    input_price: orNull(number(0, 1e5)),
    output_price: orNull(number(0, 1e5)),
  }),
  generation: z.object({
    mode: oneOf("sft", "preference", "attempts", "router", "citations").default("sft"),
    max_search_steps: whole(0, 100).default(2),
    labels: oneOf("teacher", "student", "file").default("teacher"),
    student: orNull(text()),
    attempts: whole(1, 64).default(4),
    attempts_path: text().default("./data/attempts.jsonl"),
    held_out: orNull(listOf(text())),
    skip_filters: orNull(listOf(oneOf(...OPTIONAL_FILTERS))),
    concurrency: whole(1, 256).default(8),
    retries: whole(0, 20).default(8),
    max_cost: orNull(number(0, 1e6)),
    search_budget: whole(0, 100).default(2),
    include_no_search_examples: flag().default(true),
    include_query_rewrites: flag().default(false),
    include_negatives: flag().default(false),
  }),
  training: z.object({
    method: oneOf("sft", "dpo", "rft", "grpo").default("sft"),
    start_from: orNull(text()),
    dpo_beta: number(1e-4, 10).default(0.1),
    dpo_sft_weight: number(0, 100).default(0),
    keep_best: flag().default(false),
    base_model: text().default("HuggingFaceTB/SmolLM2-135M-Instruct"),
    revision: text().default("main"),
    device: oneOf("auto", "cuda", "mps", "cpu").default("auto"),
    load_in_4bit: flag().default(false),
    bf16: flag().default(true),
    epochs: whole(1, 100).nullable().describe("a whole number from 1 to 100, or null").default(2),
    max_traces: orNull(whole(1, 1e7)),
    mix: orNull(
      z.record(z.string(), whole(0, 1e7)).describe("traces of each skill, such as {sums: 500}"),
    ),
    optimizer: oneOf("adamw", "muon").default("adamw"),
    learning_rate: number(1e-8, 1).default(2e-4),
    per_device_batch_size: whole(1, 1024).default(4),
    gradient_accumulation_steps: whole(1, 1024).default(4),
    micro_batch_tokens: whole(16, 65536).default(2048),
    max_seq_length: whole(16, 131072).default(4096),
    lora_r: whole(1, 512).default(16),
    lora_alpha: number(0.01, 4096).default(32),
    lora_dropout: number(0, 0.9).default(0.05),
    decision_weight: number(0.01, 100).default(4),
    gradient_checkpointing: flag().default(true),
    validation_traces: whole(0, 1e5).default(48),
    checkpoint_every: whole(1, 1e6).default(20),
    seed: whole(0, 2 ** 32 - 1).default(42),
    report_to: oneOf("none", "wandb").default("none"),
  }),
  launcher: z.object({
    type: oneOf(...LAUNCHER_NAMES).default("local"),
    processes: whole(1, 64).default(1),
    evaluate: flag().default(true),
    time_limit_minutes: orNull(number(0.01, 1e5)),
    host: orNull(hosts()),
    ssh_config: orNull(text()),
    folder: text().default("~/.cache/tooltutor"),
    python: text().default("python3"),
    rendezvous: orNull(matching(/^[\w.:[\]-]+:\d{1,5}$/, "an address such as 10.0.0.1:29500")),
    inference: oneOf("local", "remote").default("local"),
    flavor: text().toLowerCase().describe("some text").default("t4-small"),
    namespace: orNull(matching(/^\w[\w.-]*$/, "the name of a user or an organisation")),
    colab_auth: oneOf("oauth2", "adc").default("oauth2"),
  }),
  merge: z.object({
    dtype: oneOf("float32", "bfloat16").default("float32"),
  }),
  evaluation: z.object({
    max_examples: orNull(whole(1, 1e7)),
    held_out_rows: orNull(whole(1, 1e7)),
    batch_size: whole(1, 256).default(32),
    load_in_4bit: flag().default(false),
    max_new_tokens: orNull(whole(1, 8192)),
    loop: oneOf("auto", "native", "staged").default("auto"),
    concurrency: orNull(whole(1, 256)),
    shots: whole(0, 64).default(0),
    judge_provider: orNull(text()),
    judge_model: orNull(text()),
    judge_temperature: number(0, 2).default(0),
    save_failures_only: flag().default(false),
  }),
  chat: z.object({
    threshold: orNull(number(0, 1)),
    constrain: oneOf("spans", "schema", "none").default("schema"),
    max_tool_rounds: whole(0, 20).default(3),
    max_new_tokens: whole(1, 8192).default(160),
  }),
};

export const PRESET_NAMES = ["quick", "cpu", "t4", "7b"] as const;

export const TOP_LEVEL = {
  version: whole(1, 1).describe("1; a higher one needs a newer Tooltutor").default(1),
  preset: oneOf(...PRESET_NAMES).default("quick"),
};

export const configSchema = z.object({ ...TOP_LEVEL, ...SECTIONS });

export type Config = z.output<typeof configSchema>;
export type Section = keyof typeof SECTIONS;
export type PresetName = Config["preset"];

/** Any part of a config. */
export type Settings =
  & { preset?: PresetName; launcher?: LauncherName | Partial<Config["launcher"]> }
  & { [S in Exclude<Section, "launcher">]?: Partial<Config[S]> };

/** tool-trainer's keys that do nothing here. They are accepted so that its configs still open. */
export const WITHOUT_EFFECT = /^generation\.(search_budget|include_)/;

/** Keys that only one search provider reads. */
export const PROVIDER_OF_KEY: Record<string, Config["tool"]["provider"]> = {
  "tool.corpus": "local",
  "tool.api_key_env": "tavily",
  "tool.search_depth": "tavily",
  "tool.include_raw_content": "tavily",
  "tool.language": "wikipedia",
  "tool.contact": "wikipedia",
};
