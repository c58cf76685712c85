import { Command, InvalidArgumentError, Option } from "commander";
import { least, sum } from "d3-array";
import { jsonLines, writeJson } from "../../lib/base/files.ts";
import { table, train } from "../../lib/mod.ts";
import { fetchBaseModel } from "../../lib/runtime/hub.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { newProject } from "../helpers.ts";
import { HARDWARE, runScript } from "./scripts.ts";
import { WORKLOADS } from "./workloads.ts";

const TRACES_A_STEP = 16;
/** As a share of the loss. The two round differently, and bfloat16 has three digits. */
const LOSS_TOLERANCE = { float32: 1e-4, bfloat16: 1e-2, int8: 2e-2 };
const TRL_CANDIDATES = [1, 2].flatMap((micro_batch) =>
  ["sdpa", "eager"].map((attention) => ({ micro_batch, attention }))
);

function stepCount(text) {
  if (/^[1-5]$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give 1 to 5: `unshared` has rows for no more.");
}

const names = Object.keys(WORKLOADS);
const options = new Command("bench")
  .description("Trains the same steps on this machine's CPU with Tooltutor and with TRL, in turn.")
  .option("--json <file>", "also write the figures here")
  .addOption(new Option("--workloads <names...>", "which").choices(names).default(names))
  .option("--steps <count>", "timed, after one that warms up", stepCount, 3)
  .option("--no-bf16", "use float32 even where the CPU has bfloat16")
  .parse(Deno.args, { from: "user" }).opts();

/** Each candidate gets the same few traces. The first runs twice, as it also warms up. */
async function fastestForTrl(paths) {
  const trials = [TRL_CANDIDATES[0], ...TRL_CANDIDATES].map((c) => ({ ...c, steps: 1, traces: 4 }));
  const [, ...results] = await runScript("trl_side.py", [...paths, JSON.stringify(trials)]);
  const tried = TRL_CANDIDATES.map((settings, at) => ({
    settings,
    seconds: results[at].seconds[0],
  }));
  return { tried, settings: least(tried, (trial) => trial.seconds).settings };
}

function figures({ losses, seconds, peak_memory }) {
  const traces_per_second = TRACES_A_STEP * options.steps / sum(seconds.slice(1));
  return { traces_per_second, peak_memory, losses, seconds };
}

async function measure(name) {
  const { project } = await newProject({
    data: { validation_share: 0, test_share: 0 },
    training: {
      device: "cpu",
      bf16: options.bf16,
      per_device_batch_size: TRACES_A_STEP,
      max_traces: TRACES_A_STEP * (options.steps + 1),
      validation_traces: 0,
      optimizer: "adamw",
      decision_weight: 1, // TRL weighs every target the same
    },
  });
  const traces = project.path(project.config.data.traces);
  Deno.writeTextFileSync(traces, jsonLines(await WORKLOADS[name]()));
  const job = await train(project);
  await job.watch();
  const { training: steps, peak_memory, started } = await job.status();
  const [losses, seconds] = [steps.map((s) => s.loss), steps.map((s) => s.seconds)];
  const ours = figures({ losses, seconds, peak_memory });

  const paths = [job.folder, (await fetchBaseModel(project)).folder];
  const { operations, best_rate } = await runScript("our_side.py", paths);
  console.error(`Training ${name} with TRL.`);
  const chosen = await fastestForTrl(paths);
  const [trl] = await runScript("trl_side.py", [...paths, JSON.stringify([chosen.settings])]);
  const precision = started.int8_layers ? "int8" : started.precision;
  if (!(Math.abs(trl.losses[0] / losses[0] - 1) <= LOSS_TOLERANCE[precision])) {
    throw new Error(`${name}: TRL's first loss is ${trl.losses[0]}, and ours is ${losses[0]}.`);
  }
  return {
    ratio: ours.traces_per_second / figures(trl).traces_per_second,
    rate: sum(operations.slice(1)) / sum(seconds.slice(1)),
    best_rate,
    model: job.spec.model.id,
    precision,
    ours: { ...ours, tokens: steps.map((step) => step.tokens) },
    trl: { ...figures(trl), ...chosen },
  };
}

await ensurePython("worker", "bench");
const workloads = {};
for (const name of options.workloads) workloads[name] = await measure(name);
// The best of all the tries: a busy moment must not lower the bar.
const best_rate = Math.max(...Object.values(workloads).map((result) => result.best_rate));
for (const result of Object.values(workloads)) result.share_of_peak = result.rate / best_rate;

const both = ({ ours, trl }, figure) => [ours, trl].map(figure).join(" / ");
console.log(table(
  Object.entries(workloads).map(([workload, result]) => ({
    workload,
    "first loss": both(result, (side) => side.losses[0].toFixed(4)),
    "traces a second": both(result, (side) => side.traces_per_second.toFixed(2)),
    "peak GB": both(result, (side) => (side.peak_memory / 1e9).toFixed(2)),
    "ratio": result.ratio.toFixed(2),
    "share of peak": result.share_of_peak.toFixed(2),
    "TRL's settings":
      `micro-batch ${result.trl.settings.micro_batch}, ${result.trl.settings.attention}`,
  })),
  {
    title: `Tooltutor / TRL on ${HARDWARE}, in ${Object.values(workloads)[0].precision}; ` +
      `the best matrix product reached ${Math.round(best_rate / 1e9)} GFLOP/s`,
  },
));
if (options.json) {
  const run = { format: 1, hardware: HARDWARE, traces_a_step: TRACES_A_STEP, best_rate, workloads };
  await writeJson(options.json, run);
}
