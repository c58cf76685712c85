/** Reads one turn in any of the formats. They borrow from each other, so one reader takes all. */
import { isRecord } from "../../base/json.ts";
import { type Raw, withoutNulls } from "../row.ts";
import type { Message } from "../trace.ts";
import { readBlocks, resultText, textOfBlocks, THINKING_DROPPED } from "./blocks.ts";
import type { Draft } from "./draft.ts";
import { readPrompt, readReply, readTaggedResults, withoutThinking } from "./text_calls.ts";

type Role = Message["role"] | "call";

const SPELLINGS: Record<Role, string> = {
  system: "system developer",
  user: "user human",
  assistant: "assistant gpt model chatgpt bot ai",
  call: "function_call tool_call tool_calls",
  tool: "tool function observation ipython function_response tool_response tool_result " +
    "function_call_output",
};
const ROLES = new Map(
  Object.entries(SPELLINGS).flatMap(([role, names]) =>
    names.split(" ").map((name) => [name, role as Role])
  ),
);

/** Anthropic lets the user speak in the turn that carries results. Here a reply must follow them. */
function speakBesideResults(text: string, draft: Draft): void {
  const question = draft.messages.findLast(({ role }) => role === "user");
  if (!question) return;
  question.content += `\n\n${text}`;
  draft.log.note("What the user says beside a result is moved to their turn before it");
}

function readUser(content: string | unknown[], draft: Draft, inText: boolean): void {
  if (typeof content === "string") {
    if (inText && /^\s*<tool_response>/.test(content)) readTaggedResults(content, draft);
    else draft.messages.push({ role: "user", content });
  } else if (content.some((block) => Object(block).type === "tool_result")) {
    readBlocks(content, draft, (text) => speakBesideResults(text, draft));
  } else readUser(textOfBlocks(content, draft), draft, inText);
}

function readAssistant(
  turn: Raw,
  content: string | unknown[],
  draft: Draft,
  inText: boolean,
): void {
  if (turn.weight === 0 || turn.loss === false) {
    draft.fault(
      "it is marked as not to be learned, and every reply is here; remove it or the mark",
    );
  }
  if (turn.reasoning_content || turn.reasoning || turn.thinking) draft.log.note(THINKING_DROPPED);
  const start = draft.messages.length;
  const speak = (text: string) => inText ? readReply(text, draft) : draft.say(text);
  const calls = [turn.tool_calls, turn.tool_call, turn.function_call].flatMap((c) =>
    draft.calls(c)
  );
  if (typeof content !== "string") {
    readBlocks(content, draft, (text) => {
      const last = draft.messages.length > start ? draft.messages.at(-1) : undefined;
      if (last?.role !== "assistant") return speak(text);
      last.content = text;
      draft.log.note("Text after a call is moved before it");
    });
    if (calls.length) draft.say("", calls);
  } else if (calls.length) draft.say(inText ? withoutThinking(content, draft) : content, calls);
  else speak(content);
}

/** `inText` says that this format writes tools, calls and results into the text. */
export function readTurn(written: unknown, draft: Draft, inText: boolean): void {
  if (!isRecord(written)) return draft.fault("this turn is not an object; write it as one");
  const turn = withoutNulls(written);
  const speaker = turn.role ?? turn.from ?? turn.type;
  if (speaker === "reasoning") return draft.log.note(THINKING_DROPPED);
  const role = typeof speaker === "string" &&
    ROLES.get(speaker.trim().toLowerCase().replace(/[ -]/g, "_"));
  const content = turn.content ?? turn.value ?? turn.text ?? turn.output ?? turn.refusal ?? "";
  if (!role) {
    const name = JSON.stringify(speaker ?? "");
    return draft.fault(`the role ${name} is unknown; use system, user, assistant or tool`);
  }
  if (role === "tool") {
    const text = resultText(content, draft);
    if (inText && readTaggedResults(text, draft)) return;
    return draft.answer(text, turn.name, turn.tool_call_id ?? turn.call_id);
  }
  if (role === "call") {
    const text = typeof content === "string" ? withoutThinking(content, draft) : undefined;
    if (text && /^\s*<tool_call>/.test(text)) return readReply(text, draft);
    return draft.say("", draft.calls((text ?? content) || turn));
  }
  if (typeof content !== "string" && !Array.isArray(content)) {
    return draft.fault("its content is neither text nor a list of parts; write it as text");
  }
  if (role === "user") return readUser(content, draft, inText);
  if (role === "assistant") return readAssistant(turn, content, draft, inText);
  const text = typeof content === "string" ? content : textOfBlocks(content, draft);
  draft.messages.push({ role, content: inText ? readPrompt(text, draft) : text });
}
