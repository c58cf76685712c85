/** A real Ollama, if one is on PATH, with a home and a loopback port of its own. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { run, tempDir, until } from "../helpers.ts";

export const HAS_OLLAMA = Deno.env.get("PATH").split(delimiter)
  .some((folder) => existsSync(join(folder, "ollama")));

export async function startOllama() {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const [host, home] = [`127.0.0.1:${listener.addr.port}`, tempDir()];
  listener.close();
  const env = { HOME: home, OLLAMA_MODELS: home, OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1" };
  const child = new Deno.Command("ollama", { args: ["serve"], env, stdout: "null", stderr: "null" })
    .spawn();
  await until(() => fetch(`http://${host}`).then((response) => response.text(), () => false));
  return {
    async create(name, file) {
      const made = await run("ollama", ["create", name, "--file", file], { env });
      assert.equal(made.code, 0, made.stderr);
    },
    async chat(request) {
      const body = JSON.stringify({ ...request, stream: false, options: { num_thread: 1 } });
      const reply = await (await fetch(`http://${host}/api/chat`, { method: "POST", body })).json();
      assert.equal(reply.error, undefined);
      return reply;
    },
    [Symbol.asyncDispose]: () => (child.kill(), child.status),
  };
}
