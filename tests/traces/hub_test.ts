import assert from "node:assert/strict";
import { jsonLines, packagePath } from "../../lib/base/files.ts";
import { readQuestions } from "../../lib/traces/questions.ts";
import { readTraces } from "../../lib/traces/read.ts";
import { refusal, says, tempDir, user, withEnv } from "../helpers.ts";

const COMMIT = "b".repeat(40);
const bytes = (text) => new TextEncoder().encode(text);
const trace = (text) => bytes(jsonLines([{ messages: [user(text), says("A")] }]));
const asked = async (source) => (await readTraces(source)).map((t) => t.messages[0].content);

/** A loopback Hub with the one data set o/d, which needs a token and has a branch v2. */
async function withDataset(files, work) {
  const downloads = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    const { pathname, searchParams } = new URL(request.url);
    const refuse = (status) => Response.json({ error: "no" }, { status });
    if (request.headers.get("authorization") !== "Bearer hf_secret") return refuse(401);
    if (/^\/api\/datasets\/o\/d\/revision\/(main|v2|refs%2Fconvert%2Fparquet)$/.test(pathname)) {
      return Response.json({ id: "o/d", sha: COMMIT });
    }
    if (pathname === `/api/datasets/o/d/tree/${COMMIT}` && searchParams.get("recursive")) {
      const listed = Object.entries(files)
        .map(([path, data]) => ({ type: "file", path, size: data.length }));
      return Response.json([{ type: "directory", path: "data", size: 0 }, ...listed]);
    }
    const path = decodeURIComponent(pathname.replace(`/datasets/o/d/resolve/${COMMIT}/`, ""));
    if (!files[path]) return refuse(404);
    downloads.push(path);
    return new Response(files[path]);
  });
  const env = {
    HF_ENDPOINT: `http://127.0.0.1:${server.addr.port}`,
    HF_HUB_CACHE: tempDir(),
    HF_TOKEN: "hf_secret",
    TOOLTUTOR_HOME: tempDir(),
  };
  try {
    await withEnv(env, () => work({ server, downloads }));
  } finally {
    await server.shutdown();
  }
}

Deno.test("a Hub data set gives its training shards, once, and then works offline", () =>
  withDataset({
    "README.md": bytes("# d"),
    "dataset_infos.json": bytes("{}"),
    "data/test-00000-of-00001.jsonl": trace("t"),
    "data/train-00001-of-00002.jsonl": trace("b"),
    "data/train-00000-of-00002.jsonl": trace("a"),
  }, async ({ server, downloads }) => {
    assert.deepEqual(await asked("hf://datasets/o/d"), ["a", "b"]);
    assert.deepEqual(await asked("hf://datasets/o/d@v2/data/"), ["a", "b"]);
    assert.deepEqual(await asked("hf://datasets/o/d@refs/convert/parquet/data/test"), ["t"]);
    await server.shutdown();
    assert.deepEqual(await asked("hf://datasets/o/d"), ["a", "b"]);
    assert.equal(downloads.length, 3);
    assert.match(await refusal(() => asked("hf://datasets/o/new")), /Check the network/);
  }));

Deno.test("a Hub name that is ambiguous, wrong, gated or too large says what to do", () =>
  withDataset({
    "a.parquet": Deno.readFileSync(packagePath("tests/traces/arrow.parquet")),
    "my list #1.csv": bytes("question\nWhy?"),
    "huge.jsonl": { length: 501e6 },
  }, async () => {
    assert.equal((await readTraces("hf://datasets/o/d/a.parquet")).length, 3);
    assert.equal((await readQuestions("hf://datasets/o/d/my list #1.csv"))[0].question, "Why?");
    const refused = (name) => refusal(() => readTraces(`hf://${name}`));
    assert.match(await refused("datasets/o/d"), /several data files.*a\.parquet.*my list/s);
    assert.match(await refused("datasets/o/d/b.jsonl"), /holds no .*a\.parquet/s);
    assert.match(await refused("datasets/o/d/huge.jsonl"), /over the limit of 500 MB/);
    assert.match(await refused("datasets/o/d@v3"), /no data set o\/d at that revision/);
    assert.match(await refused("o/d"), /Write hf:\/\/datasets\/OWNER\/NAME/);
    const gated = await withEnv({ HF_TOKEN: "hf_other" }, () => refused("datasets/o/d"));
    assert.match(gated, /gated.*set HF_TOKEN/);
  }));
