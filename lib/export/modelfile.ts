/**
 * Ollama offers tools only to a model whose Go template mentions them. So one is made from the
 * training template: a marked conversation is rendered, and the text between the marks is kept.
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

/** As a Go string, where neither braces nor the Modelfile's triple quotes mean anything. */
const text = (value: string) => `{{- ${JSON.stringify(value)} }}`;

/** Ollama would respace a schema and drop keys, so the project's tools are written out as trained. */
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
  offered: ToolSpec[],
): string[] | undefined {
  const [head] = tokenizer.render([...system, user("MarkA")], offered).split("MarkA");
  const withSystem = (part: string) => part.split(SYSTEM.content).map(text).join("{{ .System }}");
  if (!offered.length) return [withSystem(head)];
  for (const part of [(tool: ToolSpec) => tool, (tool: ToolSpec) => tool.function]) {
    const listed = offered.map((tool) => RegExp.escape(dumps(part(tool), {})));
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
    `{{- .Content }}{{ $gap := "" }}{{ if .Content }}{{ $gap = "\\n" }}{{ end }}`,
    // Ollama learns a call's opener from the first plain text under this condition.
    `{{- if .ToolCalls }}{{ range .ToolCalls }}{{ $gap }}{{ $gap = "\\n" }}${OPENER}`,
    '{"name": "{{ .Function.Name }}", "arguments": {{ "{" }}{{ $comma := "" }}',
    "{{- range $key, $value := .Function.Arguments }}",
    '{{- $comma }}{{ json $key }}: {{ json $value }}{{ $comma = ", " }}{{ end }}{{ "}}" }}',
    `${CLOSER}{{ end }}{{ end }}{{ $last = .Role }}{{ end }}{{ end }}`,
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

export function modelfile(file: string, settings: ExportSettings): string {
  const template = goTemplate(settings);
  return [
    `FROM ./${file}`,
    `PARAMETER stop ${JSON.stringify(settings.tokenizer.endToken.text)}`,
    `PARAMETER num_ctx ${settings.contextLength}`,
    "PARAMETER temperature 0",
    // Its default penalises the very names and numbers that a call must copy.
    "PARAMETER repeat_penalty 1",
    template
      ? `TEMPLATE """${template}"""`
      : "# For tools, this model needs an Ollama that reads the Jinja template inside the GGUF.",
  ].join("\n") + "\n";
}
