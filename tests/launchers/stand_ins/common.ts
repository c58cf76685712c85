import { globSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ensurePython } from "../../../lib/runtime/python.ts";
import { FORK_SERVER, run, tempDir } from "../../helpers.ts";

export const PYTHON = await ensurePython("worker", "lab", "dev");

export function serve(handler) {
  const stop = new AbortController();
  const server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {}, signal: stop.signal },
    handler,
  );
  return {
    url: `http://127.0.0.1:${server.addr.port}`,
    close: () => (stop.abort(), server.finished),
  };
}

/** Ends every process whose command line names this folder, as switching a machine off would. */
export const killAllIn = (folder) => run("pkill", ["-9", "-f", folder]);

/** A rented machine that runs one command. It gets none of this process's secrets. */
export class Machine {
  lines = [];
  code;

  constructor(root, [program, ...args], { cwd, env }) {
    this.root = root;
    const options = { args, cwd, env: { ...machineEnv(root), ...env }, clearEnv: true };
    const child = new Deno.Command("sh", {
      ...options,
      args: ["-c", 'exec "$@" 2>&1', "sh", program, ...args],
      stdin: "null",
      stdout: "piped",
    }).spawn();
    this.ended = (async () => {
      let partial = "";
      for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) {
        const lines = (partial + text).split("\n");
        partial = lines.pop();
        this.lines.push(...lines);
      }
      this.code = (await child.status).code;
    })();
  }

  get running() {
    return this.code === undefined;
  }

  async kill() {
    await killAllIn(this.root);
    await this.ended;
  }

  /** Server-sent events that replay the log from its start, and break off when `cut` says so. */
  stream(eventOf, cut, last = "") {
    const { lines } = this, running = () => this.running;
    const events = async function* () {
      yield ": keep-alive\n\n";
      for (let at = 0; !cut() && (running() || at < lines.length); await sleep(50)) {
        while (at < lines.length) yield `data: ${JSON.stringify(eventOf(lines[at++]))}\n\n`;
      }
      if (!cut()) yield last;
    };
    const body = ReadableStream.from(events()).pipeThrough(new TextEncoderStream());
    return new Response(body, { headers: { "Content-Type": "text/event-stream" } });
  }
}

export const machineEnv = (root) => ({
  HOME: root,
  TMPDIR: root,
  PATH: "/usr/bin:/bin",
  OMP_NUM_THREADS: "1",
  ...FORK_SERVER,
});

/** Puts a Python script on PATH, with a home of its own. It records each command line. */
export function commandOnPath(name, script) {
  const home = tempDir();
  const record = `import json, os, sys
os.environ["HOME"] = ${JSON.stringify(home)}
print(json.dumps(sys.argv[1:]), file=open(os.path.expanduser("~/commands"), "a"), flush=True)`;
  Deno.writeTextFileSync(join(home, name), `#!${PYTHON}\n${record}\n${script}\n`, { mode: 0o755 });
  return {
    home,
    PATH: [home, Deno.env.get("PATH")].join(delimiter),
    commands: () =>
      globSync(join(home, "commands")).flatMap((file) =>
        Deno.readTextFileSync(file).trim().split("\n").map((line) => JSON.parse(line))
      ),
  };
}
