/**
 * Ollama's Modelfile. Before 0.30, Ollama can't read the GGUF's template and needs one in Go. That
 * is derived from the training template: a conversation of placeholders ("MarkA", "MarkB" and so
 * on) is rendered, and the text between the placeholders becomes the Go template's fixed text.
 */
import { CLOSER, HERMES, OPENER } from "../tokenize/call_format.ts";
import { dumps } from "../tokenize/python_text.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import type { Message, ToolSpec } from "../traces/trace.ts";
import type { ExportSettings } from "./format.ts";

const SYSTEM: Message = { role: "system", content: "MarkSystem" };
const user = (content: string): Message => ({ role: "user", content });
const MARKED_TOOLS = ["first", "second"].map((name): ToolSpec => (
  { type: "function", function: { name, description: "Mark", parameters: { type: "object" } } }
));
const MARKED_TURNS: Message[] = [
  user("MarkA"),
  { role: "assistant", content: "MarkB" },
  user("MarkC"),
  {
    role: "assistant",
    content: "",
    tool_calls: MARKED_TOOLS.map(({ type, function: { name } }) => (
      { type, function: { name, arguments: {} } }
    )),
  },
  { role: "tool", content: "MarkD" },
  { role: "tool", content: "MarkE" },
  { role: "assistant", content: "MarkF" },
  user("MarkG"),
];

/** Fixed text, as a Go string, so that braces and the Modelfile's triple quotes in it are safe. */
const text = (value: string) => `{{- ${JSON.stringify(value)} }}`;

/** Ollama respaces a schema and drops keys, so the trained tools are written out whole. */
function toolList(tools: ToolSpec[], part: (tool: ToolSpec) => object, between: string): string[] {
  const isWhole = part(MARKED_TOOLS[0]) === MARKED_TOOLS[0];
  return [
    `{{- range $at, $tool := .Tools }}{{ if $at }}${text(between)}{{ end }}`,
    "{{- if false }}",
    ...tools.flatMap((tool) => {
      const [name, about] = [tool.function.name, tool.function.description]
        .map((value) => JSON.stringify(value));
      return [
        `{{- else if and (eq .Function.Name ${name}) (eq .Function.Description ${about}) }}`,
        text(dumps(part(tool), {})),
      ];
    }),
    `{{- else }}{{ json ${isWhole ? "." : ".Function"} }}{{ end }}{{ end }}`,
  ];
}

/** What comes before the first question. Undefined if the tools are not plain JSON there. */
function opening(
  { tokenizer, tools }: ExportSettings,
  system: Message[],
  shown: ToolSpec[],
): string[] | undefined {
  const [head] = tokenizer.render([...system, user("MarkA")], shown).split("MarkA");
  const withSystem = (part: string) => part.split(SYSTEM.content).map(text).join("{{ .System }}");
  if (!shown.length) return [withSystem(head)];
  for (const part of [(tool: ToolSpec) => tool, (tool: ToolSpec) => tool.function]) {
    const listed = shown.map((tool) => RegExp.escape(dumps(part(tool), {})));
    const [before, between, after] = head.split(new RegExp(listed.join("|")));
    if (after === undefined) continue;
    return [withSystem(before), ...toolList(tools, part, between), withSystem(after)];
  }
}

function turns(tokenizer: ChatTokenizer): string[] {
  const open = (count: number) =>
    tokenizer.render(MARKED_TURNS.slice(0, count), [], { open: true });
  const whole = open(MARKED_TURNS.length);
  const between = (from: string, to: string) => text(whole.split(to)[0].split(from).at(-1)!);
  return [
    '{{- $last := "" }}{{ range .Messages }}{{ if ne .Role "system" }}',
    '{{- if eq $last "" }}',
    `{{- else if eq .Role "user" }}${between("MarkB", "MarkC")}`,
    `{{- else if eq $last "user" }}${between("MarkA", "MarkB")}`,
    `{{- else if eq $last "assistant" }}${between(CLOSER, "MarkD")}`,
    `{{- else if eq .Role "tool" }}${between("MarkD", "MarkE")}`,
    `{{- else }}${between("MarkE", "MarkF")}{{ end }}`,
    `{{- .Content }}{{ $left := .ToolCalls }}{{ if and .Content $left }}${text("\n")}{{ end }}`,
    // Ollama takes the first plain text under `if .ToolCalls` as the marker that starts a call.
    `{{- if .ToolCalls }}{{ range .ToolCalls }}${OPENER}`,
    '{"name": "{{ .Function.Name }}", "arguments": {{ "{" }}{{ $comma := "" }}',
    "{{- range $key, $value := .Function.Arguments }}",
    '{{- $comma }}{{ json $key }}: {{ json $value }}{{ $comma = ", " }}{{ end }}{{ "}}" }}',
    `${CLOSER}{{ $left = slice $left 1 }}{{ if $left }}${text("\n")}{{ end }}{{ end }}{{ end }}`,
    "{{- $last = .Role }}{{ end }}{{ end }}",
    `{{- if eq $last "tool" }}${text(open(6).split("MarkE")[1])}`,
    `{{- else }}${text(whole.split("MarkG")[1])}{{ end }}`,
  ];
}

function goTemplate(settings: ExportSettings): string | undefined {
  if (settings.tokenizer.format !== HERMES) return;
  const lines = [
    "{{- if and .System .Tools }}",
    opening(settings, [SYSTEM], MARKED_TOOLS),
    "{{- else if .Tools }}",
    opening(settings, [], MARKED_TOOLS),
    "{{- else if .System }}",
    opening(settings, [SYSTEM], []),
    "{{- else }}",
    opening(settings, [], []),
    "{{- end }}",
    turns(settings.tokenizer),
  ];
  return lines.includes(undefined) ? undefined : lines.flat().join("\n");
}

/**
 * Go sorts a call's arguments, so the GGUF's template is the better one. A newer Ollama takes that
 * unless it finds these words in the Go template, so they are spelled another way.
 */
const yieldingToGguf = (template: string) =>
  template.replaceAll('eq .Role "tool"', 'eq "tool" .Role')
    .replaceAll("tool_response", "tool\\u005fresponse");

export function modelfile(file: string, settings: ExportSettings): string {
  const template = goTemplate(settings);
  return [
    `FROM ./${file}`,
    `PARAMETER stop ${JSON.stringify(settings.tokenizer.endToken.text)}`,
    `PARAMETER num_ctx ${settings.contextLength}`,
    "PARAMETER temperature 0",
    // Ollama's default penalty would discourage the names and numbers that a call must copy.
    "PARAMETER repeat_penalty 1",
    template
      ? `TEMPLATE """${yieldingToGguf(template)}"""`
      : "# This model needs Ollama 0.30 or later, which reads the template inside the GGUF.",
  ].join("\n") + "\n";
}
