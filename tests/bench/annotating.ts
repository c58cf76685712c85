import { Command } from "commander";
import { packagePath, writeText } from "../../lib/base/files.ts";
import { withInterval } from "../../lib/eval/report/format.ts";
import { rate } from "../../lib/eval/statistics.ts";
import { table } from "../../lib/mod.ts";
import { ANNOTATOR } from "../../lib/toolformer/annotate.ts";
import { failed } from "../../lib/toolformer/task.ts";
import { newProject, tt } from "../helpers.ts";
import { DEV, MILES, TEST, TODAY } from "./sentences.ts";

const { model, dev } = new Command("bench:annotate")
  .description("Runs `tt annotate` on sentences that are in no prompt.")
  .option("--model <spec>", "local or hosted", ANNOTATOR)
  .option("--dev", "use the sentences that prompts may be developed on")
  .parse(Deno.args, { from: "user" }).opts();
const { config, project } = await newProject({ project: { paths_from: "config", today: TODAY } });

const holds = ({ task, holds }, { result }) =>
  ["Calculator", "Kilometres"].includes(task)
    ? result === holds
    : new RegExp(`\\b${RegExp.escape(holds)}\\b`, "i").test(result);

async function measure(title, rows) {
  const input = rows.map((row) => row.text).join("\n");
  const began = performance.now();
  const ran = await tt(["annotate", "-", "--json", "--model", model, "--config", config], {
    input,
  });
  if (ran.code) throw new Error(ran.stderr);
  const marked = JSON.parse(ran.stdout).pieces.map(({ task, calls }, at) => {
    const routed = task === rows[at].task;
    const right = routed && calls.length > 0 &&
      calls.every((call) => !failed(call) && holds(rows[at], call));
    if (!routed || (task && !right)) console.error(rows[at].text, task, JSON.stringify(calls));
    return { task: rows[at].task, routed, right };
  });
  const share = (some, mark) =>
    some.length ? withInterval(rate(some.filter((row) => row[mark]).length, some.length)) : "–";
  const groups = [...Map.groupBy(marked, (row) => row.task ?? "none"), ["all", marked]];
  console.log(table(
    groups.map(([task, some]) => ({
      task,
      "sentences": some.length,
      "routed rightly": share(some, "routed"),
      "right call": share(some.filter((row) => row.task), "right"),
    })),
    { title: `${title}: ${model}, ${Math.round((performance.now() - began) / 1000)} s` },
  ));
}

await measure("The built-in tasks", dev ? DEV : TEST);
if (!dev) {
  const lesson = Deno.readTextFileSync(packagePath("notebooks/02_inline_calls.ipynb"));
  const code = JSON.parse(lesson).cells.flatMap((cell) => cell.source).join("");
  await writeText(project.path("tasks/kilometres.ts"), code.match(/`(export default [^`]+)`/)[1]);
  await measure("With the lesson's task", [...TEST, ...MILES]);
}
