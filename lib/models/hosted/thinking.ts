/** A server with no reasoning parser leaves a model's thinking at the start of the reply's text. */
const OPENER = "<think>";
/** If it is never closed, the reply ended before its answer. */
const THINKING = /^\s*<think>[^]*?(<\/think>\s*|$)/;
/** Some templates write the opening tag in the prompt. */
const UNOPENED = /^(|[^]*?\n)<\/think>\s*/;

export function withoutThinking(text: string): string {
  return text.replace(THINKING.test(text) ? THINKING : UNOPENED, "");
}

/** For a reply that is streaming. Thinking with no opening tag can't be told from an answer yet. */
export function answerSoFar(draft: string): string {
  return OPENER.startsWith(draft.trimStart()) ? "" : draft.replace(THINKING, "");
}
