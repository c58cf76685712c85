import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { withLock } from "../../../lib/base/files.ts";
import { homePath } from "../../../lib/runtime/home.ts";
import { environmentProgram } from "../../../lib/runtime/python.ts";
import { freePort, run, tempDir, until } from "../../helpers.ts";
import { commandOnPath, Machine, PYTHON, serve } from "./common.ts";

export const PROXY_TOKEN = "proxy-token-that-must-not-leak";
const CLI = "google-colab-cli==0.7.5";

/** It asks for Python 3.12, and runs on 3.11 too. */
async function installCli() {
  const folder = homePath("python", CLI);
  await withLock(homePath("python.lock"), async () => {
    if (existsSync(join(folder, "colab_cli"))) return;
    const flags = ["--python", PYTHON, "--python-version=3.12", "--no-deps", "--target", folder];
    const { code, stderr } = await run(environmentProgram("uv"), ["pip", "install", ...flags, CLI]);
    assert.equal(code, 0, stderr);
  });
  return folder;
}

/** A real Jupyter server, whose kernels see `disk` where the CLI expects /content. */
async function startVm(disk) {
  const startup = join(disk, ".ipython/profile_default/startup");
  for (const folder of [startup, join(disk, "content")]) {
    Deno.mkdirSync(folder, { recursive: true });
  }
  Deno.writeTextFileSync(
    join(startup, "content.py"),
    `import os
for name in ("makedirs", "chdir"):
    setattr(os, name, lambda path, *args, real=getattr(os, name), **options: real(
        "${disk}/content" if path == "/content" else path, *args, **options))`,
  );
  const secret = crypto.randomUUID();
  const machine = new Machine(disk, [
    environmentProgram("jupyter-server"),
    "--allow-root",
    "--ip=127.0.0.1",
    `--port=${freePort()}`,
    `--ServerApp.root_dir=${disk}`,
    `--ServerApp.base_url=/${secret}`,
    "--IdentityProvider.token=",
    "--ServerApp.disable_check_xsrf=True",
    "--ServerApp.jpserver_extensions=jupyterlab=False",
  ], {});
  // It moves to another port if that one is taken by then, and names its address before it listens.
  const [url] = await until(() =>
    machine.lines.join("\n").match(`http://127.0.0.1:\\d+/${secret}`)
  );
  await until(() => fetch(`${url}/api`).then((reply) => reply.text(), () => false));
  return { machine, url };
}

/** The real `colab` command, pointed at a loopback server that assigns such machines. */
export async function colab() {
  const root = tempDir();
  const [vms, assigned] = [new Map(), []];
  /** With `lost`, every VM answers 404, as when its token has run out. */
  const faults = { down: false, lost: false, assign: undefined };
  const shown = (endpoint) => ({
    endpoint,
    accelerator: "T4",
    variant: 1,
    machineShape: 0,
    runtimeProxyInfo: {
      token: PROXY_TOKEN,
      // So short that the CLI asks for the address each time.
      tokenExpiresInSeconds: 60,
      url: faults.lost ? `${server.url}/lost` : vms.get(endpoint).url,
    },
  });
  async function assign(accelerator) {
    const endpoint = `vm-${assigned.push(accelerator)}`;
    vms.set(endpoint, await startVm(join(root, endpoint)));
    return Response.json(shown(endpoint));
  }
  async function reclaim(endpoint) {
    await vms.get(endpoint).machine.kill();
    vms.delete(endpoint);
  }

  const server = serve(async (request) => {
    const { pathname, searchParams } = new URL(request.url);
    const [action, endpoint] = pathname.split("/").slice(3);
    if (faults.down) return new Response("", { status: 503 });
    if (pathname.startsWith("/lost")) return new Response("", { status: 404 });
    if (action === "assignments") return Response.json({ assignments: [...vms.keys()].map(shown) });
    if (request.method === "GET") {
      return Response.json({ acc: "", nbh: "", token: "x", variant: "GPU" });
    }
    if (action === "assign") {
      return (faults.assign ?? ((usual) => usual()))(() => assign(searchParams.get("accelerator")));
    }
    await reclaim(endpoint);
    return new Response("");
  });

  const cli = commandOnPath(
    "colab",
    `sys.path.insert(0, ${JSON.stringify(await installCli())})
# For speed alone: a grammar that takes seconds to load, and a 10 s wait after each exec.
sys.modules["rfc3987_syntax"] = None
import requests, websocket
usual = websocket.WebSocketApp.create_dispatcher
websocket.WebSocketApp.create_dispatcher = lambda app, _, *rest: usual(app, 0.05, *rest)
from colab_cli import auto_update, cli, client, common
auto_update.run_background_check = lambda: None
common.state._client = client.Client(client.Prod("${server.url}", "${server.url}"), requests.Session())
cli.main()`,
  );
  return {
    root,
    cli,
    faults,
    assigned,
    settings: { type: "colab" },
    env: { PATH: cli.PATH },
    started: () => assigned.length,
    held: () => vms.size,
    /** What Colab goes by, to take a machine back. */
    async kernelState() {
      const [{ url }] = vms.values();
      return (await (await fetch(`${url}/api/kernels`)).json())[0].execution_state;
    },
    outage: (on) => faults.down = on,
    reclaimAll: () => Promise.all([...vms.keys()].map(reclaim)),
    async [Symbol.asyncDispose]() {
      await this.reclaimAll();
      await server.close();
    },
  };
}
