/** An error that the user can fix. Its message says what went wrong and what to do. */
export class TooltutorError extends Error {
  override name = "TooltutorError";
}

/** One error that lists every fault of an input, so that all can be fixed at once. */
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
