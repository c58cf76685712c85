import { TooltutorError } from "../../base/errors.ts";
import { announce } from "../../display/output.ts";
import type { Benchmark } from "./benchmark.ts";
import { loadBfcl } from "./bfcl.ts";
import { loadGaia } from "./gaia.ts";
import { loadBrowseComp, loadSimpleQa } from "./simple_evals.ts";
import { loadWhen2Call } from "./when2call.ts";

const LOADERS = new Map<string, (path?: string) => Promise<Benchmark>>([
  ["simpleqa", loadSimpleQa],
  ["browsecomp", loadBrowseComp],
  ["gaia", loadGaia],
  ["bfcl", loadBfcl],
  ["when2call", loadWhen2Call],
]);

export const PUBLIC_BENCHMARKS: string[] = [...LOADERS.keys()];

function partsOf(spec: string): { name: string; path?: string } {
  const [name, ...rest] = spec.split(":");
  return { name: name.trim().toLowerCase(), path: rest.length ? rest.join(":").trim() : undefined };
}

/** Whether `spec` is NAME or NAME:PATH for a public benchmark, in any letter case. */
export function isPublicBenchmark(spec: string): boolean {
  return LOADERS.has(partsOf(spec).name);
}

/** Every row that can be scored, from the path or else from the publisher. */
export async function loadPublicBenchmark(spec: string): Promise<Benchmark> {
  const { name, path } = partsOf(spec);
  const load = LOADERS.get(name);
  if (!load) {
    throw new TooltutorError(
      `There is no public benchmark "${name}". Use one of ${PUBLIC_BENCHMARKS.join(", ")}.`,
    );
  }
  if (path === "") {
    throw new TooltutorError(`"${spec}" has no path. Add one, or write ${name} to download it.`);
  }
  const benchmark = await load(path);
  for (const note of benchmark.leftOut ?? []) await announce(note);
  return benchmark;
}
