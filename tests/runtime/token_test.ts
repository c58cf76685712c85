import assert from "node:assert/strict";
import { globSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { useKeysIn } from "../../lib/config/keys.ts";
import { openProject } from "../../lib/config/project.ts";
import { withDownloads } from "../../lib/eval/benchmarks/download.ts";
import { HubRepo } from "../../lib/export/hub.ts";
import { openHosted } from "../../lib/models/hosted/hosted.ts";
import { accessToken, fetchModel, hubUrl, tokenFor } from "../../lib/runtime/hub.ts";
import { fetchDataset } from "../../lib/runtime/hub_dataset.ts";
import { refusal, tempDir, tempFile, user, withEnv } from "../helpers.ts";
import { serveHuggingFace } from "../models/stand_ins/hf.ts";
import { COMMIT, MODEL_FILES, serveHub } from "./hub_stand_in.ts";

const TOKEN = "hf_SECRET0123456789";
const tokenIn = (request) => request.headers.get("authorization")?.replace("Bearer ", "");
const refused = (status = 401) => new Response("", { status });
const gated = (_, request) => tokenIn(request) !== TOKEN && refused();
const folderWith = (text, name = ".env") => dirname(tempFile(text, name));

/** Runs `work` in the folder `cwd`, on the project in the folder `project`. */
async function inPlace({ cwd = tempDir(), project = cwd, env }, hub, work) {
  const before = Deno.cwd();
  Deno.chdir(cwd);
  Deno.writeTextFileSync(join(project, "config.yaml"), "version: 1");
  await openProject({ config: join(project, "config.yaml") });
  try {
    return await withEnv({ ...hub.env, ...env }, work);
  } finally {
    useKeysIn(tempDir());
    Deno.chdir(before);
  }
}

const login = (token) => ({ HF_HOME: folderWith(`${token}\n`, "token") });
const PLACES = {
  "the environment": () => ({ env: { HF_TOKEN: TOKEN } }),
  "the working folder's .env": () => ({ cwd: folderWith(`HF_TOKEN=${TOKEN}`) }),
  "the project's .env": () => ({ project: folderWith(`hf_token="${TOKEN}"`) }),
  "hf auth login": () => ({ env: login(TOKEN), cwd: folderWith("HF_TOKEN=") }),
  "HF_TOKEN_PATH": () => ({ env: { HF_TOKEN_PATH: tempFile(TOKEN, "other") } }),
};

for (const [name, place] of Object.entries(PLACES)) {
  Deno.test(`a token from ${name} opens all that needs one, and is written nowhere`, async () => {
    await using hub = serveHub(gated, { ...MODEL_FILES, "train.jsonl": "{}" });
    await using router = serveHuggingFace(() => "Hi", { key: TOKEN });
    hub.env.HF_ROUTER_URL = router.url;
    await inPlace(place(), hub, async () => {
      assert.equal((await fetchModel("o/m")).revision, COMMIT);
      assert.equal((await fetchDataset("hf://datasets/o/m/train.jsonl", 9)).length, 1);
      const publisher = { benchmark: "b", url: hub.url, terms: hub.url };
      const read = (folder) => Deno.readTextFile(join(folder, "train.jsonl"));
      assert.equal(await withDownloads(publisher, ["train.jsonl"], read), "{}");
      assert.equal(await tokenFor("o/m", COMMIT), TOKEN);
      assert.equal((await HubRepo.named("o/m", false)).name, "o/m");
      assert.equal((await (await openHosted("hf-api:o/m")).chat([user("Hello")])).text, "Hi");
    });
    const written = globSync([`${hub.env.HF_HUB_CACHE}/**`, `${hub.env.TOOLTUTOR_HOME}/**`])
      .filter((path) => statSync(path).isFile());
    assert.ok(written.length > 5);
    for (const path of written) assert.doesNotMatch(Deno.readTextFileSync(path), /SECRET/);
  });
}

Deno.test("the environment wins over .env, and .env over a login", async () => {
  await using hub = serveHub();
  const [cwd, project] = ["hf_cwd", "hf_project"].map((token) => folderWith(`HF_TOKEN=${token}`));
  const env = login("hf_login");
  const found = (place) => inPlace(place, hub, accessToken);
  assert.equal(await found({ cwd, project, env: { ...env, HF_TOKEN: "hf_env" } }), "hf_env");
  assert.equal(await found({ cwd, project, env }), "hf_cwd");
  assert.equal(await found({ project, env }), "hf_project");
  assert.equal(await found({}), undefined);
});

Deno.test("a mirror in .env gets the token beside it, and never the login", async () => {
  const seen = new Set();
  await using hub = serveHub((_, request) => void seen.add(tokenIn(request)));
  for (const token of ["", "hf_mirror"]) {
    const cwd = folderWith(`HF_ENDPOINT=${hub.url}/\nHF_TOKEN=${token}`);
    const env = { ...login(TOKEN), HF_ENDPOINT: "", TOOLTUTOR_HOME: tempDir() };
    await inPlace({ cwd, env }, hub, () => (assert.equal(hubUrl(), hub.url), fetchModel("o/m")));
  }
  assert.deepEqual([...seen], [undefined, "hf_mirror"]);
});

Deno.test("the store that the Hub redirects to gets no token", async () => {
  const seen = [];
  await using store = serveHub((_, request) => void seen.push(tokenIn(request)));
  await using hub = serveHub((path, request) =>
    gated(path, request) || path.includes("/resolve/") && Response.redirect(store.url + path)
  );
  await inPlace({ env: login(TOKEN) }, hub, () => fetchModel("o/m"));
  assert.deepEqual(seen, Object.keys(MODEL_FILES).map(() => undefined));
});

Deno.test("an expired login doesn't close an open model", async () => {
  await using hub = serveHub((_, request) => tokenIn(request) && refused());
  const { revision } = await inPlace({ env: login("hf_expired") }, hub, () => fetchModel("o/m"));
  assert.equal(revision, COMMIT);
});

Deno.test("a refusal names each place for a token, and a mangled one is not shown", async () => {
  await using hub = serveHub(gated);
  const said = (place) => inPlace(place, hub, () => refusal(() => fetchModel("o/m")));
  assert.match(await said({}), /HF_TOKEN, in the environment or \.env, or run `hf auth login`/);
  const mangled = await said({ cwd: folderWith(`HF_TOKEN=“${TOKEN}”`) });
  assert.match(mangled, /^HF_TOKEN holds .* Copy it again/);
  assert.doesNotMatch(mangled, /SECRET/);
});
