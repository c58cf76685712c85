/** A model that was trained on a sheet, on rows that it never met: `deno task bench:sheet`. */
import { Command } from "commander";
import { isDeepStrictEqual } from "node:util";
import { writeJsonLines } from "../../lib/base/files.ts";
import { ASK, DECLINE, needsCall } from "../../lib/data/decisions.ts";
import { withInterval } from "../../lib/eval/report/format.ts";
import { rate } from "../../lib/eval/statistics.ts";
import { evaluate, openProject } from "../../lib/mod.ts";
import { callsOf } from "../../lib/traces/trace.ts";
import { sharedPath } from "../helpers.ts";

const { config, sheet, clinc, dev, constrain, model } = new Command("bench:sheet")
  .requiredOption("--config <file>", "the project's config")
  .option("--sheet <file>", "requests with their right calls, or with ask or decline")
  .option("--clinc <n>", "also so many requests of each banking and car intent of CLINC150", Number)
  .option("--dev", "take those from CLINC150's train part")
  .option("--constrain <how>", "chat.constrain")
  .option("--model <name>", "the model to score", "tuned")
  .parse(Deno.args, { from: "user" }).opts();

const project = await openProject({ config, overrides: { chat: { constrain } } });

async function score(name, file, options) {
  const output = project.output("sheet", name);
  const run = { models: [model], benchmark: `local:${file}`, output, resume: true, ...options };
  const { rows, summary } = await evaluate(project, run);
  for (const { why, ids } of summary.excluded) console.log(`${ids.length} left out, as ${why}`);
  return rows[model];
}

function say(label, rows, holds) {
  const share = rate(rows.filter(holds).length, rows.length);
  if (rows.length) console.log(`${label}: ${withInterval(share)} of ${rows.length}`);
}

const madeBy = (row) => (row.trajectory ?? []).flatMap(callsOf).map((call) => call.function);
const callsNothing = (row) => !needsCall(row.decision);

if (sheet) {
  const rows = await score(project.config.chat.constrain, sheet);
  const calls = rows.filter((row) => needsCall(row.expected));
  say("right tool", calls, (row) => row.decision === row.expected);
  say("valid call", calls, (row) => row.verdict !== "malformed");
  say("done, which forgives case and spacing", calls, (row) => row.verdict === "done");
  say("exactly right", calls, (row) => isDeepStrictEqual(madeBy(row), row.gold_calls));
  say("asks", rows.filter((row) => row.expected === ASK), (row) => row.decision === ASK);
  say("no call where no tool fits", rows.filter((row) => row.expected === DECLINE), callsNothing);
}

if (clinc) {
  const read = (name) => JSON.parse(Deno.readTextFileSync(sharedPath(`clinc150/${name}.json`)));
  const { banking, auto_and_commute } = read("domains");
  const byIntent = Map.groupBy(read("data_full")[dev ? "train" : "test"], ([, intent]) => intent);
  const questions = [...banking, ...auto_and_commute]
    .flatMap((intent) => byIntent.get(intent).slice(0, clinc))
    .map(([question], id) => ({ id, question, tool: "decline" }));
  const file = project.output("sheet", "clinc150.jsonl");
  await writeJsonLines(file, questions);
  const rows = await score("clinc150", file, { decisionsOnly: true });
  say("CLINC150, no call", rows, callsNothing);
}
