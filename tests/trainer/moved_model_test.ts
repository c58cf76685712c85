import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { basename, join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { baseModelOf } from "../../lib/jobs/records.ts";
import { openJob, openProject } from "../../lib/mod.ts";
import { fetchBaseModel } from "../../lib/runtime/hub.ts";
import { checkTraining } from "../../lib/trainer/check.ts";
import { createJobFolder } from "../../lib/trainer/create_job.ts";
import { refusal, tempDir } from "../helpers.ts";

async function jobIn(root) {
  const overrides = { training: { base_model: "models/base" } };
  const project = await openProject({ config: join(root, "config.yaml"), overrides });
  const [prepared, model] = [await checkTraining(project), await fetchBaseModel(project)];
  return openJob(project, basename(await createJobFolder(project, prepared, model)));
}

Deno.test("a project that moves with its base model keeps its job", async () => {
  const [root, moved] = [tempDir(), join(tempDir(), "renamed")];
  const copy = (from, to) => cpSync(packagePath(from), to, { recursive: true });
  copy("tests/trainer/stored_job", root);
  copy("tests/released/format-1/base", join(root, "models/base"));
  const { id } = await jobIn(root);
  Deno.renameSync(root, moved);
  const job = await jobIn(moved);
  assert.equal(job.id, id);
  assert.equal((await baseModelOf(job)).folder, join(moved, "models/base"));

  Deno.writeTextFileSync(join(moved, "models/base/model.safetensors"), "other weights");
  assert.match(await refusal(() => baseModelOf(job)), /models.base, is gone/);
});
