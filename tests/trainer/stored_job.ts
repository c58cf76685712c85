import { cpSync, renameSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { listJobs, openProject } from "../../lib/mod.ts";
import { tempDir } from "../helpers.ts";

/** A copy of a stored project: a job of two steps, with all its events and no adapter yet. */
export async function storedJob(training = {}) {
  const root = tempDir();
  cpSync(packagePath("tests/trainer/stored_job"), root, { recursive: true });
  renameSync(join(root, "stored"), join(root, "outputs"));
  const config = join(root, "config.yaml");
  const project = await openProject({ config, overrides: { launcher: "manual", training } });
  const [job] = await listJobs(project);
  return { config, project, job };
}

export function finish(job, weights = "weights") {
  Deno.mkdirSync(job.adapter);
  Deno.writeTextFileSync(join(job.adapter, "adapter_config.json"), "{}");
  Deno.writeTextFileSync(join(job.adapter, "adapter_model.safetensors"), weights);
}
