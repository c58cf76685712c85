import assert from "node:assert/strict";
import { existsSync, globSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { stringify } from "yaml";
import { packagePath } from "../../lib/base/files.ts";
import { once } from "../../lib/base/once.ts";
import { notebookNames } from "../../lib/cli/course.ts";
import { NO_FORK_SERVER, repository, run, tempDir, tinyModel, tt, withEnv } from "../helpers.ts";
import { runCell, startLab } from "../notebooks/lab_server.ts";
import { assertOutputs, runSolved } from "../notebooks/lessons.ts";
import { testRuntime } from "./app.ts";

// The installed worker starts as a user's does.
Object.assign(process.env, NO_FORK_SERVER);

const NOT_SHIPPED = /^(\.|tests\/|scripts\/|site\/|pyproject\.toml$)/;
const SCRIPT = `import { calculator, loadData, openProject } from "tooltutor";
const { train } = await loadData(await openProject());
console.log(await calculator.run({ expression: "6 * 7" }), train.length > 0);
console.log(import.meta.resolve("tooltutor"));`;
// Our lock file lacks the range "@3", so Deno has to add it.
const TOOLS = `import { defineTool } from "tooltutor";
import { z } from "zod";
import { sum } from "npm:d3-array@3";
export default defineTool({
  name: "add",
  description: "Add up numbers.",
  parameters: z.object({ numbers: z.array(z.number()) }),
  run: ({ numbers }) => sum(numbers),
});`;

async function succeed(program, args, options) {
  const { code, stdout, stderr } = await run(program, args, options);
  assert.equal(code, 0, stderr);
  return stdout;
}

function folderWithSpace() {
  const folder = join(Deno.realPathSync(tempDir()), "my things");
  mkdirSync(folder);
  return folder;
}

async function installWithNpm(source) {
  const prefix = folderWithSpace();
  await succeed("npm", ["install", "--global", "--prefer-offline", "--prefix", prefix, source]);
  return { command: join(prefix, "bin/tt"), root: join(prefix, "lib/node_modules/tooltutor") };
}

/** The install has these files of ours, byte for byte, and no others. */
function assertHolds(root, files) {
  const found = readdirSync(root, { recursive: true })
    .filter((name) =>
      !/node_modules|__pycache__/.test(name) && statSync(join(root, name)).isFile()
    );
  assert.deepEqual(found.sort(), files.filter((name) => !NOT_SHIPPED.test(name)).sort());
  const differs = (name) => !readFileSync(join(root, name)).equals(readFileSync(packagePath(name)));
  assert.deepEqual(found.filter(differs), []);
}

async function assertScriptImports(root, cwd) {
  Deno.writeTextFileSync(join(cwd, "script.ts"), SCRIPT);
  const printed = await succeed(Deno.execPath(), ["run", "-A", "script.ts"], { cwd });
  assert.equal(printed, `42 true\n${pathToFileURL(join(root, "lib/mod.ts"))}\n`);
}

/** A PATH on which `deno` only fails. */
function withoutDeno() {
  const folder = tempDir();
  Deno.writeTextFileSync(join(folder, "deno"), "#!/bin/sh\nexit 127\n", { mode: 0o755 });
  return { PATH: [folder, Deno.env.get("PATH")].join(delimiter) };
}

const pack = once(async () => {
  const built = tempDir();
  await succeed(Deno.execPath(), ["task", "pack", "--pack-destination", built], {
    cwd: packagePath(""),
  });
  return globSync(join(built, "*.tgz"))[0];
});

testRuntime(pack);

Deno.test("outside the checkout", async (t) => {
  const { url, files } = await repository();
  const [packed, cwd] = [await installWithNpm(await pack()), folderWithSpace()];
  const installed = (...args) => succeed(packed.command, args, { cwd, env: withoutDeno() });
  await succeed("find", [packed.root, "-type", "f", "-exec", "chmod", "a-w", "{}", "+"]);

  await t.step(
    "the package runs the demo in an empty folder, with no Deno but its own",
    async () => {
      const { version } = JSON.parse(readFileSync(join(packed.root, "package.json")));
      assert.equal(await installed("--version"), `${version}\n`);
      await installed("init");
      const settings = {
        training: { base_model: await tinyModel(), max_traces: 8, validation_traces: 1 },
        evaluation: { held_out_rows: 4, max_new_tokens: 4 },
        chat: { max_new_tokens: 4 },
      };
      Deno.writeTextFileSync(join(cwd, "config.yaml"), stringify(settings));
      const { job, summary, chat } = JSON.parse(await installed("demo", "--path", ".", "--json"));
      assert.deepEqual([job.state, summary.n, chat.length], ["done", 4, 2]);
    },
  );

  await t.step("a script imports the library, even beside a package.json", async () => {
    Deno.writeTextFileSync(join(cwd, "package.json"), "{}");
    await assertScriptImports(packed.root, cwd);
  });

  await t.step("a user's tools import the library, zod and a package of their own", async () => {
    Deno.writeTextFileSync(join(cwd, "tools.ts"), TOOLS);
    Deno.writeTextFileSync(join(cwd, "own.yaml"), stringify({ tool: { module: "tools.ts" } }));
    const { stderr } = await run(packed.command, ["validate", "--config", "own.yaml"], { cwd });
    assert.match(stderr.slice(0, 1000), /the tools are: add\)/);
  });

  await t.step("`tt lab` opens that project, its kernel starts, and a lesson runs", async () => {
    await using lab = await withEnv(withoutDeno(), () => startLab([packed.command], [], cwd));
    const ask = async (path) =>
      (await fetch(`${lab.origin}/api/${path}?token=${lab.token}`)).json();
    const lessons = (await ask("contents")).content.map(({ name }) => name);
    assert.deepEqual(
      lessons.filter((name) => name.endsWith(".ipynb")).sort(),
      await notebookNames(),
    );
    assert.equal((await ask("kernelspecs")).kernelspecs.deno.spec.language, "typescript");
    const cell =
      'import { calculator } from "tooltutor"; await calculator.run({ expression: "6*7" })';
    assert.match(await runCell(lab, cell), /^\S*"42"/);
    assert.ok(!existsSync(join(cwd, "work")));
    for (const name of ["11_data.ipynb", "solutions/11_data.md", "deno.lock"]) {
      assert.ok(statSync(join(cwd, name)).mode & 0o200, `${name} can be written`);
    }
    assertOutputs("11_data.ipynb", await runSolved(cwd, "11_data.ipynb"), /^Solved/);
  });

  await t.step("the package has every file but the tests, and none has changed", () => {
    assertHolds(packed.root, [...files, "dist/LICENSES.txt", "dist/runtime.js"]);
  });

  await t.step("a git URL installs the same, and `tt init` moves a project over", async () => {
    const { command, root } = await installWithNpm(`git+${url}`);
    assertHolds(root, files);
    Deno.removeSync(packed.root, { recursive: true });
    await succeed(command, ["init"], { cwd, env: withoutDeno() });
    await assertScriptImports(root, cwd);
  });

  await t.step("without Node, a link to a clone's `tt` is an install", async () => {
    const [root, link, cwd] = [folderWithSpace(), join(tempDir(), "tt"), tempDir()];
    await succeed("git", ["clone", url, root]);
    Deno.symlinkSync(join(root, "bin/tt"), link);
    const env = { PATH: [dirname(Deno.execPath()), "/usr/bin", "/bin"].join(delimiter) };
    await succeed(link, ["init"], { cwd, env });
    await assertScriptImports(root, cwd);
    await succeed(link, ["init"], { cwd: root, env });
    assert.equal(await succeed("git", ["diff", "--name-only"], { cwd: root }), "");
  });
});

Deno.test("`tt init` keeps a Deno config that is for something else", async () => {
  const [cwd, own] = [tempDir(), '{ "imports": { "zod": "npm:zod@3" } }'];
  Deno.writeTextFileSync(join(cwd, "deno.json"), own);
  const args = ["init", "--path", cwd];
  assert.match((await tt(args)).stdout, /Kept your .*deno\.json/);
  assert.equal(Deno.readTextFileSync(join(cwd, "deno.json")), own);
});

Deno.test("`tt lab` keeps to work/course outside a project, and where one was begun", async () => {
  const cwd = tempDir();
  const defaultPath = async () =>
    (await tt(["lab", "--help"], { cwd })).stdout.match(/default: "(.*?)"/)[1];
  Deno.writeTextFileSync(join(cwd, "config.yaml"), "of: something else");
  assert.equal(await defaultPath(), "work/course");
  await tt(["init"], { cwd });
  assert.equal(await defaultPath(), ".");
  mkdirSync(join(cwd, "work/course"), { recursive: true });
  assert.equal(await defaultPath(), "work/course");
});
