/** The GPU check and the comparison with TRL, as a table for an issue: `deno task bench:gpu`. */
import { packagePath } from "../../lib/base/files.ts";
import { ensurePython } from "../../lib/runtime/python.ts";

const args = [packagePath("kernels/worker/gpu_check.py"), "--trl", "--markdown", ...Deno.args];
const check = new Deno.Command(await ensurePython("worker", "bench"), { args }).spawn();
Deno.exit((await check.status).code);
