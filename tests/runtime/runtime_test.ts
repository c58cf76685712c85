import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { digest } from "../../lib/base/digest.ts";
import { fetchModel, lastPush, notePush } from "../../lib/runtime/hub.ts";
import { ensurePython } from "../../lib/runtime/python.ts";
import { Worker } from "../../lib/runtime/worker.ts";
import { NO_FORK_SERVER, refusal, run, tempDir, tinyModel, until, withEnv } from "../helpers.ts";
import { COMMIT, MODEL_FILES, serveHub } from "./hub_stand_in.ts";

// These tests look at the worker's own process.
Object.assign(process.env, NO_FORK_SERVER);

const FILES = Object.keys(MODEL_FILES);

async function withHub(answer, work) {
  await using hub = serveHub(answer, { ...MODEL_FILES, "code.py": "{}" });
  const server = { shutdown: hub[Symbol.asyncDispose] };
  await withEnv({ ...hub.env, HF_TOKEN: "hf_secret" }, () => work(server));
}

Deno.test("a model is fetched once, with the token, and then works offline", () => {
  const tokens = new Set();
  const note = (_, request) => void tokens.add(request.headers.get("authorization"));
  return withHub(note, async (server) => {
    const files = await fetchModel("o/m");
    assert.deepEqual(readdirSync(files.folder).sort(), FILES.toSorted());
    assert.deepEqual([...tokens], ["Bearer hf_secret"]);
    await server.shutdown();
    assert.deepEqual(await fetchModel("o/m"), files);
    assert.deepEqual(await fetchModel("o/m", { revision: COMMIT }), files);
  });
});

Deno.test("no network says what to do", () =>
  withHub(() => {}, async (server) => {
    await server.shutdown();
    assert.match(await refusal(() => fetchModel("o/m")), /Check the network.*work offline/s);
  }));

Deno.test("a gated model says what to do, and never shows the token", () =>
  withHub((path) => path.includes("/resolve/") && new Response("", { status: 403 }), async () => {
    const message = await refusal(() => fetchModel("o/m"));
    assert.match(message, /gated.*Accept its licence.*HF_TOKEN/);
    assert.ok(!message.includes("hf_secret"));
  }));

Deno.test("a download that is cut short is not kept", () => {
  let cut = true;
  return withHub((path) => cut && path.endsWith(".safetensors") && new Response("{"), async () => {
    assert.match(await refusal(() => fetchModel("o/m")), /got 1 of 2 bytes/);
    cut = false;
    const { folder } = await fetchModel("o/m");
    assert.equal(Deno.readTextFileSync(join(folder, "model.safetensors")), "{}");
  });
});

Deno.test("a download is retried after a temporary error, and not after a refusal", async () => {
  for (const [status, expected] of [[503, 2], [404, 1]]) {
    let asked = 0;
    const failsOnce = (path) =>
      path.endsWith(".safetensors") && !asked++ && new Response("", { status });
    await withHub(failsOnce, async () => {
      if (status === 404) assert.match(await refusal(() => fetchModel("o/m")), /has no model o\/m/);
      else assert.ok(readdirSync((await fetchModel("o/m")).folder).includes("model.safetensors"));
    });
    assert.equal(asked, expected);
  }
});

Deno.test("a name that is no model is refused without a request", async () => {
  let requests = 0;
  await withHub(() => void requests++, async () => {
    assert.match(await refusal(() => fetchModel("../a b")), /neither a folder nor a Hub name/);
    assert.match(await refusal(() => fetchModel(tempDir())), /has no config\.json/);
  });
  assert.equal(requests, 0);
});

Deno.test("no Python says what to install", () =>
  withEnv({ TOOLTUTOR_HOME: tempDir(), TOOLTUTOR_PYTHON: "no-such-python" }, async () => {
    assert.match(await refusal(() => ensurePython("worker")), /Python 3\.11.*Install it/);
  }));

Deno.test("a worker outlives an error, and its death is explained", async () => {
  await using worker = await Worker.start();
  const machine = (device) => worker.call("machine", { device, bf16: false }, z.any());
  assert.match(await refusal(() => machine("abacus")), /abacus/);
  assert.equal((await machine("cpu")).precision, "float32");
  await until(async () =>
    (await run("pkill", ["-9", "-P", `${Deno.pid}`, "-f", "serve.py"])).code === 0
  );
  assert.match(await refusal(() => machine("cpu")), /killed.*memory.*tt doctor/);
});

Deno.test("a closed worker's process takes the next model, unless it has died", async () => {
  const pids = async () => (await run("pgrep", ["-P", `${Deno.pid}`, "-f", "serve.py"])).stdout;
  const settings = { weights: await tinyModel(), device: "cpu", bf16: false, four_bit: false };
  const offer = (worker) => worker.call("likeliest", { sequences: [[1, 2]], counts: [2] }, z.any());
  const first = await Worker.start();
  await first.call("load", settings, z.null());
  const [offered, pid] = [await offer(first), await pids()];
  const closing = first[Symbol.asyncDispose]();
  assert.match(await refusal(() => offer(first)), /was closed/);
  await closing;

  {
    await using second = await Worker.start();
    await second.call("load", settings, z.null());
    assert.deepEqual([await offer(second), await pids()], [offered, pid]);
    assert.match(await refusal(() => offer(first)), /was closed/);
  }
  Deno.kill(Number(pid), "SIGKILL");
  await using third = await Worker.start();
  await third.call("load", settings, z.null());
  assert.deepEqual(await offer(third), offered);
});

Deno.test("weights can be required without being downloaded", async () => {
  const { "model.safetensors": _, ...weightless } = MODEL_FILES;
  const listed = (hub) => withEnv(hub.env, () => fetchModel("o/m", { weights: "listed" }));
  await using whole = serveHub();
  assert.deepEqual(
    readdirSync((await listed(whole)).folder).sort(),
    Object.keys(weightless).sort(),
  );
  await using lacking = serveHub(undefined, weightless);
  assert.match(await refusal(() => listed(lacking)), /has no model\.safetensors/);
});

Deno.test("a revision that was pushed is remembered, and training's stays", () =>
  withHub(() => {}, async () => {
    await fetchModel("o/m");
    assert.equal(await lastPush("o/m"), undefined);
    await notePush("o/m", "b".repeat(40));
    assert.equal(await lastPush("o/m"), "b".repeat(40));
    assert.equal((await fetchModel("o/m")).revision, COMMIT);
  }));

Deno.test("a folder's revision changes only with the files that the worker reads", () =>
  withEnv({ TOOLTUTOR_HOME: tempDir() }, async () => {
    const folder = tempDir();
    const write = (name, text) => Deno.writeTextFileSync(join(folder, name), text);
    const revisionFor = async (revision) => (await fetchModel(folder, { revision })).revision;
    for (const name of [...FILES, "README.md"]) write(name, "{}");
    const stored = digest(
      readdirSync(folder).sort().map((name) => {
        const { size, mtimeMs } = statSync(join(folder, name));
        return [name, size, mtimeMs];
      }),
    );
    assert.equal(await revisionFor(stored), stored);
    const first = await revisionFor();
    for (const name of [".DS_Store", "README.md"]) write(name, "Edited");
    assert.equal(await revisionFor(first), first);
    write("model.safetensors", "other");
    assert.notEqual(await revisionFor(first), first);
  }));
