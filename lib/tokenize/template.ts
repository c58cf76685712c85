import { isDeepStrictEqual } from "node:util";
import { messageOf, TooltutorError } from "../config/errors.ts";
import { packagePath } from "../config/files.ts";
import type { Message, ToolCall, ToolSpec } from "../traces/trace.ts";
import { OPENER, parseReply } from "./call_format.ts";

/** Renders a conversation; with `open`, it ends by opening the assistant's turn. */
export type Render = (
  template: string,
  messages: Message[],
  tools: ToolSpec[],
  open: boolean,
) => string;

export interface ChatTemplate {
  /** The model's own template. */
  original: string;
  /** The one in use, which is saved with the model. */
  source: string;
  /** Why the model's own could not be used as it is. Empty if it could. */
  faults: string[];
}

const MARKERS = {
  "tool description": "MarkDescription",
  "call name": "mark_name",
  "argument key": "mark_key",
  "argument value": "MarkValue",
  "result": "MarkResult",
};

// The call names neither this tool nor its parameter, or the list would hide a dropped call.
const PROBE_TOOLS: ToolSpec[] = [{
  type: "function",
  function: {
    name: "probe",
    description: MARKERS["tool description"],
    parameters: { type: "object", properties: { q: { type: "string", description: "q" } } },
  },
}];
const PROBE_CALL: ToolCall["function"] = {
  name: MARKERS["call name"],
  arguments: { [MARKERS["argument key"]]: MARKERS["argument value"] },
};
const PROBE: Message[] = [
  { role: "user", content: "Question" },
  { role: "assistant", content: "", tool_calls: [{ type: "function", function: PROBE_CALL }] },
  { role: "tool", content: MARKERS.result },
  { role: "assistant", content: "Answer" },
];

/** What a template would lose or garble. Found by rendering, since templates fail silently. */
export function probeTemplate(template: string, render: Render): string[] {
  try {
    const whole = render(template, PROBE, PROBE_TOOLS, false);
    const lost = Object.entries(MARKERS).filter(([, marker]) => !whole.includes(marker));
    if (lost.length) return lost.map(([part]) => `it drops the ${part}`);
    const prompt = render(template, PROBE.slice(0, 1), PROBE_TOOLS, true);
    const called = render(template, PROBE.slice(0, 2), PROBE_TOOLS, false);
    const readBack = parseReply(called.slice(prompt.length)).calls[0]?.function;
    if (called.startsWith(prompt + OPENER) && isDeepStrictEqual(readBack, PROBE_CALL)) return [];
    return [`its calls are not ${OPENER} blocks of JSON that follow the prompt`];
  } catch (error) {
    return [`it fails on a tool call (${messageOf(error)})`];
  }
}

const NO_THINKING =
  "{%- if enable_thinking is not defined -%}{%- set enable_thinking = false -%}{%- endif -%}";

/** Writes the date and "no thinking" into the template, so every runtime builds our prompt. */
function pinned(template: string, today: string): string {
  const date = Temporal.PlainDate.from(today);
  const [year, month, day] = today.split("-");
  const fields: Record<string, string> = {
    "%Y": year,
    "%m": month,
    "%d": day,
    "%B": date.toLocaleString("en-US", { month: "long" }),
    "%b": date.toLocaleString("en-US", { month: "short" }),
  };
  const dated = template.replace(
    /strftime_now\(((["']).*?\2)\)/g,
    (_, format: string) => format.replace(/%\w/g, (field) => fields[field] ?? field),
  );
  const thinks = dated.includes("enable_thinking") && !dated.includes(NO_THINKING);
  return thinks ? NO_THINKING + dated : dated;
}

/** The model's own template if it keeps tools; else the same one behind our tool-aware prelude. */
export function chooseTemplate(original: string, render: Render, today: string): ChatTemplate {
  const own = pinned(original, today);
  const faults = probeTemplate(own, render);
  if (!faults.length) return { original, source: own, faults };
  const prelude = Deno.readTextFileSync(packagePath("lib/tokenize/tool_aware.jinja"));
  for (const hasSystemRole of [true, false]) {
    const source = `{%- set tt_has_system_role = ${hasSystemRole} -%}\n${prelude}${own}`;
    if (!probeTemplate(source, render).length) return { original, source, faults };
  }
  throw new TooltutorError(
    `This model's chat template can't carry tool calls: ${faults.join("; ")}. Choose another ` +
      "model, or put a chat_template.jinja that works in a copy of its folder.",
  );
}
