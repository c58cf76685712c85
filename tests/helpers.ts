import assert from "node:assert/strict";
import { cpSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { stringify } from "yaml";
import { digest } from "../lib/base/digest.ts";
import { jsonLines, packagePath, withLock, writeWhole } from "../lib/base/files.ts";
import { initProject, openProject, TooltutorError } from "../lib/mod.ts";
import { homePath } from "../lib/runtime/home.ts";
import { fetchModel } from "../lib/runtime/hub.ts";
import { ensurePython } from "../lib/runtime/python.ts";

export const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const IN_CI = Deno.env.get("CI") === "true";

/** What a machine with an environment of its own needs, to reach scripts/fork_server. */
export const FORK_SERVER = Object.fromEntries(
  Object.entries(Deno.env.toObject())
    .filter(([name]) => ["PYTHONPATH", "TEST_FORK_SERVER"].includes(name)),
);
/** With this in its environment, a worker starts and imports everything just as a user's does. */
export const NO_FORK_SERVER = { TEST_FORK_SERVER: "" };

const scratch = Deno.makeTempDirSync({ prefix: "tooltutor-test-" });
addEventListener("unload", () => Deno.removeSync(scratch, { recursive: true }));

// A developer's `hf auth login` token must never reach a stand-in.
Deno.env.set("HF_TOKEN_PATH", join(scratch, "no-login"));

export const tempDir = () => Deno.makeTempDirSync({ dir: scratch });

export function tempFile(content, name = "rows.jsonl") {
  const path = join(tempDir(), name);
  const data = Array.isArray(content) ? jsonLines(content) : content;
  Deno.writeFileSync(path, typeof data === "string" ? new TextEncoder().encode(data) : data);
  return path;
}

export const sharedPath = (path) => packagePath(`../shared/data/${path}`);

/** A test on public files that are not ours to commit. In CI their absence is a failure. */
export function testWithSharedData(name, fn) {
  const ignore = !IN_CI && !existsSync(sharedPath(""));
  Deno.test({ name: ignore ? `${name} (needs ../shared/data)` : name, ignore, fn });
}

/** The message of the TooltutorError that `work` must throw. */
export async function refusal(work) {
  try {
    await work();
  } catch (error) {
    assert.ok(error instanceof TooltutorError, error);
    return error.message;
  }
  assert.fail("It was not refused.");
}

/** What `work` tells the user. */
export async function announced(work) {
  const [error, said] = [console.error, []];
  console.error = (line) => said.push(line);
  try {
    await work();
  } finally {
    console.error = error;
  }
  return said.join("\n");
}

export function freePort() {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

export async function withEnv(values, work) {
  const before = Deno.env.toObject();
  for (const [name, value] of Object.entries(values)) Deno.env.set(name, value);
  try {
    return await work();
  } finally {
    for (const name of Object.keys(values)) {
      name in before ? Deno.env.set(name, before[name]) : Deno.env.delete(name);
    }
  }
}

export async function until(condition, seconds = 180) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(50)) {
    const value = await condition();
    if (value) return value;
  }
  assert.fail(`Timed out waiting for ${condition}`);
}

export async function run(program, args, { input = "", ...options } = {}) {
  const io = { stdin: "piped", stdout: "piped", stderr: "piped" };
  const child = new Deno.Command(program, { args, ...io, ...options }).spawn();
  await new Blob([input]).stream().pipeTo(child.stdin);
  const { code, stdout, stderr } = await child.output();
  const text = (bytes) => new TextDecoder().decode(bytes);
  return { code, stdout: text(stdout), stderr: text(stderr) };
}

/** A zombie has ended too: in a container, nothing may collect an orphan. */
export const hasEnded = (pid, seconds) =>
  until(async () => {
    const { stdout, stderr } = await run("ps", ["-o", "stat=", "-p", pid]);
    assert.equal(stderr, "");
    return /^(Z|$)/.test(stdout.trim());
  }, seconds);

export const tt = (args, options) =>
  run(Deno.execPath(), ["run", "-A", packagePath("lib/cli/main.ts"), ...args], options);

/** The working tree as a repository's one commit, so that what is not committed yet is tested. */
export async function repository() {
  const folder = tempDir();
  const settings = ["user.name=test", "user.email=test@localhost", "commit.gpgsign=false"];
  const git = async (args, env = { GIT_DIR: folder, GIT_WORK_TREE: packagePath("") }) => {
    const flags = settings.flatMap((setting) => ["-c", setting]);
    const ran = await run("git", [...flags, ...args], { cwd: packagePath(""), env });
    assert.equal(ran.code, 0, ran.stderr);
    return ran.stdout;
  };
  await git(["init", "--bare", folder], {});
  await git(["add", "--all"]);
  await git(["commit", "--message", "All"]);
  return { url: pathToFileURL(folder).href, files: (await git(["ls-files"])).trim().split("\n") };
}

/** Runs Python on `data`, and returns the `result` that it sets. */
export async function python(code, data) {
  const program =
    `import json, sys\ndata = json.load(sys.stdin)\n${code}\nprint(json.dumps(result))`;
  const env = { HF_HUB_OFFLINE: "1" };
  const input = JSON.stringify(data);
  // The fork server knows this name, and spares a script that needs torch its import.
  const script = tempFile(program, /torch|transformers/.test(code) ? "with_torch.py" : "plain.py");
  const ran = await run(await ensurePython("worker"), [script], { input, env });
  assert.equal(ran.code, 0, ran.stderr);
  return JSON.parse(ran.stdout);
}

/** SmolLM2's tokenizer.json, without the tokens that were merged last. */
function firstTokens(tokenizer, count) {
  const { vocab, merges } = tokenizer.model;
  const kept = Object.fromEntries(Object.entries(vocab).filter(([, id]) => id < count));
  const theirMerges = merges.filter((pair) => Object.hasOwn(kept, pair.replace(" ", "")));
  return { ...tokenizer, model: { ...tokenizer.model, vocab: kept, merges: theirMerges } };
}

/**
 * Two random layers under SmolLM2's real tokenizer, for tests of plumbing. Made once.
 * Nearly all of its 25 MB are embeddings, so a smaller vocabulary is quicker to send and to load.
 */
export function tinyModel({ vocabulary = 49152 } = {}) {
  const script = packagePath("tests/worker/tiny.py");
  const folder = homePath("tests", `tiny-${digest([Deno.readTextFileSync(script), vocabulary])}`);
  return withLock(`${folder}.lock`, async () => {
    if (existsSync(folder)) return folder;
    await writeWhole(folder, async (draft) => {
      const path = [packagePath("kernels/worker"), FORK_SERVER.PYTHONPATH].filter(Boolean);
      const env = { PYTHONPATH: path.join(delimiter), HF_HUB_OFFLINE: "1" };
      const args = [script, draft, `${vocabulary}`];
      const made = await run(await ensurePython("worker"), args, { env });
      assert.equal(made.code, 0, made.stderr);
      const smol = await fetchModel(SMOL, { weights: false });
      const read = (name) => Deno.readTextFileSync(join(smol.folder, name));
      const write = (name, text) => Deno.writeTextFileSync(join(draft, name), text);
      const tokenizer = firstTokens(JSON.parse(read("tokenizer.json")), vocabulary);
      write("tokenizer.json", JSON.stringify(tokenizer));
      write("tokenizer_config.json", read("tokenizer_config.json"));
    });
    return folder;
  });
}

/** For a test that trains or decodes much, or packs and sends its model. */
export const lightModel = () => tinyModel({ vocabulary: 8192 });

/**
 * A new project with these settings, on some of the starter's skills, or with null on all.
 * Each step that reads traces checks them all, so a test of many steps keeps only `oneIn` so many.
 */
export async function newProject(settings = {}, { skills = ["deciding"], oneIn = 1 } = {}) {
  // A plain copy of the data is much quicker than the starter template's careful writes.
  const { config } = await initProject({ path: tempDir(), template: "minimal" });
  const data = join(config, "../data");
  cpSync(packagePath("data"), data, { recursive: true });
  const traces = join(data, "traces.jsonl");
  const all = skills ? starterLines(...skills) : Deno.readTextFileSync(traces);
  Deno.writeTextFileSync(traces, linesOf(all).filter((_, at) => at % oneIn === 0).join(""));
  Deno.writeTextFileSync(config, stringify({ project: { paths_from: "config" }, ...settings }));
  return { config, project: await openProject({ config }) };
}

const linesOf = (text) => text.trimEnd().split("\n").map((line) => `${line}\n`);

/** The lines of the starter file that teach these skills. */
export const starterLines = (...skills) =>
  linesOf(Deno.readTextFileSync(packagePath("data/traces.jsonl")))
    .filter((line) => skills.some((skill) => line.includes(`"skill":"${skill}"`))).join("");

export const user = (content) => ({ role: "user", content });
export const says = (content) => ({ role: "assistant", content });
export const result = (content) => ({ role: "tool", content });
export const calls = (name, args) => ({
  role: "assistant",
  content: "",
  tool_calls: [{ type: "function", function: { name, arguments: args } }],
});

/** A question, a search, its empty result and an answer. */
export const SEARCH_TURNS = [
  user("U"),
  calls("web_search", { query: "q" }),
  result('{"results": []}'),
  says("A"),
];
