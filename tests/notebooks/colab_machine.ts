/** A stand-in for Colab: a real Python kernel of Colab's versions, and a folder for its Drive. */
import assert from "node:assert/strict";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { digest } from "../../lib/base/digest.ts";
import { packagePath, withLock, writeWhole } from "../../lib/base/files.ts";
import { homePath } from "../../lib/runtime/home.ts";
import { ensurePython, environmentProgram } from "../../lib/runtime/python.ts";
import { run, tempDir } from "../helpers.ts";

/** From pip-freeze.gpu.txt in googlecolab/backend-info, at commit 4647a1d. */
export const COLAB_PACKAGES = [
  "ipykernel==6.17.1",
  "ipython==7.34.0",
  "jupyter_client==7.4.9",
  "jupyter_core==5.9.1",
  "pyzmq==26.2.1",
  "tornado==6.5.1",
  "traitlets==5.7.1",
  "backcall==0.2.0",
  "decorator==4.4.2",
  "entrypoints==0.4",
  "nest-asyncio==1.6.0",
  "pickleshare==0.7.5",
];

async function colabPackages(python) {
  const folder = homePath("tests", `colab-${digest(COLAB_PACKAGES)}`);
  await withLock(`${folder}.lock`, async () => {
    if (existsSync(folder)) return;
    await writeWhole(folder, async (draft) => {
      const args = ["pip", "install", "--python", python, "--no-deps", "--target", draft];
      const { code, stderr } = await run(environmentProgram("uv"), [...args, ...COLAB_PACKAGES]);
      assert.equal(code, 0, stderr);
    });
  });
  return folder;
}

/** A student's machines share a Drive. To save time they also share what the set-up installs. */
export function colabAccount() {
  const [drive, temporary, home] = [tempDir(), tempDir(), tempDir()];
  for (const name of ["models", "search"]) {
    mkdirSync(homePath(name), { recursive: true });
    symlinkSync(homePath(name), join(home, name));
  }
  return {
    drive,
    home,
    newMachine: (gpu) => newMachine(drive, gpu, { TMPDIR: temporary, TOOLTUTOR_HOME: home }),
  };
}

async function newMachine(drive, gpu, shared) {
  const python = await ensurePython("worker", "lab");
  const [disk, system] = [tempDir(), tempDir()];
  const write = (name, text) => {
    mkdirSync(join(system, name, ".."), { recursive: true });
    Deno.writeTextFileSync(join(system, name), text, { mode: 0o755 });
  };
  write("nvidia-smi", `#!/bin/sh\n${gpu ? `echo ${gpu}` : "exit 9"}\n`);
  write(
    "google/colab/drive.py",
    `import os\ndef mount(path):\n  os.path.exists(path) or os.symlink("${drive}", path)\n`,
  );
  const PYTHONPATH = [await colabPackages(python), system, Deno.env.get("PYTHONPATH")]
    .filter(Boolean).join(delimiter);
  const argv = [
    python,
    "-Xfrozen_modules=off",
    "-m",
    "ipykernel_launcher",
    "-f",
    "{connection_file}",
  ];
  const spec = { argv, display_name: "Python 3", language: "python", env: { PYTHONPATH } };
  write("kernels/python3/kernel.json", JSON.stringify(spec));
  const page = new Deno.Command(python, {
    args: [packagePath("tests/notebooks/colab_student.py")],
    cwd: disk,
    env: {
      ...shared,
      JUPYTER_PATH: system,
      IPYTHONDIR: system,
      PATH: [system, Deno.env.get("PATH")].join(delimiter),
    },
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  const cells = page.stdin.getWriter();
  const replies = createInterface(Readable.from(page.stdout))[Symbol.asyncIterator]();
  return {
    project: join(disk, "course"),
    async run(code, options = {}) {
      await cells.write(new TextEncoder().encode(JSON.stringify({ code, ...options }) + "\n"));
      return JSON.parse((await replies.next()).value);
    },
    async [Symbol.asyncDispose]() {
      await cells.close();
      await Promise.all([page.status, replies.next()]);
    },
  };
}
