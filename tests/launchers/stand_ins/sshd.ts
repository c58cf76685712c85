import { globSync, readdirSync } from "node:fs";
import { connect, createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { FORK_SERVER, freePort, run, tempDir, until } from "../../helpers.ts";
import { killAllIn, PYTHON } from "./common.ts";

export const SSHD = "/usr/sbin/sshd";

/** A real sshd on loopback, behind a relay that can drop its connections. */
export async function sshHost(hostEnv = {}) {
  const root = tempDir();
  const at = (name) => join(root, name);
  for (const key of ["host_key", "key"]) {
    await run("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", at(key)]);
  }
  const port = freePort();
  const env = Object.entries({
    OMP_NUM_THREADS: "1",
    HF_HOME: at("hub"),
    ...FORK_SERVER,
    ...hostEnv,
  });
  Deno.writeTextFileSync(
    at("sshd_config"),
    `ListenAddress 127.0.0.1:${port}
HostKey ${at("host_key")}
AuthorizedKeysFile ${at("key.pub")}
PasswordAuthentication no
StrictModes no
PidFile none
SetEnv HOME=${root} ${env.map((pair) => pair.join("=")).join(" ")}
ForceCommand cd ${root}; echo "$SSH_ORIGINAL_COMMAND" >> commands; printf 'Welcome!'; eval "$SSH_ORIGINAL_COMMAND"
`,
  );
  if (Deno.uid() === 0) Deno.mkdirSync("/run/sshd", { recursive: true });
  const args = ["-D", "-f", at("sshd_config"), "-E", at("sshd.log")];
  const sshd = new Deno.Command(SSHD, { args, clearEnv: true }).spawn();
  await until(() =>
    Deno.readTextFile(at("sshd.log")).then((t) => /listening/.test(t), () => false)
  );

  let down = false;
  const sockets = new Set();
  const relay = createServer((client) => {
    if (down) return client.destroy();
    const server = connect(port, "127.0.0.1");
    for (const [from, to] of [[client, server], [server, client]]) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => (sockets.delete(from), to.destroy())).pipe(to);
    }
  });
  await new Promise((listening) => relay.listen(0, "127.0.0.1", listening));
  const hostKey = Deno.readTextFileSync(at("host_key.pub"));
  Deno.writeTextFileSync(at("known_hosts"), `gpu ${hostKey}`);
  Deno.writeTextFileSync(
    at("config"),
    `Host gpu second-gpu
  HostName 127.0.0.1
  Port ${relay.address().port}
  User ${userInfo().username}
  IdentityFile ${at("key")}
  IdentitiesOnly yes
  HostKeyAlias gpu
  UserKnownHostsFile ${at("known_hosts")}
`,
  );

  // A shell that saw this name would leave a file called "pwned".
  const folder = "~/it's a $(touch pwned) `touch pwned`; folder";
  const runs = () => globSync("*/runs/*", { cwd: root });
  const started = new Set();
  const outage = (on) => (down = on) && sockets.forEach((socket) => socket.destroy());
  /** As a restart would. */
  function killRuns() {
    for (const pid of readdirSync("/proc")) {
      try {
        const cwd = Deno.readLinkSync(`/proc/${pid}/cwd`);
        if (cwd.startsWith(root) && cwd.includes("/runs/")) Deno.kill(Number(pid), "SIGKILL");
      } catch { /* not a process, or no longer one */ }
    }
  }
  return {
    root,
    killRuns,
    settings: { type: "ssh", host: "gpu", ssh_config: at("config"), python: PYTHON, folder },
    env: {},
    held: () => runs().length,
    started: () => (runs().forEach((run) => started.add(run)), started.size),
    outage,
    async [Symbol.asyncDispose]() {
      outage(true);
      await new Promise((closed) => relay.close(closed));
      killRuns();
      await killAllIn(root);
      await sshd.status;
    },
  };
}
