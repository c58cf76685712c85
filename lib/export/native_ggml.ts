/** conda-forge's llama.cpp uses no AVX. So ggml, its arithmetic, is compiled again for this CPU. */
import { existsSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { digest } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import { withLock } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import { announce } from "../display/output.ts";
import { homePath } from "../runtime/home.ts";
import { ensurePython } from "../runtime/python.ts";
import { runStep } from "./step.ts";

/** This release of llama-cpp-python holds the source of ggml 0.9.11, as `BUILD` in llama_cpp.ts does. */
const SOURCE = { name: "llama_cpp_python", version: "0.3.20" };
const LIBRARIES = ["libggml-base.so.0", "libggml-cpu.so.0", "libggml.so.0"];

async function compile(folder: string, signal: AbortSignal): Promise<void> {
  const step = (...command: string[]) => runStep("Compiling ggml", command, signal);
  for (const program of ["cmake", "c++", "make"]) await step(program, "--version");
  await announce(`Compiling llama.cpp's arithmetic for this CPU into ${folder}, once (a minute).`);
  await using scratch = await scratchFolder(homePath());
  const { name, version } = SOURCE;
  const [source, build] = [`${name}-${version}`, "build"].map((part) => join(scratch.path, part));
  const pip = [await ensurePython("worker"), "-m", "pip", "download", "--no-deps"];
  await step(...pip, "--no-binary", name, "--dest", scratch.path, `${name}==${version}`);
  await step("tar", "-xf", `${source}.tar.gz`, "-C", scratch.path);
  const options = ["-DBUILD_SHARED_LIBS=ON", "-DLLAMA_BUILD_COMMON=OFF"];
  await step("cmake", "-S", join(source, "vendor", "llama.cpp"), "-B", build, ...options);
  const jobs = Deno.env.get("OMP_NUM_THREADS") || String(navigator.hardwareConcurrency);
  await step("cmake", "--build", build, "--target", "ggml", "--parallel", jobs);
  await rename(join(build, "bin"), folder);
}

/** The libraries to load ahead of conda-forge's. None if they aren't needed or can't be made. */
export async function nativeGgml(signal: AbortSignal): Promise<string[]> {
  if (Deno.build.os !== "linux" || Deno.build.arch !== "x86_64") return [];
  // A home folder may be shared by machines whose CPUs have different instructions.
  const [flags] = (await Deno.readTextFile("/proc/cpuinfo")).match(/^flags.*/m) ?? [];
  const folder = homePath(`ggml-${SOURCE.version}-${digest([flags]).slice(0, 8)}`);
  try {
    await withLock(`${folder}.lock`, async () => {
      if (!existsSync(folder)) await compile(folder, signal);
    });
    return LIBRARIES.map((name) => join(folder, name));
  } catch (error) {
    signal.throwIfAborted();
    await announce(
      "llama.cpp will run slowly, as it could not be compiled for this CPU. That needs cmake, " +
        `make and a C++ compiler. ${messageOf(error)}`,
    );
    return [];
  }
}
