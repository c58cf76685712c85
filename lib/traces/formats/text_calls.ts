/** Tools, calls and results that are written into a turn's text: Hermes', Glaive's, ToolACE's. */
import { isRecord, jsonEnd } from "../../base/json.ts";
import { literalIn, literalsIn, pythonAsJson } from "../literal.ts";
import type { ToolCall } from "../trace.ts";
import { THINKING_DROPPED } from "./blocks.ts";
import type { Draft } from "./draft.ts";

const PROMPT_CUT = "The tool list and how to write a call are taken out of the system turn, " +
  "as the model's template writes its own";
const ABOUT_TAGS = /<\/?tools?(_\w+)?>|pydantic model json schema|^# Tools$/i;
const GLAIVE_LIST = /,? with access to the following functions\. Use them if required -/;
const ACE_LIST = /Here is a list of functions in JSON format that you can invoke[:.]\s*/;

/** The text inside each pair of tags, and the text around them. A last tag may be left open. */
function tagged(text: string, name: string): { inside: string[]; outside: string[] } {
  const [before, ...parts] = text.split(new RegExp(`<${name}>`, "i"));
  const pairs = parts.map((part) => part.split(new RegExp(`</${name}>`, "i")));
  return {
    // Hermes' own files have a backslash and an n where a line should end.
    inside: pairs.map(([inside]) => inside.trim().replace(/^\\n|\\n$/g, "").trim()),
    outside: [before, ...pairs.map(([, ...after]) => after.join(""))],
  };
}

/** Leaves a mark for each pair of tags. A pair with something in it ends the sentence before it. */
function marked(text: string, name: string): string {
  const { inside, outside } = tagged(text, name);
  return inside.map((part, at) => `${outside[at].trimEnd()} <tools>${part && "\n"}`).join("") +
    outside.at(-1);
}

function hermesPrompt(text: string): { tools: string; rest: string } | undefined {
  const tools = tagged(text, "tools").inside.find((part) => /^[[{]/.test(part));
  if (!tools) return;
  const prose = marked(marked(text, "tools"), "tool_call");
  const lines = prose.split("\n").map((line) =>
    line.split(/(?<=[.!?]) /).filter((sentence) => !ABOUT_TAGS.test(sentence)).join(" ").trim()
  );
  return { tools, rest: lines.filter(Boolean).join("\n") };
}

function listedAfter(text: string, lead: RegExp): { tools: string; rest: string } | undefined {
  const found = text.match(lead);
  if (!found) return;
  const list = text.slice(found.index! + found[0].length).trim();
  const before = text.slice(0, found.index).trim();
  // After its list, ToolACE only tells how to write a call.
  if (lead === ACE_LIST) return { tools: list.slice(0, jsonEnd(list)), rest: before };
  return { tools: list, rest: `${before}.` };
}

/** A system turn less its tool list, which goes to the draft. */
export function readPrompt(text: string, draft: Draft): string {
  const found = hermesPrompt(text) ?? listedAfter(text, GLAIVE_LIST) ?? listedAfter(text, ACE_LIST);
  if (!found) return text;
  draft.promptTools = [found.tools];
  draft.log.note(PROMPT_CUT);
  return found.rest;
}

/** `[get weather(city="Oslo"), now()]`, if it opens with a tool that the prompt lists. */
function bracketCalls(text: string, draft: Draft): ToolCall[] | undefined {
  if (!/^\[[^]*\)\]$/.test(text)) return;
  const names = (draft.promptTools ?? []).flatMap((list) => literalsIn(String(list)) ?? [])
    .map((tool) => Object(tool).name).filter((name) => typeof name === "string");
  const nameAt = (at: number) => names.find((name) => text.startsWith(`${name}(`, at));
  if (!nameAt(1)) return;
  const token = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|([^\s,=()[\]{}"'][^,=()[\]{}"']*)(=?)|[^]/y;
  const calls: ToolCall[] = [];
  for (let at = 1; at < text.length - 1;) {
    const name = nameAt(at);
    if (!name) return draft.badCall("it names a tool that the prompt doesn't list");
    token.lastIndex = at + name.length + 1;
    let members = "";
    for (let depth = 1, found; depth && (found = token.exec(text));) {
      const [whole, word, isKey] = found;
      depth += Number(/^[([{]$/.test(whole)) - Number(/^[)\]}]$/.test(whole));
      if (depth) members += isKey ? `${JSON.stringify(word.trim())}:` : whole;
    }
    calls.push(...draft.calls({ name, arguments: pythonAsJson(`{${members}}`) }));
    at = token.lastIndex || text.length;
    while (/[\s,]/.test(text[at] ?? "")) at++;
  }
  return calls;
}

/** Glaive puts the arguments' JSON between single quotes, and escapes none inside it. */
function glaiveCall(text: string, draft: Draft): ToolCall[] {
  const [, name, quoted] = text.match(/^\{"name": "([^"]*)", "arguments": '([^]*)'\s*\}$/) ?? [];
  return draft.calls(name ? { name, arguments: quoted } : text);
}

export function withoutThinking(text: string, { log }: Draft): string {
  const [, name] = text.match(/^\s*<(think|thinking|scratch_pad)>/) ?? [];
  const end = name ? text.indexOf(`</${name}>`) : -1;
  if (end < 0) return text;
  log.note(THINKING_DROPPED);
  return text.slice(end + `</${name}>`.length).trimStart();
}

/** Adds an assistant's turn, with the calls that its text spells. */
export function readReply(written: string, draft: Draft): void {
  const text = withoutThinking(written, draft);
  const [prose, glaive] = text.split("<functioncall>");
  if (glaive) return draft.say(prose.trim(), glaiveCall(glaive.trim(), draft));
  if (!/<tool_?call>/i.test(text)) {
    const calls = bracketCalls(text.trim(), draft);
    return draft.say(calls ? "" : text, calls);
  }
  const [own, invented] = text.split("<tool_response>");
  if (invented) draft.log.note("A result that the assistant made up is dropped, and what follows");
  const { inside, outside } = tagged(own, "tool_?call");
  const parts = outside.map((part) => part.trim().replace(/^\\n$/, ""));
  if (parts.slice(1).some(Boolean)) draft.log.note("Text after a call is moved before it");
  draft.say(parts.filter(Boolean).join("\n"), inside.flatMap((call) => draft.calls(call)));
}

/** Adds the results between a turn's tags. False if it has none. */
export function readTaggedResults(text: string, draft: Draft): boolean {
  const { inside, outside } = tagged(text, "tool_response");
  if (inside.length && outside.some((part) => part.trim())) {
    draft.log.note("Text outside <tool_response> is dropped");
  }
  for (const result of inside) {
    const value = literalIn(result);
    draft.answer(result, isRecord(value) && "content" in value ? value.name : undefined);
  }
  return inside.length > 0;
}

/** Glaive keeps a whole conversation as one text, with a speaker's name before each turn. */
export function glaiveTurns(chat: string): { from: string; value: string }[] {
  const [, ...parts] = chat.split(
    /(?:^|\n|(?<=<\|endoftext\|> ?))(USER|ASSISTANT|FUNCTION RESPONSE): /,
  );
  return parts.flatMap((speaker, at) =>
    at % 2 ? [] : {
      from: speaker === "FUNCTION RESPONSE" ? "tool" : speaker,
      value: parts[at + 1].trim().replace(/<\|endoftext\|>$/, "").trim(),
    }
  );
}
