import { inNotebook } from "./output.ts";

/** Runs `work` with a signal that aborts on a notebook's Stop, on Ctrl-C, or with `outer`. */
export async function interruptible<T>(
  work: (signal: AbortSignal) => Promise<T>,
  outer?: AbortSignal,
): Promise<T> {
  const stop = new AbortController();
  const abort = () => stop.abort(new DOMException("Stopped.", "AbortError"));
  Deno.addSignalListener("SIGINT", abort);
  try {
    return await work(outer ? AbortSignal.any([outer, stop.signal]) : stop.signal);
  } finally {
    Deno.removeSignalListener("SIGINT", abort);
  }
}

function ignore(): void {}

/** A notebook's Stop sends SIGINT, which kills the Deno kernel unless something listens for it. */
export function protectKernelFromStop(): void {
  if (inNotebook()) Deno.addSignalListener("SIGINT", ignore);
}
