/** Tools, calls and results that are written into a turn's text: Hermes', Glaive's, ToolACE's. */
import { isRecord, jsonEnd, withTagsEscaped } from "../../base/json.ts";
import { literalIn, literalsIn, pythonAsJson } from "../literal.ts";
import type { ToolCall } from "../trace.ts";
import type { TraceBuilder } from "./builder.ts";
import { withoutMarkup } from "./markup.ts";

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

/**
 * Replaces each pair of tags with "<tools>", so that the sentences about tags can be found and
 * removed. A pair with content also ends its line, which separates it from the next sentence.
 */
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

/** Moves the tool list out of a system turn into the builder, and returns the rest of the text. */
export function readPrompt(text: string, builder: TraceBuilder): string {
  const found = hermesPrompt(text) ?? listedAfter(text, GLAIVE_LIST) ?? listedAfter(text, ACE_LIST);
  if (!found) return text;
  builder.promptTools = [found.tools];
  builder.log.note(PROMPT_CUT);
  return found.rest;
}

/** `[get weather(city="Oslo"), now()]`, if it opens with a tool that the prompt lists. */
function bracketCalls(text: string, builder: TraceBuilder): ToolCall[] | undefined {
  if (!/^\[[^]*\)\]$/.test(text)) return;
  const names = (builder.promptTools ?? []).flatMap((list) => literalsIn(String(list)) ?? [])
    .map((tool) => Object(tool).name).filter((name) => typeof name === "string");
  const nameAt = (at: number) => names.find((name) => text.startsWith(`${name}(`, at));
  if (!nameAt(1)) return;
  const token = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|([^\s,=()[\]{}"'][^,=()[\]{}"']*)(=?)|[^]/y;
  const calls: ToolCall[] = [];
  for (let at = 1; at < text.length - 1;) {
    const name = nameAt(at);
    if (!name) return builder.badCall("it names a tool that the prompt doesn't list");
    token.lastIndex = at + name.length + 1;
    let members = "";
    for (let depth = 1, found; depth && (found = token.exec(text));) {
      const [whole, word, isKey] = found;
      depth += Number(/^[([{]$/.test(whole)) - Number(/^[)\]}]$/.test(whole));
      if (depth) members += isKey ? `${JSON.stringify(word.trim())}:` : whole;
    }
    calls.push(...builder.calls({ name, arguments: pythonAsJson(`{${members}}`) }));
    at = token.lastIndex || text.length;
    while (/[\s,]/.test(text[at] ?? "")) at++;
  }
  return calls;
}

/** Glaive puts the arguments' JSON between single quotes, and escapes none inside it. */
function glaiveCall(text: string, builder: TraceBuilder): ToolCall[] {
  const [, name, quoted] = text.match(/^\{"name": "([^"]*)", "arguments": '([^]*)'\s*\}$/) ?? [];
  return builder.calls(name ? { name, arguments: quoted } : text);
}

/** Adds an assistant's turn, with the calls that are written in its text. */
export function readReply(written: string, builder: TraceBuilder): void {
  const text = withTagsEscaped(withoutMarkup(written, builder), /<tool_?call>(\s|\\n)*/gi);
  const [prose, glaive] = text.split("<functioncall>");
  if (glaive) return builder.addReply(prose.trim(), glaiveCall(glaive.trim(), builder));
  if (!/<tool_?call>/i.test(text)) {
    const calls = bracketCalls(text.trim(), builder);
    return builder.addReply(calls ? "" : text, calls);
  }
  const [own, invented] = text.split("<tool_response>");
  if (invented) {
    builder.log.note("A result that the assistant made up is dropped, and what follows");
  }
  const { inside, outside } = tagged(own, "tool_?call");
  const parts = outside.map((part) => part.trim().replace(/^\\n$/, ""));
  if (parts.slice(1).some(Boolean)) builder.log.note("Text after a call is moved before it");
  builder.addReply(parts.filter(Boolean).join("\n"), inside.flatMap((call) => builder.calls(call)));
}

/** Adds the results between a turn's tags. False if it has none. */
export function readTaggedResults(text: string, builder: TraceBuilder): boolean {
  // LLaMA-Factory joins results with the tags between them, and leaves the outer two to the template.
  const isJoined = text.match(/<\/?tool_response>/)?.[0] === "</tool_response>" &&
    /<\/tool_response>\s*<tool_response>/.test(text);
  const { inside, outside } = tagged(isJoined ? `<tool_response>${text}` : text, "tool_response");
  if (inside.length && outside.some((part) => part.trim())) {
    builder.log.note("Text outside <tool_response> is dropped");
  }
  for (const result of inside) {
    const value = literalIn(result);
    builder.addResult(result, isRecord(value) && "content" in value ? value.name : undefined);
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
