/** Where rows are lost on the way from the decision to the answer. */
import { html, tag } from "../../display/html.ts";
import { View } from "../../display/view.ts";
import type { VerdictCounts } from "../metrics.ts";
import { VERDICTS } from "../verdict.ts";
import { labelOf, titleOf } from "./format.ts";

/** What is left once each verdict in turn has taken its rows. */
const STAGES = ["right decision", "valid call", "right arguments", "done"];
const BAR_LENGTH = 30;

/** Bars of plain HTML, which need no chart library and so draw in any notebook or page. */
export function lossesView(model: string, verdicts: VerdictCounts): View {
  const total = VERDICTS.reduce((sum, name) => sum + verdicts[name], 0);
  let left = total;
  const stages = STAGES.map((stage, at) => {
    const lost = verdicts[VERDICTS[at]];
    left -= lost;
    return {
      stage,
      left,
      lost,
      note: lost ? `${left}, after ${lost} ${labelOf(VERDICTS[at])}` : `${left}`,
    };
  });
  const blocks = (rows: number) => Math.round(BAR_LENGTH * rows / total);
  const lines = stages.map(({ stage, left, lost, note }) => {
    const bar = "█".repeat(blocks(left)).padEnd(blocks(left + lost), "░");
    return `${stage.padEnd(16)}${bar.padEnd(BAR_LENGTH)} ${note}`;
  });
  const part = (rows: number, colour: string) =>
    tag("div", `width:${(100 * rows / total).toFixed(1)}%;height:16px;background:${colour}`, "");
  const bars = stages.map(({ stage, left, lost, note }) =>
    tag("div", "display:flex;margin:3px 0;font-size:12px", [
      tag("div", "width:26%", stage),
      tag("div", "display:flex;width:34%;background:#8882", [
        part(left, "#3a9d62"),
        part(lost, "#dd5a5a"),
      ]),
      tag("div", "width:40%;padding-left:6px", note),
    ])
  );
  const title = `${titleOf(model)}: how many of ${total} rows get how far`;
  return new View([title, ...lines].join("\n"), html`${tag("b", "", title)}${bars}`);
}
