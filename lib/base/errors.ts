/** A failure that the user can mend. Its message names the cause and the cure. */
export class TooltutorError extends Error {
  override name = "TooltutorError";
}

/** Every fault of one input, so that it can be mended in one go. */
export function faultReport(source: string, faults: string[]): TooltutorError {
  const heading = `${source} has ${faults.length} fault${faults.length === 1 ? "" : "s"}:`;
  return new TooltutorError([heading, ...faults].join("\n  "));
}

export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  if (error instanceof TooltutorError || !/no space left|disk quota/i.test(message)) return message;
  return `The disk is full (${message}). Free some space, then run the step again. ` +
    "TOOLTUTOR_HOME and HF_HOME move Python and the models to another disk.";
}
