import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { MAX_DOWNLOAD_BYTES } from "../../lib/eval/benchmarks/download.ts";
import { loadPublicBenchmark as load } from "../../lib/eval/benchmarks/public.ts";
import { refusal, tempDir, withEnv } from "../helpers.ts";

const CSV = "problem,answer\nQ,A\n";

/** `variable` is pointed at a loopback server that replies with `handle`. */
async function withPublisher(variable, handle, work) {
  const asked = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    const [path, token] = [new URL(request.url).pathname, request.headers.get("authorization")];
    return handle({ path, token, count: asked.push({ path, token }) });
  });
  const home = tempDir();
  const kept = () =>
    readdirSync(home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const env = { TOOLTUTOR_HOME: home, HF_TOKEN: "hf_secret", TOOLTUTOR_BENCHMARKS_URL: "" };
  try {
    const url = `http://127.0.0.1:${server.addr.port}`;
    await withEnv({ ...env, [variable]: url }, () => work({ asked, server, kept }));
  } finally {
    await server.shutdown();
  }
}
const withMirror = withPublisher.bind(null, "TOOLTUTOR_BENCHMARKS_URL");
const status = (status) => new Response("", { status });

function brokenOff() {
  return new Response(ReadableStream.from(async function* () {
    yield new TextEncoder().encode(CSV);
    await new Promise((resolve) => setTimeout(resolve, 20));
    throw new Error("the line dropped, as this test meant it to");
  }()));
}

Deno.test("a download is retried, kept whole, and then works offline", () =>
  withMirror(
    ({ count }) =>
      count === 1 ? status(503) : count === 2 ? brokenOff() : new Response(`${CSV}R,B`),
    async ({ asked, server }) => {
      assert.equal((await load("simpleqa")).rows.length, 2);
      assert.deepEqual(asked[2], { path: "/simpleqa/simple_qa_test_set.csv", token: null });
      await server.shutdown();
      assert.equal((await load("simpleqa")).rows.length, 2);
      assert.match(await refusal(() => load("when2call")), /check the network.*when2call:PATH/);
    },
  ));

Deno.test("a sign-in page or an endless file is not kept, and a mirror gets no token", () =>
  withMirror(({ path }) => {
    if (path.startsWith("/gaia")) return status(403);
    const big = path.startsWith("/browsecomp");
    return new Response(big ? new Uint8Array(MAX_DOWNLOAD_BYTES + 1) : "<html>Sign in</html>");
  }, async ({ asked, kept }) => {
    assert.match(await refusal(() => load("simpleqa")), /is not simpleqa, and was not kept/);
    assert.match(await refusal(() => load("browsecomp")), /over the limit of 100 MB/);
    assert.match(await refusal(() => load("gaia")), /HTTP 403/);
    assert.deepEqual(kept(), []);
    assert.deepEqual(asked.map(({ token }) => token), [null, null, null]);
  }));

Deno.test("BFCL is downloaded with its answers", () =>
  withMirror(({ path }) => {
    const id = path.split("_v4_")[1];
    const offered = [{ name: "f", parameters: { type: "dict", properties: {} } }];
    return Response.json(
      path.startsWith("/bfcl/possible_answer/")
        ? { id, ground_truth: [{ f: {} }] }
        : { id, question: [[{ role: "user", content: "Q" }]], function: offered },
    );
  }, async ({ kept }) => {
    assert.equal(new Set((await load("bfcl")).rows.map((row) => row.category)).size, 11);
    assert.equal(kept().length, 19);
  }));

Deno.test("GAIA needs the Hub's token, and its older file will do", () =>
  withPublisher("HF_ENDPOINT", ({ path, token }) => {
    if (token !== "Bearer hf_secret") return status(401);
    return path === "/datasets/gaia-benchmark/GAIA/resolve/main/2023/validation/metadata.jsonl"
      ? Response.json({ task_id: "a", Question: "Q", Level: 1, "Final answer": "A" })
      : status(404);
  }, async ({ server }) => {
    const message = await withEnv({ HF_TOKEN: "hf_other" }, () => refusal(() => load("gaia")));
    assert.match(message, /gated, so accept its terms at .*GAIA and set HF_TOKEN/);
    assert.equal((await load("gaia")).rows[0].category, "level_1");
    await server.shutdown();
    assert.equal((await load("gaia")).rows[0].gold, "A");
  }));
