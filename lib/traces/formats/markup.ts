/** What a chat template or a model left in a reply's text, and is no part of the reply. */
import { THINKING_DROPPED } from "./blocks.ts";
import type { TraceBuilder } from "./builder.ts";

/** ChatML's, Llama 3's and Gemma's. */
const TURN_START =
  /<\|im_start\|>\w+\n|<\|start_header_id\|>\w+<\|end_header_id\|>|<start_of_turn>\w+\n/;
const TURN_END = /(<\|(im_end|eot_id|eom_id|endoftext)\|>|<end_of_turn>)$/;
const THINKING = /^\s*<(think|thinking|scratch_pad)>/;
/** Some templates write the opening tag in the prompt. */
const THINKING_END = /^<\/think>/m;
/** A tag after a backtick is quoted, and no call. */
export const TAGGED_CALL = /<(?<!`\w*\s?<)tool_?call>(\s|\\n)*[[{]/i;
const OTHER_CALL =
  /^(<tool_call>\s?)?(<function=|<function_calls>|<start_function_call>|\[TOOL_CALLS\]|<\|(python_tag|channel|tool_call\w*)\|>|<｜tool▁call)/m;
/** What a logger makes of a content that was null. */
export const NULL_TEXT = /^(null|None|undefined)$/;

export function hasMarkup(text: string): boolean {
  return text.trimStart().search(TURN_START) === 0 ||
    [TURN_END, THINKING, THINKING_END, TAGGED_CALL, OTHER_CALL].some((mark) =>
      mark.test(text.trimEnd())
    );
}

function withoutTurnMarks(written: string, builder: TraceBuilder): string {
  const trimmed = written.trim();
  const start = trimmed.match(TURN_START);
  const isOpened = start?.index === 0 && /assistant|model/.test(start[0]);
  const text = trimmed.slice(isOpened ? start[0].length : 0).replace(TURN_END, "");
  if (text === trimmed && start?.index !== 0) return written;
  builder.log.note("A chat template's marks around a reply are dropped");
  if (TURN_START.test(text)) builder.fault("its text holds other turns; make each a message");
  return text.trim();
}

function withoutThinking(text: string, builder: TraceBuilder): string {
  const [opener, name = "think"] = text.match(THINKING) ?? [];
  const end = opener ? text.indexOf(`</${name}>`) : text.search(THINKING_END);
  if (end < 0) {
    if (opener) builder.fault(`its <${name}> is never closed; close it or drop the row`);
    return text;
  }
  builder.log.note(THINKING_DROPPED);
  return text.slice(end + `</${name}>`.length).trimStart();
}

export function withoutMarkup(written: string, builder: TraceBuilder): string {
  const text = withoutThinking(withoutTurnMarks(written, builder), builder);
  const [call] = text.match(OTHER_CALL) ?? [];
  if (call) {
    builder.fault(`a call written as ${JSON.stringify(call)} is not read; put it in "tool_calls"`);
  }
  return text;
}
