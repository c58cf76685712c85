import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, globSync, readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { download } from "../../lib/runtime/download.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { refusal, tempDir, until, withEnv } from "../helpers.ts";
import { MODEL_FILES, serveHub } from "./hub_stand_in.ts";

const [SIZE, HALF] = [200_000, 100_000];
const [BYTES, OTHER] = [randomBytes(SIZE), randomBytes(SIZE)];
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/**
 * A file server with ranges. `script` gives, for each request from 0, some of: `bytes`, `etag`,
 * `status`, `ignores` (a header), `cutAfter` or `stallAfter` (a number of bytes), and `goesOn` (a
 * promise that ends the stall). `served` has the start and length of what each request was sent.
 */
async function serveFile(script) {
  const served = [];
  const server = createServer(async ({ headers }, response) => {
    const plan = script(served.length) || {};
    const { bytes = BYTES, etag, status, ignores, cutAfter, stallAfter, goesOn } = plan;
    if (status) return served.push([0, 0]), response.writeHead(status).end();
    delete headers[ignores];
    const isCurrent = (headers["if-range"] ?? etag) === etag;
    const from = isCurrent && Number(headers.range?.match(/\d+/)[0] ?? 0) || 0;
    const [rest, { length }] = [bytes.subarray(from), bytes];
    const part = rest.subarray(0, cutAfter ?? stallAfter);
    served.push([from, goesOn ? rest.length : part.length]);
    if (from >= length) return response.writeHead(416).end();
    response.writeHead(from ? 206 : 200, {
      "content-length": rest.length,
      ...etag && { etag },
      ...from && { "content-range": `bytes ${from}-${length - 1}/${length}` },
    });
    if (part.length === rest.length) return response.end(part);
    response.write(part, () => cutAfter && response.socket.end());
    if (goesOn) await goesOn, response.end(rest.subarray(part.length));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}/file`;
  return { url, served, [Symbol.dispose]: () => (server.closeAllConnections(), server.close()) };
}

/** A Hub that sends requests for its model's weights on to `url`, as the real one does. */
function hubFor(url, answer = () => {}) {
  const isWeights = (path) => path.endsWith(".safetensors");
  return serveHub(
    (path) => answer(path) || isWeights(path) && Response.redirect(url),
    { ...MODEL_FILES, "model.safetensors": BYTES },
    (path) => isWeights(path) && { lfs: { oid: sha256(BYTES), size: SIZE } },
  );
}

async function fetchesWhole(hub, env) {
  const { folder } = await withEnv({ ...hub.env, ...env }, () => fetchModel("o/m"));
  assert.deepEqual(readdirSync(folder).sort(), Object.keys(MODEL_FILES).sort());
  assert.ok(readFileSync(join(folder, "model.safetensors")).equals(BYTES));
}

/** A process that fetches the model, once it has half of the weights on disk. */
async function halfwayProcess(hub) {
  const program = `import { fetchModel } from "${import.meta.resolve("../../lib/runtime/hub.ts")}";
    await fetchModel("o/m");`;
  const args = ["eval", "--config", packagePath("deno.json"), program];
  const child = new Deno.Command(Deno.execPath(), { args, env: hub.env, stderr: "null" }).spawn();
  await until(() =>
    globSync(`${hub.env.HF_HUB_CACHE}/**/.model.safetensors.partial`)
      .some((path) => statSync(path).size === HALF)
  );
  return child;
}

const MODEL_CASES = {
  "cut off halfway goes on from there": [[{ cutAfter: HALF }], [[0, HALF], [HALF, HALF]]],
  "from a server that ignores Range starts again": [
    [{ cutAfter: HALF }, { ignores: "range" }],
    [[0, HALF], [0, SIZE]],
  ],
  "that fails its checksum starts again": [
    [{ bytes: OTHER, cutAfter: HALF }],
    [[0, HALF], [HALF, HALF], [0, SIZE]],
  ],
  "keeps its bytes when a proxy answers with a page": [
    [{ cutAfter: HALF }, { bytes: OTHER.subarray(0, 9), ignores: "range" }],
    [[0, HALF], [0, 9], [HALF, HALF]],
  ],
  "that breaks more often than there are retries still ends": [
    Array(4).fill({ cutAfter: SIZE / 5 }),
    [0, 1, 2, 3, 4].map((fifths) => [fifths * SIZE / 5, SIZE / 5]),
  ],
};

for (const [name, [script, expected]] of Object.entries(MODEL_CASES)) {
  Deno.test(`a download ${name}`, async () => {
    using store = await serveFile((at) => script[at]);
    await using hub = hubFor(store.url);
    await fetchesWhole(hub);
    assert.deepEqual(store.served, expected);
  });
}

Deno.test("a listing or a download that stalls is asked for again", async () => {
  using store = await serveFile((at) => !at && { stallAfter: HALF });
  const silence = Promise.withResolvers();
  let listings = 0;
  const stallsOnce = (path) => path.includes("/tree/") && !listings++ && silence.promise;
  await using hub = hubFor(store.url, stallsOnce);
  await fetchesWhole(hub, { HF_HUB_DOWNLOAD_TIMEOUT: "0.7" })
    .finally(() => silence.resolve(new Response()));
  assert.ok(listings > 1 && store.served.at(-1)[0] >= HALF);
});

Deno.test("after a kill, the next run goes on from there", async () => {
  using store = await serveFile((at) => !at && { stallAfter: HALF });
  await using hub = hubFor(store.url);
  const child = await halfwayProcess(hub);
  child.kill("SIGKILL");
  await child.status;
  await fetchesWhole(hub);
  assert.deepEqual(store.served, [[0, HALF], [HALF, HALF]]);
});

Deno.test("two processes at once fetch a file once", async () => {
  const { promise: goesOn, resolve } = Promise.withResolvers();
  using store = await serveFile(() => ({ stallAfter: HALF, goesOn }));
  await using hub = hubFor(store.url);
  const child = await halfwayProcess(hub);
  setTimeout(resolve, 200);
  await fetchesWhole(hub);
  assert.ok((await child.status).success);
  assert.deepEqual(store.served, [[0, SIZE]]);
});

Deno.test("weights that never match their checksum are not kept", async () => {
  using store = await serveFile(() => ({ bytes: OTHER }));
  await using hub = hubFor(store.url);
  const message = await withEnv(hub.env, () => refusal(() => fetchModel("o/m")));
  assert.match(message, /Could not download the model o\/m .*does not match its checksum/);
  assert.deepEqual(globSync(`${hub.env.HF_HUB_CACHE}/**/{.,}model.safetensors*`), []);
});

const [A, B] = [{ etag: '"a"' }, { etag: '"b"', bytes: OTHER }];
/** What the server had when a run broke off, what it has for the next, and where that starts. */
const CHANGES = {
  "is the same goes on": [A, A, [HALF]],
  "has changed starts again": [A, B, [0]],
  "has changed starts again, though If-Range is ignored": [A, { ...B, ignores: "if-range" }, [
    HALF,
    0,
  ]],
  "has shrunk starts again": [A, { ...A, bytes: OTHER.subarray(0, 9) }, [HALF, 0]],
  "has no ETag or date starts again": [{}, { bytes: OTHER }, [0]],
};

for (const [name, [before, after, starts]] of Object.entries(CHANGES)) {
  Deno.test(`with no checksum, a file that ${name}`, async () => {
    using store = await serveFile((at) =>
      [{ ...before, cutAfter: HALF }, { status: 403 }][at] ?? after
    );
    const path = join(tempDir(), "rows.csv");
    assert.match(await refusal(() => download(store.url, path, {})), /HTTP 403/);
    assert.ok(!existsSync(path));
    await download(store.url, path, {});
    assert.ok(readFileSync(path).equals(after.bytes ?? BYTES));
    assert.deepEqual(store.served.slice(2).map(([from]) => from), starts);
    assert.deepEqual(readdirSync(dirname(path)), ["rows.csv"]);
  });
}
