import { count } from "../display/format.ts";
import { tag, TINT } from "../display/html.ts";
import { table } from "../display/table.ts";
import { prose, stack, View, Viewable } from "../display/view.ts";
import type { Rate } from "../eval/statistics.ts";
import type { Pushed } from "./hub.ts";
import type { ExportRecord, Outcome } from "./record.ts";

/** The least agreement, in any class, that passes without a warning. */
export const ENOUGH_AGREEMENT = 0.97;
const DISAGREEMENTS_SHOWN = 10;

const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
const short = (text: string) => text.replace(/\s+/g, " ").replace(/^(.{50}).+/u, "$1…");
const describe = ({ decision, fault }: Outcome) =>
  short(fault ? `${decision}: ${fault}` : decision);

function agreementRow([name, { value, interval, n }]: [string, Rate]) {
  return {
    "right decision": name,
    "rows": n,
    "agree": Math.round(value * n),
    "share (95% interval)": `${percent(value)} (${interval.map(percent).join("–")})`,
  };
}

/** A finished export, and what the check found. */
export class ExportedModel extends Viewable {
  constructor(
    readonly folder: string,
    readonly record: ExportRecord,
    /** How to run it. */
    readonly usage: string[],
    /** Where it is on the Hub, after a push. */
    readonly pushed?: Pushed,
  ) {
    super();
  }

  /** Reasons not to ship it as it is. */
  get warnings(): string[] {
    const { classes, other_prompts, runner } = this.record.agreement;
    const low = Object.entries(classes).filter(([, { value }]) => value < ENOUGH_AGREEMENT)
      .map(([name, { value }]) => `${name} (${percent(value)})`);
    return [
      low.length &&
      `LOW AGREEMENT: under ${percent(ENOUGH_AGREEMENT)} on ${low.join(", ")}. Read the rows ` +
        "that disagree, and try a higher --precision before you ship this.",
      other_prompts?.length &&
      `OTHER PROMPTS: ${runner} builds other token ids than training did for ` +
        `${count(other_prompts.length)} of the rows, such as ${other_prompts[0]}.`,
    ].filter((line) => typeof line === "string");
  }

  /** Agreement with the merged model, for each right decision. */
  agreement(): View {
    const { classes, overall, runner } = this.record.agreement;
    const rows = [...Object.entries(classes), ["all", overall] as [string, Rate]];
    const title = `Greedy decisions that equal the merged model's, as run by ${runner}`;
    return table(rows.map(agreementRow), { title });
  }

  /** The rows on which the export decides differently. */
  disagreements(limit = DISAGREEMENTS_SHOWN): View {
    const rows = this.record.agreement.disagreements.map(({ id, question, merged, exported }) => (
      { id, question: short(question), merged: describe(merged), exported: describe(exported) }
    ));
    return table(rows, { title: "Rows that disagree", limit });
  }

  view(): View {
    const { kind, precision, job, files, agreement } = this.record;
    const { disagreements, n_seen_in_training: seen } = agreement;
    const { pushed } = this;
    const sizes = Object.entries(files).map(([file, bytes]) => ({ file, bytes }));
    const warningStyle = `padding:4px 8px;font-weight:bold;background:${TINT.amber}`;
    return stack([
      table(sizes, { title: `${this.folder}: job ${job} as ${kind} (${precision})` }),
      this.agreement(),
      ...disagreements.length ? [this.disagreements()] : [],
      prose([
        ...seen ? [`The model was trained on ${count(seen)} of these rows.`] : [],
        kind === "onnx"
          ? "The check decodes greedily. tooltutor/runtime applies chat's threshold."
          : "An export decodes greedily. It does not carry chat's threshold, so it may call more often.",
        ...pushed ? [`Pushed to ${pushed.url} (${pushed.private ? "private" : "public"}).`] : [],
        ...kind === "hub" && !pushed ? ["A dry run: nothing was pushed."] : [],
      ]),
      prose(["To run it:", ...this.usage.map((line) => `  ${line}`)]),
      ...this.warnings.map((line) => new View(line, tag("div", warningStyle, line))),
    ]);
  }
}
