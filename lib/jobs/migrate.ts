/** Lets a job whose origin.json has format 1 still be matched with the config that made it. */
import { digest } from "../base/digest.ts";

type Settings = [key: string, value: unknown][];

/** Format 1 left each of these settings out of its digest when it had this value. */
const LEFT_OUT: Record<string, unknown> = {
  more_traces: null,
  mask_names: 0,
  withhold_tools: 0,
  start_from: null,
  dpo_beta: 0.1,
  dpo_sft_weight: 0,
  keep_best: false,
};

/** The digest that format 1 stored for these inputs. Training the job again stores today's. */
export function format1Digest(training: Settings, data: Settings, rest: unknown[]): string {
  const kept = (settings: Settings) => settings.filter(([key, value]) => LEFT_OUT[key] !== value);
  // Format 1 had no mix, and its traces named no skills for one to act on.
  const settings = [...kept(training).filter(([key]) => key !== "mix"), ["report_to", "none"]];
  return digest([settings, Object.fromEntries(kept(data)), ...rest]);
}
