import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { writeText } from "../../lib/base/files.ts";
import { initProject, openProject } from "../../lib/mod.ts";
import { announced, run, tempDir } from "../helpers.ts";

/** A project in a folder of a new repository, with a key and an output. */
async function inRepository(gitignore) {
  const root = join(tempDir(), "project");
  const git = async (...args) => (await run("git", args, { cwd: root })).stdout;
  await writeText(join(root, ".env"), "OPENAI_API_KEY=sk-secret\n");
  await writeText(join(root, "outputs/eval/report.md"), "A report");
  if (gitignore) await writeText(join(root, ".gitignore"), gitignore);
  await git("init", "..");
  const { config } = await initProject({ path: root, template: "minimal" });
  const overrides = { project: { paths_from: "config" } };
  const open = () => announced(() => openProject({ config, overrides }));
  const added = async () => (await git("add", "-A"), (await git("ls-files")).split("\n"));
  return { root, open, added, ignores: join(root, ".gitignore") };
}

Deno.test("git add takes a new project's config, but not its keys or outputs", async () => {
  for (const before of [undefined, "node_modules", "# mine\r\nnode_modules\r\n"]) {
    const { root, added, ignores } = await inRepository(before);
    const files = await added();
    assert.ok(files.includes("config.yaml") && files.includes(".env.example"));
    assert.deepEqual(files.filter((file) => /^(\.env$|outputs)/.test(file)), []);
    const text = readFileSync(ignores, "utf8");
    assert.ok(text.startsWith(before ?? ""));
    await initProject({ path: root, template: "minimal", force: true });
    assert.equal(readFileSync(ignores, "utf8"), text);
  }
});

Deno.test("opening a project that has no .gitignore keeps its keys out of git", async () => {
  const { open, added, ignores } = await inRepository();
  rmSync(ignores);
  assert.match(await open(), /\.env holds keys/);
  assert.ok(!(await added()).includes(".env"));
  assert.doesNotMatch(await open(), /\.env/);
});

Deno.test("a .env that is ignored further up is left, and a tracked one is named", async () => {
  const { root, open, added, ignores } = await inRepository();
  rmSync(ignores);
  await writeText(join(root, "../.gitignore"), ".env*\n");
  await open();
  assert.ok(!existsSync(ignores));
  rmSync(join(root, "../.gitignore"));
  await added();
  assert.match(await open(), /git rm --cached \.env/);
});
