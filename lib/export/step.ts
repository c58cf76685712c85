/** Runs an external program, such as a converter. */
import { messageOf, TooltutorError } from "../base/errors.ts";
import { printable } from "../display/view.ts";
import { NO_TELEMETRY } from "../runtime/onnx.ts";

const OFFLINE = { ...NO_TELEMETRY, HF_HUB_OFFLINE: "1", TQDM_DISABLE: "1" };

export const lastLines = (log: string) => printable(log.trim().split("\n").slice(-6).join("\n"));

/** Runs a step to its end. A failure quotes the end of its log, then `cure`. */
export async function runStep(
  step: string,
  [program, ...args]: string[],
  signal: AbortSignal,
  cure = "",
): Promise<void> {
  signal.throwIfAborted();
  const ran = await new Deno.Command(program, { args, env: OFFLINE, signal })
    .output();
  signal.throwIfAborted();
  if (ran.success) return;
  const log = lastLines(new TextDecoder().decode(ran.stderr));
  throw new TooltutorError(
    ran.signal === "SIGKILL"
      ? `${step} was killed, most likely because memory ran out.`
      : `${step} failed${ran.signal ? ` with ${ran.signal}` : ""}:\n${messageOf(log)}\n${cure}`
        .trim(),
  );
}
