import { freePort, tempDir, until } from "../helpers.ts";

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

/** The value of `code` in a new kernel of that lab, as text. */
export async function runCell({ origin, token }, code) {
  const body = JSON.stringify({ name: "deno" });
  const started = await fetch(`${origin}/api/kernels?token=${token}`, { method: "POST", body });
  const { id } = await started.json();
  const socket = new WebSocket(`${origin}/api/kernels/${id}/channels?token=${token}`);
  const sender = { session: "1", username: "test", date: new Date().toISOString(), version: "5.3" };
  const header = { ...sender, msg_id: "1", msg_type: "execute_request" };
  const content = { code, silent: false, store_history: true, user_expressions: {} };
  const request = { channel: "shell", header, parent_header: {}, metadata: {}, content };
  const replies = [];
  socket.onopen = () => socket.send(JSON.stringify(request));
  socket.onmessage = ({ data }) => replies.push(JSON.parse(data).content);
  const { data, evalue } = await until(() => replies.find(({ data, evalue }) => data ?? evalue))
    .finally(() => socket.close());
  return evalue ?? data["text/plain"];
}
