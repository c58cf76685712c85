import { TooltutorError } from "../base/errors.ts";
import type { CallFormat } from "./call_format.ts";
import { probeFormat, probeQuirks, type Render } from "./probe.ts";
import type { TemplateQuirks } from "./turns.ts";

export interface TemplateSources {
  /** The model's own template. */
  template: string;
  /** The text of tool_aware.jinja. A template that was saved by training does without it. */
  prelude?: string;
}

export interface ChatTemplate {
  /** The model's own template. */
  original: string;
  /** The one in use, which is saved with the model. */
  source: string;
  /** Why the model's own could not be used as it is. Empty if it could. */
  faults: string[];
  format: CallFormat;
  quirks: TemplateQuirks;
}

const NO_THINKING =
  "{%- if enable_thinking is not defined -%}{%- set enable_thinking = false -%}{%- endif -%}";

/**
 * Fixes the date and turns thinking off inside the template, so that any program that loads the
 * model builds the same prompt.
 */
function pinned(template: string, today: string): string {
  const date = new Date(today); // midnight in UTC
  const [year, month, day] = today.split("-");
  const fields: Record<string, string> = {
    "%Y": year,
    "%m": month,
    "%d": day,
    "%B": date.toLocaleString("en-US", { month: "long", timeZone: "UTC" }),
    "%b": date.toLocaleString("en-US", { month: "short", timeZone: "UTC" }),
  };
  const dated = template.replace(
    /strftime_now\(((["']).*?\2)\)/g,
    (_, format: string) => format.replace(/%\w/g, (field) => fields[field] ?? field),
  );
  const thinks = dated.includes("enable_thinking") && !dated.includes(NO_THINKING);
  return thinks ? NO_THINKING + dated : dated;
}

/** The model's own template if it keeps tools; else the same one behind our tool-aware prelude. */
export function chooseTemplate(
  { template: original, prelude }: TemplateSources,
  renderWith: (source: string) => Render,
  today: string,
): ChatTemplate {
  const own = pinned(original, today);
  const { faults } = probeFormat(renderWith(own));
  const behindPrelude = (prelude ? [true, false] : [])
    .map((hasSystemRole) => `{%- set tt_has_system_role = ${hasSystemRole} -%}\n${prelude}${own}`);
  for (const source of faults.length ? behindPrelude : [own]) {
    const render = renderWith(source);
    const { format } = probeFormat(render);
    if (format) return { original, source, faults, format, quirks: probeQuirks(render) };
  }
  throw new TooltutorError(
    `This model's chat template can't carry tool calls: ${faults.join("; ")}. Choose another ` +
      "model, or put a chat_template.jinja that works in a copy of its folder.",
  );
}
