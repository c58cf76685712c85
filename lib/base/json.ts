import { z } from "zod";

export const MAX_NESTING = 32;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function nestsDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((part) => nestsDeeperThan(part, levels - 1));
}

/** Parses JSON from a file or a model, which later code may then walk without overflowing. */
export function parseBounded(json: string): unknown {
  const value = JSON.parse(json);
  if (nestsDeeperThan(value, MAX_NESTING)) {
    throw new RangeError(`it nests deeper than the limit of ${MAX_NESTING} levels`);
  }
  return value;
}

export function issuesOf(error: z.ZodError): string[] {
  return error.issues.map(({ path, message }) =>
    (path.length ? `${z.core.toDotPath(path)}: ` : "") + message.replace("Invalid input: ", "")
  );
}
