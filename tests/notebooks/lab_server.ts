import { tempDir, until } from "../helpers.ts";

function freePort() {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

/** `tt lab`, as a student starts it, and the address that it prints. */
export async function startLab([program, ...tt], flags, cwd) {
  // Jupyter chooses a port well before it listens, so two that start together would both take 8888.
  const args = [...tt, "lab", ...flags, "--no-browser", `--port=${freePort()}`];
  const env = { JUPYTERLAB_WORKSPACES_DIR: tempDir(), JUPYTER_RUNTIME_DIR: tempDir() };
  const child = new Deno.Command(program, { args, cwd, env, stderr: "piped" }).spawn();
  let log = "";
  const logged = child.stderr.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (log += text) }));
  const [, origin, token] = await until(() =>
    log.match(/(http:\/\/127\.0\.0\.1:\d+)\S*token=(\w+)/)
  );
  // Jupyter prints its address before it listens there.
  await until(() => fetch(`${origin}/api`).then((reply) => reply.json(), () => false));
  const end = async (signal = "SIGTERM") => {
    child.kill(signal);
    await Promise.all([child.status, logged]);
  };
  return { origin, token, end, [Symbol.asyncDispose]: end };
}
