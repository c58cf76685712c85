/**
 * Each way to learn from one set of attempts, against the SFT model: `deno task bench:attempts`.
 * Every step is cached in the project, so a second run goes on from the first.
 */
import { Command } from "commander";
import { writeJsonLines } from "../../lib/base/files.ts";
import { shuffled } from "../../lib/data/split.ts";
import { IMPROVE_METHODS } from "../../lib/generate/improve.ts";
import { evaluate, generate, learnFromAttempts, loadData, openProject } from "../../lib/mod.ts";
import { isDone } from "../../lib/trainer/attempts.ts";
import { bestJob, newestSftJob } from "../../lib/trainer/tuned.ts";

const flags = new Command()
  .requiredOption("--config <file>", "a project whose SFT job has finished")
  .option("--job <id>", "that job, if it is not the tuned one")
  .option("--questions <n>", "training questions to attempt", Number, 240)
  .option("--skills <names...>", "of the questions and the held-out rows", ["sums", "dates"])
  .option(
    "--methods <names...>",
    "rft, dpo or grpo, each with an optional -own (no trace stands in for a done attempt) and " +
      "@LEARNING_RATE; or traces, which is more SFT on the same questions",
    IMPROVE_METHODS,
  )
  .option("--rows <n>", "validation rows", Number, 100)
  .option("--test <n>", "then score the winner on this many test rows", Number)
  .option("--others <n>", "and on this many test rows of the other skills", Number)
  .parse(Deno.args, { from: "user" }).opts();
const { config, skills } = flags;

const plain = await openProject({ config });
// Where no job matches the config, `tuned` is the newest, which may be one of this script's.
const best = await bestJob(plain);
const sft = flags.job ?? (best.stale ? await newestSftJob(plain) : best.job).id;
const open = (attempts_path) =>
  openProject({ config, overrides: { generation: { student: `job:${sft}`, attempts_path } } });
const [project, data] = [await open(), await loadData(plain)];
const timed = async (what, work) => {
  const began = performance.now();
  const result = await work();
  console.error(`${what}: ${Math.round((performance.now() - began) / 1000)} s`);
  return result;
};

const sampled = await timed(
  "sampling",
  () => generate(project, { mode: "attempts", limit: flags.questions, skills }),
);
console.log(sampled);

/** The controls, which tell what the model's attempts add from what the traces do. */
const VARIANTS = {
  own: (groups) => groups.filter(({ attempts }) => attempts.some(isDone)),
  traces: (groups) =>
    groups.map((group) => ({ ...group, attempts: [{ turns: [], verdict: "wrong_answer" }] })),
};

async function learned(name) {
  const [form, learning_rate] = name.split("@");
  const [method, variant] = form === "traces" ? ["rft", "traces"] : form.split("-");
  const attempts_path = variant && `outputs/attempts/${variant}.jsonl`;
  if (variant) await writeJsonLines(project.path(attempts_path), VARIANTS[variant](sampled.groups));
  const job = await learnFromAttempts(await open(attempts_path), {
    method,
    training: learning_rate && { learning_rate },
  });
  await job.watch();
  return job;
}

/** The SFT model's rows are kept in the report's folder, and so are scored only once. */
async function compared(job, split, rows, areOfSkills = true) {
  const name = `${split}-${areOfSkills ? "skills" : "others"}`;
  const file = project.output("attempts", `${name}.jsonl`);
  const traces = data[split].filter((t) => skills.includes(t.metadata.skill) === areOfSkills);
  await writeJsonLines(file, shuffled(traces, ({ id }) => id, 0).slice(0, rows));
  const { summary } = await timed(`${name} rows`, () =>
    evaluate(project, {
      models: [`job:${sft}`, `job:${job}`],
      benchmark: `local:${file}`,
      output: project.output("attempts", name),
      judge: "match",
      resume: true,
    }));
  const [{ n, gained, lost, p_value }] = summary.differences;
  const [before, after] = [summary.compared_with[0], summary].map(({ task }) => task.done.value);
  const [sftDone, done, p] = [before, after, p_value].map((value) => +value.toPrecision(3));
  return { job, rows: n, "SFT done": sftDone, done, gained: gained.length, lost: lost.length, p };
}

const lines = {};
for (const name of flags.methods) {
  const job = await timed(name, () => learned(name));
  lines[name] = await compared(job.id, "validation", flags.rows);
  console.table(lines);
}

const [winner, { job }] = Object.entries(lines).sort(([, a], [, b]) => b.done - a.done)[0];
const tested = {};
if (flags.test) tested[skills.join(", ")] = await compared(job, "test", flags.test);
if (flags.others) tested["other skills"] = await compared(job, "test", flags.others, false);
console.log(`The best on validation rows is ${winner}.`);
if (flags.test || flags.others) console.table(tested);
