// @ts-types="npm:@types/d3-array@3.2.2"
import { sum } from "d3-array";
import { chart } from "../display/chart.ts";
import { count, duration } from "../display/format.ts";
import { table } from "../display/table.ts";
import type { View } from "../display/view.ts";
import type { JobEvent, JobStatus } from "./events.ts";

export function lossCurve({ training, validation, steps }: JobStatus): View {
  const points = Object.entries({ training, validation })
    .flatMap(([rows, events]) => events.map(({ step, loss }) => ({ rows, step, loss })));
  return chart("Loss", points, {
    encoding: {
      x: { field: "step", type: "quantitative", scale: { domain: [0, steps] } },
      y: { field: "loss", type: "quantitative" },
      color: { field: "rows", type: "nominal", scale: { domain: ["training", "validation"] } },
    },
    layer: [
      { mark: "line" },
      {
        mark: { type: "point", filled: true, size: 60, opacity: 1 },
        transform: [{ filter: { field: "rows", equal: "validation" } }],
      },
    ],
  });
}

/** Where and how the job runs, once the worker has said. */
export function setupLine({ started }: JobStatus): string | undefined {
  if (!started) return;
  const { device, precision, trainable, four_bit_layers, step, ranks = 1 } = started;
  return `Training ${count(trainable)} adapter weights on ${device} in ${precision}` +
    (ranks > 1 ? `, across ${ranks} ranks` : "") +
    (four_bit_layers ? `, over ${four_bit_layers} 4-bit layers` : "") +
    (step ? `, resumed from step ${step}.` : ".");
}

export function progressLine(status: JobStatus): string {
  const { state, training, validation, tokens_per_second, seconds_left } = status;
  const loss = training.at(-1)?.loss, validationLoss = validation.at(-1)?.loss;
  const timing = {
    running: seconds_left === undefined ? "starting" : `${duration(seconds_left)} left`,
    done: `done in ${duration(sum(training, (step) => step.seconds))}`,
  }[state as string];
  return [
    loss !== undefined && `loss ${loss.toFixed(2)}`,
    validationLoss !== undefined && `validation ${validationLoss.toFixed(2)}`,
    tokens_per_second && `${count(tokens_per_second)} tokens/s`,
    timing ?? state,
  ].filter(Boolean).join(" · ");
}

export function eventLine({ type, ...fields }: JobEvent): string {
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
