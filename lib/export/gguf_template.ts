/**
 * The chat template inside a GGUF, which llama-server and Ollama both run. They change what a
 * template is given, so the training template gets some lines in front that change it back.
 */
import { isRecord } from "../base/json.ts";
import { dumps } from "../tokenize/python_text.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { ExportSettings } from "./format.ts";

/** Ollama drops keywords such as `minimum` and reorders the rest. The outline is what it keeps. */
const RESTORE_TOOLS = `
{%- macro tt_outline(function) -%}
  {{ function.name }} {{ function.description or '' }} {{ function.parameters.required or '' }}
  {%- for name, schema in (function.parameters.properties or {}).items() if schema is mapping %}
    {{ name }} {{ schema.description or '' }} {{ schema.enum or '' }}
    {{- schema.type if schema.type is string else '' }}
  {%- endfor -%}
{%- endmacro -%}
{%- if tools is defined and tools -%}
  {%- set tt_list = namespace(tools=[], tool=none) -%}
  {%- for sent in tools -%}
    {%- set tt_list.tool = sent -%}
    {%- for trained in tt_trained if trained.function.name == sent.function.name -%}
      {%- if tt_outline(trained.function) == tt_outline(sent.function) -%}
        {%- set tt_list.tool = trained -%}
      {%- endif -%}
    {%- endfor -%}
    {%- set tt_list.tools = tt_list.tools + [tt_list.tool] -%}
  {%- endfor -%}
  {%- set tools = tt_list.tools -%}
{%- endif -%}`;

/** For a template that takes one call a turn: each further call goes just before its result. */
const SPLIT_CALLS = `
{%- set tt_split = namespace(turns=[], calls=[]) -%}
{%- for message in messages -%}
  {%- if message.tool_calls -%}
    {%- set tt_split.calls = message.tool_calls -%}
  {%- endif -%}
  {%- if tt_split.calls and (message.tool_calls or messages[loop.index0 - 1].role == message.role) -%}
    {%- set turn = {'role': 'assistant', 'content': '', 'tool_calls': tt_split.calls[:1]} -%}
    {%- set tt_split.turns = tt_split.turns + [turn] -%}
    {%- set tt_split.calls = tt_split.calls[1:] -%}
  {%- endif -%}
  {%- set tt_split.turns = tt_split.turns + ([] if message.tool_calls else [message]) -%}
{%- endfor -%}
{%- set messages = tt_split.turns -%}`;

/** For a template that needs ids of nine characters, which Ollama's clients don't send. */
const NUMBER_CALLS = `
{%- set tt_ids = namespace(turns=[], calls=[], results=0, total=0) -%}
{%- for message in messages -%}
  {%- if message.tool_calls -%}
    {%- set tt_ids.calls = [] -%}
    {%- set tt_ids.results = 0 -%}
    {%- for call in message.tool_calls -%}
      {%- set number = 'call' ~ ((100000 + tt_ids.total) | string)[1:] -%}
      {%- set id = call.id if (call.id or '') | length == 9 else number -%}
      {%- set tt_ids.calls = tt_ids.calls + [{'id': id, 'function': call.function}] -%}
      {%- set tt_ids.total = tt_ids.total + 1 -%}
    {%- endfor -%}
    {%- set turn = {'role': 'assistant', 'content': '', 'tool_calls': tt_ids.calls} -%}
  {%- elif message.role == 'tool' and (message.tool_call_id or '') | length != 9 -%}
    {%- set id = tt_ids.calls[tt_ids.results].id -%}
    {%- set turn = {'role': 'tool', 'content': message.content, 'tool_call_id': id} -%}
    {%- set tt_ids.results = tt_ids.results + 1 -%}
  {%- else -%}
    {%- set turn = message -%}
  {%- endif -%}
  {%- set tt_ids.turns = tt_ids.turns + [turn] -%}
{%- endfor -%}
{%- set messages = tt_ids.turns -%}`;

/** A value as Jinja source. llama.cpp reads no \u escape and no exponent. */
function literal(value: unknown): string {
  if (typeof value === "string") return `"${value.replace(/["\\]/g, "\\$&")}"`;
  if (typeof value === "number") {
    return /e/.test(dumps(value)) ? `("${value}" | float)` : `${value}`;
  }
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (!isRecord(value)) return String(value ?? "none");
  return `{ ${Object.entries(value).map((entry) => entry.map(literal).join(": ")).join(", ")} }`;
}

/** Both programs turn thinking on and give today's date, where training did neither. */
function pinnedVariables(tokenizer: ChatTokenizer): Record<string, unknown> {
  const prompt = tokenizer.render([{ role: "user", content: "Q" }]);
  const date_string = tokenizer.template.source.matchAll(/date_string = "([^"]+)"/g)
    .map(([, date]) => date).find((date) => prompt.includes(date));
  return { enable_thinking: false, ...date_string && { date_string } };
}

export function ggufTemplate({ tokenizer, tools }: ExportSettings): string {
  const variables = Object.entries({ ...pinnedVariables(tokenizer), tt_trained: tools })
    .map(([name, value]) => `{%- set ${name} = ${literal(value)} -%}`);
  const { source, quirks } = tokenizer.template;
  return [
    variables.join("\n"),
    RESTORE_TOOLS,
    quirks.oneCallATurn ? SPLIT_CALLS : "",
    quirks.needsCallIds ? NUMBER_CALLS : "",
    source,
  ].join("");
}
