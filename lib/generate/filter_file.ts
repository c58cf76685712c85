import { TooltutorError } from "../base/errors.ts";
import { writeJsonLines } from "../base/files.ts";
import { checkOutput, writeOutput } from "../config/outputs.ts";
import type { Project } from "../config/project.ts";
import { questionsOf } from "../data/twins.ts";
import { count } from "../display/format.ts";
import { prose, stack, type View, Viewable } from "../display/view.ts";
import { toolSetOf } from "../tools/project.ts";
import { type Imported, importTraces } from "../traces/import.ts";
import type { Trace } from "../traces/trace.ts";
import { openFilters, type Removal } from "./filters.ts";
import { inputsOf } from "./output.ts";
import { removalsView } from "./summary.ts";

export class Filtered extends Viewable {
  constructor(
    readonly imported: Imported,
    readonly traces: Trace[],
    readonly removed: (Removal & { id: string; place: string })[],
  ) {
    super();
  }

  view(): View {
    const kept = `The filters keep ${count(this.traces.length)} of those.`;
    const removals = this.removed.length ? [removalsView(this.removed)] : [];
    return stack([this.imported.view(), prose([kept]), ...removals]);
  }
}

/** Conversations are duplicates only if all their turns are. */
function allAsked({ text, messages }: Trace): string {
  return text ?? messages.filter(({ role }) => role === "user").map((m) => m.content).join("\n");
}

/** Puts traces from anywhere through the filters that `generate` uses. */
export async function filterTraces(
  project: Project,
  { input, output }: { input: string; output?: string },
): Promise<Filtered> {
  const inputs = [input, ...inputsOf(project)];
  if (output !== undefined) await checkOutput(output, "filter", { inputs });
  const imported = await importTraces(input, { tools: (await toolSetOf(project)).specs });
  const filters = await openFilters(project);
  const filtered = new Filtered(imported, [], []);
  for (const [at, trace] of imported.traces.entries()) {
    const offered = trace.tools.map((tool) => tool.function.name).join();
    const removal = filters.onTrace(trace) ?? filters.overlap(questionsOf(trace)) ??
      filters.onQuestion(trace.id, allAsked(trace), offered);
    if (removal) filtered.removed.push({ id: trace.id, place: imported.places[at], ...removal });
    else filtered.traces.push(trace);
  }
  if (!filtered.traces.length) throw new TooltutorError(`No trace is left.\n${filtered.view()}`);
  if (output) await writeOutput(output, "filter", (to) => writeJsonLines(to, filtered.traces));
  return filtered;
}
