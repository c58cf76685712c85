/** Requests to kernels/host/control.py, which runs on an SSH host or a Colab VM. */
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { packagePath } from "../base/files.ts";
import { withoutSecrets } from "./command.ts";

const MARK = "[tooltutor reply] ";
const replySchema = z.object({ value: z.unknown().optional(), error: z.string().optional() });

export const stateSchema = z.object({
  stage: z.enum(["absent", "running", "ended"]),
  failed: z.boolean().optional(),
  last_line: z.string().default(""),
});
export const locationSchema = z.object({ path: z.string(), exists: z.boolean() });

/** The message for a run that ended without leaving a result. */
export function endedOn(place: string, lastLine: string): string {
  const said = lastLine && ` Its last output: ${withoutSecrets(lastLine)}`;
  return `The run on ${place} ended early.${said || " It was killed, or the machine restarted."}`;
}

/** Python that does one action of kernels/host/control.py. Its arguments travel as JSON text. */
export function controlScript(action: string, params: object): string {
  const source = Deno.readTextFileSync(packagePath("kernels/host/control.py"));
  return `${source}\nanswer(${JSON.stringify(JSON.stringify([action, params]))})\n`;
}

/** The reply that a line holds, if any. */
export function replyIn(line: string, place: string): { value?: unknown } | undefined {
  if (!line.startsWith(MARK)) return;
  const reply = replySchema.parse(JSON.parse(line.slice(MARK.length)));
  if (reply.error === undefined) return reply;
  throw new TooltutorError(`On ${place}: ${withoutSecrets(reply.error)}`);
}

export async function* logLinesIn(lines: AsyncIterable<string>, place: string) {
  for await (const line of lines) {
    const reply = replyIn(line, place);
    if (reply) yield String(reply.value);
  }
}
