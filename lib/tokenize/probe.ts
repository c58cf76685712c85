/** Finds out what a template does by rendering marked conversations, as templates fail silently. */
import { dequal } from "dequal";
import { messageOf } from "../base/errors.ts";
import type { Message, ToolCall, ToolSpec } from "../traces/trace.ts";
import { type CallFormat, HERMES } from "./call_format.ts";
import { LLAMA } from "./llama_calls.ts";
import { MISTRAL } from "./mistral_calls.ts";
import type { TemplateQuirks } from "./turns.ts";
import { XML } from "./xml_calls.ts";

/** Renders a conversation; with `open`, it ends by opening the assistant's turn. */
export type Render = (messages: Message[], tools: ToolSpec[] | null, open: boolean) => string;

const FORMATS = [HERMES, XML, LLAMA, MISTRAL];

const MARKERS = {
  "tool description": "MarkDescription",
  "call name": "mark_name",
  "argument key": "mark_key",
  "argument value": "MarkValue",
  "result": "MarkResult",
};

// The probe's call uses other names than this tool. Otherwise they would appear in the tool list,
// and hide that a template drops the call.
const TOOLS: ToolSpec[] = [{
  type: "function",
  function: {
    name: "probe",
    description: MARKERS["tool description"],
    parameters: { type: "object", properties: { q: { type: "string", description: "q" } } },
  },
}];
const CALLED: ToolCall["function"] = {
  name: MARKERS["call name"],
  arguments: { [MARKERS["argument key"]]: MARKERS["argument value"] },
};
const QUESTION: Message = { role: "user", content: "Question" };

/** A question, a turn with a call for each of `ids`, and their results. */
function exchange(ids: (string | undefined)[] = ["markcall1"], content = ""): Message[] {
  const tool_calls = ids.map((id): ToolCall => ({ id, type: "function", function: CALLED }));
  return [
    QUESTION,
    { role: "assistant", content, tool_calls },
    ...ids.map((id): Message => ({ role: "tool", content: MARKERS.result, tool_call_id: id })),
  ];
}

/** The format of a template's calls, or else what it would lose or garble. */
export function probeFormat(render: Render): { format?: CallFormat; faults: string[] } {
  try {
    const whole = render([...exchange(), { role: "assistant", content: "Answer" }], TOOLS, false);
    const lost = Object.entries(MARKERS).filter(([, marker]) => !whole.includes(marker));
    if (lost.length) return { faults: lost.map(([part]) => `it drops the ${part}`) };
    const prompt = render([QUESTION], TOOLS, true);
    const called = render(exchange().slice(0, 2), TOOLS, false);
    const format = FORMATS.find(({ opener, parse }) =>
      called.startsWith(prompt + opener) &&
      dequal(parse(called.slice(prompt.length), TOOLS).calls[0]?.function, CALLED)
    );
    const unknown = "its calls don't follow the prompt in a format that Tooltutor reads";
    return { format, faults: format ? [] : [unknown] };
  } catch (error) {
    return { faults: [`it fails on a tool call (${messageOf(error)})`] };
  }
}

export function probeQuirks(render: Render): TemplateQuirks {
  /** How often the marker is written: never, if the template refuses the conversation. */
  const times = (marker: string, messages: Message[], tools: ToolSpec[] | null = TOOLS) => {
    try {
      return render(messages, tools, true).split(marker).length - 1;
    } catch {
      return 0;
    }
  };
  const value = MARKERS["argument value"];
  const system: Message = { role: "system", content: "MarkSystem" };
  return {
    needsCallIds: !times(value, exchange([undefined])),
    oneCallATurn: times(value, exchange(["markcall1", "markcall2"])) < 2,
    dropsProseBesideCalls: !times("MarkProse", exchange(undefined, "MarkProse")),
    dropsSystemAfterCalls: !times(system.content, [system, ...exchange()]),
    needsToolList: !times(QUESTION.content, [QUESTION], null),
  };
}
