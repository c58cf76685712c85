import { Command } from "commander";
import { mean, median, quantile, range } from "d3-array";
import { randomInt, randomLcg } from "d3-random";
import { ANNOTATOR } from "../../lib/toolformer/annotate.ts";
import { Progress } from "../../lib/display/progress.ts";
import { callGain, loadModel, loadTasks, table } from "../../lib/mod.ts";
import { failed, runInline } from "../../lib/toolformer/task.ts";
import { sharedPath } from "../helpers.ts";

const PAPER_THRESHOLD = 0.5;
const OTHER_OPERATORS = { "+": "-*/", "-": "+*/", "*": "/+-", "/": "*-+" };

const options = new Command("bench:filter")
  .description("Asks how well the Toolformer filter tells right calculator calls from wrong ones.")
  .option("--model <spec>", "a local model", ANNOTATOR)
  .option("--data <file>", "SVAMP.json", sharedPath("svamp/SVAMP.json"))
  .parse(Deno.args, { from: "user" }).opts();

await using model = await loadModel(options.model);
const tasks = await loadTasks();
const run = (input) => runInline({ name: "Calculator", input }, tasks, { model });

/** A problem's own equation, and the same numbers under another last operator. */
async function gainsOf({ Body, Question, Equation, Answer }, index) {
  const input = Equation.replaceAll(".0", "").replace(/^\( (.*) \)$/, "$1");
  const right = await run(input);
  const last = input.search(/[-+*/][^-+*/]*$/);
  if (last < 0 || Number(right.result.replaceAll(",", "")) !== Answer) return;
  const others = await Promise.all(
    [...OTHER_OPERATORS[input[last]]]
      .map((operator) => run(input.slice(0, last) + operator + input.slice(last + 1))),
  );
  const wrongs = others.filter((call) => !failed(call) && call.result !== right.result);
  const lead = `${Body.replace(/\.$/, "")}. ${Question} The answer is`;
  const text = `${lead} ${Answer.toLocaleString("en-US")}.`;
  const calls = [right, wrongs[index % wrongs.length]].map((c) => ({ ...c, at: lead.length }));
  return Promise.all(calls.map(async (call) => (await callGain(model, text, call)).gain));
}

const problems = JSON.parse(Deno.readTextFileSync(options.data));
const pairs = [];
{
  await using bar = new Progress("Scoring", problems.length);
  for (const start of range(0, problems.length, 8)) {
    const some = problems.slice(start, start + 8).map((row, at) => gainsOf(row, start + at));
    pairs.push(...(await Promise.all(some)).filter(Boolean));
    bar.update(start + some.length);
  }
}

const beats = (a, b) => (Math.sign(a - b) + 1) / 2;
const auc = (some) => mean(some, ([right]) => mean(some, ([, wrong]) => beats(right, wrong)));
const draw = randomInt.source(randomLcg(0))(pairs.length);
const resampled = range(200).map(() => auc(pairs.map(() => pairs[draw()])));
console.log(table([{
  "AUC": auc(pairs),
  "95% interval": [0.025, 0.975].map((p) => quantile(resampled, p).toFixed(3)).join("–"),
  "median gain, right": median(pairs, ([right]) => right),
  "wrong": median(pairs, ([, wrong]) => wrong),
  "right kept": mean(pairs, ([right]) => +(right >= PAPER_THRESHOLD)),
  "wrong kept": mean(pairs, ([, wrong]) => +(wrong >= PAPER_THRESHOLD)),
}], {
  title: `${options.model} on ${pairs.length} of ${problems.length} problems ` +
    "(the rest have no operator, or an equation that misses their answer)",
}));
