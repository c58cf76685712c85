/** The packed notebook's own cells, with a stand-in for the module `google.colab`. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { importJob, packJob } from "../../lib/mod.ts";
import { packedInstructions } from "../../lib/trainer/pack.ts";
import { refusal, run, tempDir, tinyModel } from "../helpers.ts";
import { PYTHON } from "./stand_ins/common.ts";
import { pauseAtCheckpoint, STEPS, tinyProject } from "./tiny_jobs.ts";

function newDrive() {
  const mount = tempDir();
  Deno.mkdirSync(join(mount, "MyDrive"));
  return mount;
}

/** "Run all" on a new machine. `last` leaves out the cells after that one. */
function session({ notebook, bundle }, mount, cwd, last) {
  const cells = JSON.parse(Deno.readTextFileSync(notebook)).cells
    .filter((cell) => cell.cell_type === "code").slice(0, last).map((cell) => cell.source);
  const colab = `import shutil, sys
from unittest.mock import Mock
sys.modules["google.colab"] = colab = Mock()
colab.files.upload = lambda: print("Uploaded", shutil.copy(${JSON.stringify(bundle)}, "."))`;
  const script = [colab, ...cells].join("\n").replace("/content/drive", mount);
  return run(PYTHON, ["-c", script], { cwd });
}

Deno.test("after Colab takes a machine back, the notebook goes on from Drive", async () => {
  const { project } = await tinyProject("manual", { checkpoint_every: 40 });
  const [packed, mount, first, second] = [await packJob(project), newDrive(), tempDir(), tempDir()];
  const ended = session(packed, mount, first);
  (await pauseAtCheckpoint(first)).kill();
  await ended;

  const { code, stdout, stderr } = await session(packed, mount, second);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /Going on from .*MyDrive.*from step [1-9]\d*\..*Done/s);
  const copies = readdirSync(join(mount, "MyDrive/tooltutor"));
  assert.equal(copies.length, 2);

  const third = tempDir();
  assert.doesNotMatch((await session(packed, mount, third)).stdout, /Training on/);
  const { state, training } = await (await importJob(project, join(third, packed.result))).status();
  assert.deepEqual([state, training.length], ["done", STEPS]);
});

Deno.test("a large bundle is read from Drive, and an earlier one of its name is not", async () => {
  const { project } = await tinyProject("manual", { base_model: await tinyModel() });
  const [packed, mount] = [await packJob(project), newDrive()];
  assert.match(packedInstructions(packed), /put that in My Drive/);
  const onDrive = join(mount, "MyDrive", basename(packed.bundle));
  Deno.writeTextFileSync(onDrive, "an earlier bundle");
  const refused = await session(packed, mount, tempDir(), 2);
  assert.match(refused.stderr, /AssertionError: Put the .* in My Drive/);

  Deno.copyFileSync(packed.bundle, onDrive.replace(".zip", " (1).zip"));
  const found = await session(packed, mount, tempDir(), 2);
  assert.deepEqual([found.code, found.stdout, refused.stdout], [0, "", ""]);

  Deno.writeTextFileSync(packed.notebook, "# My own cell", { append: true });
  assert.match(await refusal(() => packJob(project)), /ipynb was edited since/);
});
