/** As much of a W&B server as the real client needs to open, resume and fill a run. */
import { join } from "node:path";
import { tempDir } from "../helpers.ts";

export const KEY = "stand_in".repeat(5);

/** `runs` has each run's project, entity, config and history. `refuses` can name a path to deny. */
export function serveWandb() {
  const runs = new Map();
  const upsert = ({ name, project, entity, config }) => {
    const run = runs.get(name) ?? { history: [], config: {} };
    runs.set(name, Object.assign(run, { project, entity: entity ?? "me" }));
    for (const [key, { value }] of Object.entries(JSON.parse(config ?? "{}"))) {
      run.config[key] = value;
    }
    return { id: name, name, project: { name: project, entity: { name: run.entity } } };
  };
  const resumable = (name) => {
    const history = runs.get(name)?.history;
    return history && {
      name,
      historyLineCount: history.length,
      eventsLineCount: 0,
      logLineCount: 0,
      historyTail: JSON.stringify(history.slice(-1).map((row) => JSON.stringify(row))),
      eventsTail: "[]",
      summaryMetrics: "{}",
      config: "{}",
      wandbConfig: '{"t": {}}',
    };
  };
  const operations = {
    Viewer: () => ({ viewer: { id: "me", entity: "me", username: "me", flags: "{}" } }),
    RunResumeStatus: ({ name }) => ({ model: { bucket: resumable(name) } }),
    UpsertBucket: (variables) => ({ upsertBucket: { bucket: upsert(variables) } }),
    CreateRunFiles: ({ files }) => ({
      createRunFiles: { files: files.map((name) => ({ name, uploadUrl: `${url}/upload` })) },
    }),
  };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname } = new URL(request.url);
    const zipped = request.headers.get("content-encoding") === "gzip";
    const body = zipped ? request.body.pipeThrough(new DecompressionStream("gzip")) : request.body;
    const text = await new Response(body).text();
    standIn.paths.add(pathname);
    if (pathname === "/upload") return new Response();
    const known = request.headers.get("authorization") === `Basic ${btoa(`api:${KEY}`)}`;
    if (!known || pathname.endsWith(standIn.refuses)) {
      return Response.json({ errors: [{ message: "user is not logged in" }] }, { status: 401 });
    }
    const { operationName, variables, files } = JSON.parse(text);
    const rows = files?.["wandb-history.jsonl"]?.content ?? [];
    // Appended whatever their offset, so that a step sent twice shows.
    for (const row of rows) runs.get(pathname.split("/").at(-2)).history.push(JSON.parse(row));
    return Response.json({ data: operations[operationName]?.(variables) ?? {} });
  });
  const url = `http://127.0.0.1:${server.addr.port}`;
  const home = tempDir();
  // Nothing of the developer's own account is read or reached.
  const env = {
    WANDB_BASE_URL: url,
    ...Object.fromEntries(["CONFIG", "CACHE", "DATA"].map((kind) => [`WANDB_${kind}_DIR`, home])),
    NETRC: join(home, "netrc"),
  };
  for (const name of Object.keys(Deno.env.toObject())) {
    if (/^WANDB_/i.test(name)) Deno.env.delete(name);
  }
  const standIn = {
    url,
    env,
    home,
    runs,
    paths: new Set(),
    refuses: undefined,
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
  return standIn;
}
