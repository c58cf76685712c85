/** The hosted models that a config gets if it names none, and what they cost. */

/** Dollars for a million tokens. */
export interface Price {
  input: number;
  output: number;
  /** For input that the service reads from its prompt cache. `input` if unset. */
  cachedInput?: number;
}

/** The teacher or judge at each provider. */
export const DEFAULT_MODELS: Record<string, string> = {
  openai: "openai:gpt-6-luna",
  anthropic: "anthropic:claude-haiku-5-5",
};
/** The default at OpenAI in the first release, whose caches and runs are kept under this name. */
export const FORMER_DEFAULT = "openai:gpt-4o-mini";

/** From each model's page at developers.openai.com or platform.claude.com. */
export const LIST_PRICES: Record<string, Price> = {
  "openai:gpt-6-luna": { input: 0.1, cachedInput: 0.01, output: 0.5 },
  "anthropic:claude-haiku-5-5": { input: 0.1, output: 0.5 },
  [FORMER_DEFAULT]: { input: 0.15, output: 0.6 },
};
