import { sum } from "d3-array";
import { chart } from "../display/chart.ts";
import { count, duration } from "../display/format.ts";
import { table } from "../display/table.ts";
import type { View } from "../display/view.ts";
import type { JobStatus, LoggedEvent } from "./events.ts";

const percent = (share: number) => `${Math.round(100 * share)}%`;

/** The loss, with any accuracies that the job measures on a second axis. */
export function lossCurve({ training, validation, steps }: JobStatus): View {
  const losses = Object.entries({ "training loss": training, "validation loss": validation })
    .flatMap(([rows, events]) => events.map(({ step, loss }) => ({ rows, step, loss })));
  const shares = [
    ...training.map((e) => ({
      rows: "ranked right, training",
      step: e.step,
      share: e.ranked_right,
    })),
    ...validation.flatMap(({ step, ranked_right, decision_accuracy }) => [
      { rows: "ranked right, validation", step, share: ranked_right },
      { rows: "decision accuracy", step, share: decision_accuracy },
    ]),
  ].filter(({ share }) => share !== undefined);
  const domain = ["training loss", "validation loss", ...new Set(shares.map(({ rows }) => rows))];
  const curves = (y: { field: string; [key: string]: unknown }, strokeDash: number[]) => ({
    transform: [{ filter: { field: y.field, valid: true } }],
    encoding: { y: { ...y, type: "quantitative" } },
    layer: [
      { mark: { type: "line", strokeDash } },
      {
        mark: { type: "point", filled: true, size: 60, opacity: 1 },
        transform: [{ filter: "indexof(datum.rows, 'training') < 0" }],
      },
    ],
  });
  const loss = { field: "loss", title: "loss (lower is better)" };
  const share = {
    field: "share",
    title: "accuracy (dashed lines)",
    scale: { domain: [0, 1] },
    axis: { format: "%" },
  };
  return chart(shares.length ? "Loss and accuracy" : "Loss", [...losses, ...shares], {
    encoding: {
      x: {
        field: "step",
        type: "quantitative",
        title: "training step",
        scale: { domain: [0, steps] },
        axis: { tickCount: Math.min(steps, 10), format: "d" },
      },
      color: { field: "rows", type: "nominal", title: null, scale: { domain } },
    },
    layer: [curves(loss, []), ...shares.length ? [curves(share, [5, 3])] : []],
    resolve: { scale: { y: "independent" } },
  });
}

export function keptLine({ kept, steps }: JobStatus): string | undefined {
  if (!kept) return;
  const { step, loss, decision_accuracy: accuracy } = kept;
  const deciding = accuracy === undefined ? "" : `decision accuracy ${percent(accuracy)}, `;
  return `Kept the adapter of step ${step} of ${steps}: ${deciding}validation loss ${
    loss.toFixed(2)
  }.`;
}

/** The device and precision, once the worker has reported them. */
export function setupLine({ started }: JobStatus): string | undefined {
  if (!started) return;
  const { device, precision, trainable, four_bit_layers, int8_layers, step, ranks = 1 } = started;
  return `Training ${count(trainable)} adapter weights on ${device} in ${precision}` +
    (ranks > 1 ? `, across ${ranks} ranks` : "") +
    (four_bit_layers ? `, over ${four_bit_layers} 4-bit layers` : "") +
    (int8_layers ? `, multiplying by ${int8_layers} frozen layers in int8` : "") +
    (step ? `, resumed from step ${step}.` : ".");
}

export function progressLine(status: JobStatus): string {
  const { state, training, validation, tokens_per_second, seconds_left } = status;
  const loss = training.at(-1)?.loss, validationLoss = validation.at(-1)?.loss;
  const ranked = training.at(-1)?.ranked_right, decided = validation.at(-1)?.decision_accuracy;
  const overflows = sum(training, (step) => step.overflows);
  const timing = {
    running: seconds_left === undefined ? "starting" : `${duration(seconds_left)} left`,
    done: `done in ${duration(status.seconds)}`,
  }[state as string];
  return [
    loss !== undefined && `loss ${loss.toFixed(2)}`,
    ranked !== undefined && `ranked right ${percent(ranked)}`,
    validationLoss !== undefined && `validation ${validationLoss.toFixed(2)}`,
    decided !== undefined && `decisions ${percent(decided)}`,
    overflows && `float16 overflows retried: ${overflows}`,
    tokens_per_second && `${count(tokens_per_second)} tokens/s`,
    timing ?? state,
  ].filter(Boolean).join(" · ");
}

export function eventLine({ type, time: _, ...fields }: LoggedEvent): string {
  const short = (value: unknown) => typeof value === "number" ? +value.toFixed(3) : value;
  const parts = Object.entries(fields)
    .map(([name, value]) => name === "message" ? value : `${name}=${short(value)}`);
  return `${type.padEnd(10)} ${parts.join(" ")}`.trimEnd();
}

export function jobsView(
  jobs: (Pick<JobStatus, "id" | "state" | "launcher" | "step" | "steps"> & { model: string })[],
): View {
  return table(
    jobs.map(({ id, state, launcher, step, steps, model }) => (
      { job: id, state, launcher, step: `${step}/${steps}`, model }
    )),
    { limit: Infinity },
  );
}
