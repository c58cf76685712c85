import { faultReport, TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { toolSetOf } from "../tools/project.ts";
import { readTraces } from "../traces/read.ts";
import { faultLines, reportView, RowReport } from "../traces/report.ts";
import type { Trace } from "../traces/trace.ts";
import { CORRECTIONS_FILE, correctionsText, readCorrections } from "./corrections.ts";
import { Dataset } from "./dataset.ts";
import { madeTraces } from "./made/augment.ts";
import { maskNames } from "./mask.ts";
import { overruled } from "./overrule.ts";
import { leftOutNotes, splitFiles } from "./split.ts";
import { withholdTools } from "./withhold.ts";

/** `data.traces`, `data.more_traces`, and the file of corrections if it holds any. */
export async function traceFilesOf(project: Project): Promise<string[]> {
  const { traces, more_traces } = project.config.data;
  const named = [traces, ...more_traces ?? []];
  const isNamed = named.some((file) => project.path(file) === project.path(CORRECTIONS_FILE));
  return isNamed || !(await correctionsText(project)).trim() ? named : [...named, CORRECTIONS_FILE];
}

async function correctedTraces(project: Project): Promise<Trace[]> {
  const [path, report] = [project.path(CORRECTIONS_FILE), new RowReport<Trace>()];
  for (const { id, place, trace, log, outdatedBy } of await readCorrections(project)) {
    if (outdatedBy) await announce(`${id} is left out, as ${outdatedBy} corrects the same turn.`);
    else report.add(place, trace, log);
  }
  if (report.rejected.length) throw faultReport(path, faultLines(report.rejected));
  if (report.notes.length) await announce(reportView(path, [], report.notes, "tt inspect").text);
  return report.items;
}

/** The project's traces, file by file. */
async function readTraceFiles(project: Project): Promise<Trace[][]> {
  const { specs } = await toolSetOf(project);
  const paths = (await traceFilesOf(project)).map((file) => project.path(file));
  const twice = paths.find((path, index) => paths.indexOf(path) < index);
  if (twice) {
    throw new TooltutorError(`${twice} would be read twice. Take it out of data.more_traces.`);
  }
  const files: Trace[][] = [];
  const pathOfId = new Map<string, string>();
  for (const path of paths) {
    const file = path === project.path(CORRECTIONS_FILE)
      ? await correctedTraces(project)
      : await readTraces(path, specs);
    const takenId = file.find(({ id }) => pathOfId.has(id))?.id;
    if (takenId !== undefined) {
      throw new TooltutorError(
        `${pathOfId.get(takenId)} and ${path} both have a trace with the id "${takenId}". Give ` +
          'each row an "id" that no other file uses; a row without one is named after its place.',
      );
    }
    for (const { id } of file) pathOfId.set(id, path);
    files.push(file);
  }
  return files;
}

/** Reads, checks and splits the project's traces. Those without `tools` get the project's. */
export async function loadData(project: Project): Promise<Dataset> {
  const { data } = project.config;
  const splits = splitFiles(await readTraceFiles(project), data);
  for (const note of leftOutNotes(splits)) await announce(note);
  const own = await overruled(splits.train);
  const made = data.augment ? await madeTraces({ ...splits, train: own }, data.split_seed) : [];
  const withRefusals = withholdTools([...own, ...made], data.withhold_tools, data.split_seed);
  const train = maskNames(withRefusals, data.mask_names, data.split_seed);
  return new Dataset({ ...splits, train });
}
