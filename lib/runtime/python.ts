import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { packagePath, withLock, writeText } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { homePath } from "./home.ts";

const REQUIREMENTS = {
  worker: "kernels/worker/requirements.txt",
  wandb: "kernels/report/requirements.txt",
  lab: "kernels/deno/requirements.txt",
  dev: "tests/requirements.txt",
  bench: "tests/bench/requirements.txt",
};
export type PackageGroup = keyof typeof REQUIREMENTS;

const UV = "uv==0.13.15";
const PYTHON_NAMES = ["python3", "python3.13", "python3.12", "python3.11"];

/** A program in our own Python environment. */
export function environmentProgram(name: string): string {
  return homePath("python", "bin", name);
}

async function findPython(): Promise<string> {
  const chosen = Deno.env.get("TOOLTUTOR_PYTHON");
  const names = chosen ? [chosen] : PYTHON_NAMES;
  for (const name of names) {
    const args = ["-c", "import sys; sys.exit(sys.version_info < (3, 11))"];
    try {
      if ((await new Deno.Command(name, { args }).output()).success) return name;
    } catch { /* not installed under this name */ }
  }
  throw new TooltutorError(
    `Training needs Python 3.11 or later, and none was found (tried ${names.join(", ")}). ` +
      "Install it from python.org or your package manager, or set TOOLTUTOR_PYTHON to its path.",
  );
}

function installCure(output: string): string {
  if (/ensurepip/.test(output)) return "Install Python's venv module: `apt install python3-venv`.";
  if (/no space left|disk quota/i.test(output)) return messageOf("no space left");
  return "Check the network and try again. Behind a mirror, set PIP_INDEX_URL and UV_DEFAULT_INDEX.";
}

/** Relays the installer's progress lines, since a notebook doesn't show a child's own output. */
async function install(program: string, args: string[]): Promise<void> {
  const child = new Deno.Command(program, { args, stdout: "piped", stderr: "piped" }).spawn();
  let output = "";
  await Promise.all([child.stdout, child.stderr].map(async (stream) => {
    for await (const line of createInterface(Readable.from(stream))) {
      output += `${line}\n`;
      if (/^(Downloading|Prepared|Installed|Bytecode) /.test(line)) await announce(`  ${line}`);
    }
  }));
  if ((await child.status).success) return;
  const lastLines = output.trim().split("\n").slice(-6).join("\n");
  throw new TooltutorError(`Setting up Python failed:\n${lastLines}\n${installCure(output)}`);
}

async function installGroup(group: PackageGroup): Promise<void> {
  const [python, uv] = ["python", "uv"].map(environmentProgram);
  if (!existsSync(python) || !existsSync(uv)) {
    await install(await findPython(), ["-m", "venv", "--clear", homePath("python")]);
    await install(python, ["-m", "pip", "install", "--quiet", "--retries", "2", UV]);
  }
  const args = ["pip", "install", "--python", python, "-r", packagePath(REQUIREMENTS[group])];
  // Where Python may not cache bytecode, each start of the worker would compile torch again.
  if (Deno.env.get("PYTHONDONTWRITEBYTECODE")) args.push("--compile-bytecode");
  const build = Deno.env.get("TOOLTUTOR_TORCH");
  if (group !== "worker" || build === "default") return install(uv, args);
  if (build === "host") {
    // The environment sees the machine's PyTorch through a .pth file, which pip heeds and uv doesn't.
    const pins = (await Deno.readTextFile(packagePath(REQUIREMENTS.worker))).trim().split("\n");
    const others = pins.filter((pin) => !pin.startsWith("torch=="));
    return install(python, [
      "-m",
      "pip",
      "install",
      "--quiet",
      "--disable-pip-version-check",
      ...others,
    ]);
  }
  try {
    await install(uv, [...args, "--torch-backend", build || "auto"]);
  } catch (error) {
    if (build) throw error;
    await announce(
      "PyTorch's own index did not answer, so the default build is installed instead " +
        "(6 GB on Linux, as it includes CUDA).",
    );
    await install(uv, args);
  }
}

/** Runs `setUp` unless the environment in `folder` already has this very requirements file. */
async function installOnce(
  name: string,
  requirements: string,
  folder: string,
  setUp: () => Promise<void>,
): Promise<void> {
  const wanted = digest(await Deno.readTextFile(packagePath(requirements)));
  const stamp = join(folder, `tooltutor-${name}`);
  await withLock(`${folder}.lock`, async () => {
    const installed = await Deno.readTextFile(stamp).catch(() => "");
    if (installed === wanted && existsSync(join(folder, "bin", "python"))) return;
    await announce(`Installing the ${name} packages into ${folder}, once.`);
    await setUp();
    await writeText(stamp, wanted);
  });
}

/** Installs whatever the groups lack, and returns the environment's Python. */
export async function ensurePython(...groups: PackageGroup[]): Promise<string> {
  if (Deno.build.os === "windows") {
    throw new TooltutorError("On Windows, run Tooltutor inside WSL 2: `wsl --install` sets it up.");
  }
  for (const group of groups) {
    await installOnce(group, REQUIREMENTS[group], homePath("python"), () => installGroup(group));
  }
  return environmentProgram("python");
}

/**
 * The Python of a separate environment, whose pinned versions can't change the worker's. It falls
 * back on the worker's packages, so `requirements`, a file of this package, needn't list torch.
 */
export async function ensureSeparatePython(name: string, requirements: string): Promise<string> {
  const worker = await ensurePython("worker");
  const folder = homePath(`python-${name}`);
  const python = join(folder, "bin", "python");
  await installOnce(name, requirements, folder, async () => {
    const uv = environmentProgram("uv");
    await install(uv, ["venv", "--clear", "--python", worker, folder]);
    const [version] = Deno.readDirSync(join(folder, "lib"));
    const packages = join("lib", version.name, "site-packages");
    // A plain path would leave out the .pth files there, and so a PyTorch that is the machine's.
    const link = `import site; site.addsitedir(${JSON.stringify(homePath("python", packages))})\n`;
    await writeText(join(folder, packages, "worker.pth"), link);
    await install(uv, ["pip", "install", "--python", python, "-r", packagePath(requirements)]);
  });
  return python;
}
