import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { jupyterEnvironment } from "../../lib/cli/course.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { listJobs } from "../../lib/trainer/job.ts";
import { run, tinyModel } from "../helpers.ts";
import { smallCourse } from "./small_course.ts";

Deno.test("pitfall 25: Stop spares the kernel, and the job outlives the kernel's death", async () => {
  const project = await smallCourse({ base_model: await tinyModel(), epochs: 100 });
  try {
    const { code, stdout, stderr } = await run(
      await ensurePython("lab"),
      [packagePath("tests/notebooks/stop_kernel.py")],
      { cwd: project.root, env: jupyterEnvironment() },
    );
    assert.equal(code, 0, stderr);
    const seen = JSON.parse(stdout.trim().split("\n").at(-1));
    const [, id] = seen.started.match(/Started job (\w+)/);
    assert.match(seen.stopped, /Stopped watching.*still running/);
    assert.match(seen.after_stop, /running/);
    assert.match(seen.attached, new RegExp(`Attached to job ${id}`));
    assert.match(seen.watched, /Training [1-9]\d*\/2400/);
    assert.deepEqual((await listJobs(project)).map((job) => job.id), [id]);
  } finally {
    for (const job of await listJobs(project)) await job.cancel();
  }
});
