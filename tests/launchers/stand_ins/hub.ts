import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import lz4 from "lz4js";
import { homePath } from "../../../lib/runtime/home.ts";
import { tempDir } from "../../helpers.ts";
import { Machine, PYTHON, serve } from "./common.ts";

export const TOKEN = "hf_ThisMustNotLeak";
const COMMIT = "c".repeat(40);
const HARDWARE = [["cpu-basic", 0.000167], ["t4-small", 0.006667]]
  .map(([name, unitCostUSD]) => ({ name, unitCostUSD, unitLabel: "minute" }));

const refuse = (status, error, headers) => Response.json({ error }, { status, headers });

/** The bytes of an upload's chunks: each has an 8-byte header, and may be LZ4 or grouped LZ4. */
function bytesOfXorb(xorb) {
  const chunks = [];
  for (let at = 0; at < xorb.length;) {
    const [size, scheme] = [xorb.readUIntLE(at + 1, 3), xorb[at + 4]];
    const stored = xorb.subarray(at + 8, at += 8 + size);
    const bytes = scheme ? lz4.decompress(stored) : stored;
    const chunk = Uint8Array.from(bytes);
    let from = 0;
    for (let group = 0; scheme === 2 && group < 4; group++) {
      for (let to = group; to < chunk.length; to += 4) chunk[to] = bytes[from++];
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function file(request, path) {
  if (!existsSync(path)) return refuse(404, "No such file", { "X-Error-Code": "EntryNotFound" });
  const bytes = Deno.readFileSync(path);
  const etag = `"${createHash("sha256").update(bytes).digest("hex")}"`;
  const headers = { "ETag": etag, "X-Repo-Commit": COMMIT };
  const [, from, to] = request.headers.get("Range")?.match(/(\d+)-(\d+)/) ?? [];
  if (!from) return new Response(bytes, { headers });
  headers["Content-Range"] = `bytes ${from}-${to}/${bytes.length}`;
  return new Response(bytes.slice(+from, +to + 1), { status: 206, headers });
}

/** The Hub on loopback: Jobs, buckets, and the model in `modelFolder` behind a gate. */
export function hub(modelFolder) {
  const root = tempDir();
  const owner = `gated-${crypto.randomUUID()}`;
  const bucket = (name) => join(root, "buckets", name);
  const [jobs, xorbs, submissions] = [new Map(), [], []];
  /** `submit` answers a submission in the service's place, and is given its usual work. */
  const faults = { down: false, submit: undefined };

  function start(spec) {
    const id = crypto.randomUUID(), disk = join(root, id);
    Deno.mkdirSync(disk);
    const [{ source, mountPath }] = spec.volumes;
    const [program, ...args] = spec.command.map((word) =>
      word.replace(/^\/tmp/, disk).replace(new RegExp(`(^|=)${mountPath}`), `$1${bucket(source)}`)
    );
    const env = { HF_ENDPOINT: server.url, ...spec.environment, ...spec.secrets };
    const machine = new Machine(disk, [program === "python" && PYTHON, ...args], { env });
    jobs.set(id, { id, labels: spec.labels, machine });
    return Response.json(shown(jobs.get(id)));
  }
  function shown({ id, labels, machine, ending }) {
    const stage = machine.running ? "RUNNING" : machine.code ? "ERROR" : "COMPLETED";
    return { id, labels, status: ending ?? { stage } };
  }
  const modelFiles = () =>
    readdirSync(modelFolder).map((path) => (
      { type: "file", path, oid: COMMIT, size: Deno.statSync(join(modelFolder, path)).size }
    ));

  const routes = {
    "GET /api/whoami-v2": () => Response.json({ type: "user", name: "student", auth: {} }),
    "GET /api/jobs/hardware": () => Response.json(HARDWARE),
    "POST /api/jobs/student": async (request) => {
      const spec = await request.json();
      submissions.push(spec);
      return (faults.submit ?? ((usual) => usual()))(() => start(spec));
    },
    "GET /api/jobs/student": (request) => {
      const label = new URL(request.url).searchParams.get("label");
      const has = ({ labels }) => Object.entries(labels).some((pair) => pair.join("=") === label);
      // Unfiltered, the first page is full of other work.
      return Response.json(label ? [...jobs.values()].filter(has).map(shown) : []);
    },
    "GET /api/jobs/student/:id": (_, { id }) => Response.json(shown(jobs.get(id))),
    "GET /api/jobs/student/:id/logs": (_, { id }) =>
      jobs.get(id).machine.stream((data) => ({ data, timestamp: new Date() }), () => faults.down),
    "POST /api/jobs/student/:id/cancel": async (_, { id }) => {
      jobs.get(id).ending = { stage: "CANCELED" };
      await jobs.get(id).machine.kill();
      return Response.json(shown(jobs.get(id)));
    },
    "POST /api/buckets/student/:name": async (request, { name }) => {
      if ((await request.json()).visibility !== "private") return refuse(400, "Public bucket");
      Deno.mkdirSync(bucket(`student/${name}`), { recursive: true });
      return Response.json({ url: request.url, id: name });
    },
    "DELETE /api/buckets/student/:name": (_, { name }) => {
      if (!existsSync(bucket(`student/${name}`))) return refuse(404, "No such bucket");
      rmSync(bucket(`student/${name}`), { recursive: true });
      return Response.json({});
    },
    "GET /api/buckets/student/:name/xet-write-token": () =>
      Response.json({ accessToken: TOKEN, casUrl: server.url, exp: Date.now() / 1000 + 3600 }),
    "POST /v1/xorbs/default/:hash": async (request) => {
      xorbs.push(bytesOfXorb(Buffer.from(await request.arrayBuffer())));
      return Response.json({ was_inserted: true });
    },
    "POST /v1/shards": () => Response.json({ result: 1 }),
    "POST /api/buckets/student/:name/batch": async (request, { name }) => {
      const { path } = await request.json();
      Deno.writeFileSync(join(bucket(`student/${name}`), path), Buffer.concat(xorbs.splice(0)));
      return Response.json({ success: true, failed: [] });
    },
    "GET /buckets/student/:name/resolve/:path": (request, { name, path }) =>
      file(request, join(bucket(`student/${name}`), path)),
    [`GET /api/models/${owner}/tiny/revision/:revision`]: () =>
      Response.json({
        id: `${owner}/tiny`,
        sha: COMMIT,
        siblings: modelFiles().map(({ path }) => ({ rfilename: path })),
      }),
    [`GET /api/models/${owner}/tiny/tree/*`]: () => Response.json(modelFiles()),
    [`GET /${owner}/tiny/resolve/:revision/:path`]: (request, { path }) =>
      file(request, join(modelFolder, path)),
  };

  const server = serve((request) => {
    if (faults.down) return refuse(503, `Down for now, ${request.headers.get("Authorization")}`);
    if (request.headers.get("Authorization") !== `Bearer ${TOKEN}`) return refuse(401, "Sign in");
    for (const [route, answer] of Object.entries(routes)) {
      const [method, pathname] = route.split(" ");
      const match = new URLPattern({ pathname }).exec(request.url);
      if (match && method === request.method.replace("HEAD", "GET")) {
        return answer(request, match.pathname.groups);
      }
    }
    return refuse(404, "No such route");
  });

  const buckets = () => existsSync(bucket("student")) ? readdirSync(bucket("student")) : [];
  return {
    root,
    jobs,
    faults,
    submissions,
    model: `${owner}/tiny`,
    settings: { type: "hf" },
    env: { HF_ENDPOINT: server.url, HF_TOKEN: TOKEN, HF_HUB_CACHE: join(root, "laptop-cache") },
    started: () => jobs.size,
    held: () => [...jobs.values()].filter((job) => job.machine.running).length || buckets().length,
    outage: (on) => faults.down = on,
    async [Symbol.asyncDispose]() {
      for (const { machine } of jobs.values()) await machine.kill();
      await server.close();
      rmSync(homePath("models", owner), { recursive: true, force: true });
    },
  };
}
