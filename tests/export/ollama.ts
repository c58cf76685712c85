/** A real Ollama, with a home and a loopback port of its own. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { packagePath, withLock, writeText } from "../../lib/base/files.ts";
import { converterPython } from "../../lib/export/llama_cpp.ts";
import { homePath } from "../../lib/runtime/home.ts";
import { freePort, run, tempDir, until } from "../helpers.ts";

/** conda-forge's newest. A later one takes minutes to build, so TEST_OLLAMA may name your own. */
const VERSION = "0.24.0";
const NEWER = Deno.env.get("TEST_OLLAMA");

/** conda-forge's CPU build, installed once in the way that the library installs llama.cpp. */
function installOllama() {
  const folder = homePath("tests", `ollama-${VERSION}`);
  const stamp = join(folder, "installed");
  return withLock(`${folder}.lock`, async () => {
    if (!existsSync(stamp)) {
      const installer = packagePath("kernels/export/install_conda.py");
      const args = [installer, "conda-forge", `ollama ${VERSION}.* cpu*`, folder];
      const { code, stderr } = await run(await converterPython(), args);
      assert.equal(code, 0, stderr);
      await writeText(stamp, "");
    }
    return join(folder, "bin/ollama");
  });
}

export async function startOllama() {
  const ollama = NEWER ?? await installOllama();
  const [host, home] = [`127.0.0.1:${freePort()}`, tempDir()];
  const env = { HOME: home, OLLAMA_MODELS: home, OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1" };
  const child = new Deno.Command(ollama, { args: ["serve"], env, stdout: "null", stderr: "null" })
    .spawn();
  await until(() => fetch(`http://${host}`).then((response) => response.text(), () => false));
  return {
    readsJinja: Boolean(NEWER),
    async create(name, file) {
      const made = await run(ollama, ["create", name, "--file", file], { env });
      assert.equal(made.code, 0, made.stderr);
    },
    async chat(request) {
      // Without use_mmap, a newer Ollama passes a flag that conda-forge's llama-server lacks.
      const options = { num_thread: 1, use_mmap: true };
      const body = JSON.stringify({ ...request, stream: false, options });
      const reply = await (await fetch(`http://${host}/api/chat`, { method: "POST", body })).json();
      assert.equal(reply.error, undefined);
      return reply;
    },
    [Symbol.asyncDispose]: () => (child.kill(), child.status),
  };
}
