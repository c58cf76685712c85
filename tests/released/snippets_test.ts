/** The TypeScript in a release's docs still type-checks, and runs, on today's library. */
import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeJson, writeText } from "../../lib/base/files.ts";
import { linkLibrary } from "../../lib/config/deno_config.ts";
import * as library from "../../lib/mod.ts";
import { run } from "../helpers.ts";
import { JOB, RELEASED, releasedProject } from "./project.ts";

const PROJECT = "const project = await openProject();";

/**
 * `before` defines what a page takes for granted, and `after` checks what its snippet did. A snippet
 * that is a module is saved as `file`, for `after` to load. Those with no `after` need a paid
 * service or a converter, and are only type-checked.
 */
const AROUND = {
  usage: { after: `assert(answer && Array.isArray(sources));` },
  serving: {
    before: PROJECT,
    after: `assert.match(await (await fetch(server.url + "/v1/models")).text(), /"tuned"/);
      await server.close();`,
  },
  prompting: {
    before: `${PROJECT} await using model = await openModel(project, "tuned");`,
    after: `assert(answer || problem);`,
  },
  prompting2: {
    file: "tasks/double.ts",
    after: `assert((await loadTasks("tasks")).some(({ name }) => name === "Double"));`,
  },
  tools: {
    file: "stock.ts",
    // The page leaves a parameter untyped, and uses none of the library's types.
    before: "// @ts-nocheck\nconst warehouse = { count: (item) => item.length };",
    after: `const project = await openProject({ overrides: { tool: { module: "stock.ts" } } });
      assert((await openTools(project)).some(({ spec }) => spec.function.name === "stock"));`,
  },
  teaching: {
    before: "let calls = 0; const shout = (text: string) => (calls++, text.toUpperCase());",
    after: "assert.equal(calls, 1);",
  },
  data: { after: "assert.deepEqual([traces.length, rejected.length], [1, 0]);" },
  preference: {
    before: PROJECT,
    after: `const job = (await listJobs(dpo)).find(({ id }) => id !== "${JOB}")!;
      assert(job.spec.settings.dpo && job.spec.settings.start);
      assert.equal((await job.status()).state, "done");`,
  },
  export: { before: PROJECT },
  models: {},
  onnx: { before: PROJECT },
};

/** The docs leave out most imports. */
function withImports(code) {
  const names = Object.keys(library).filter((name) => new RegExp(`\\b${name}\\b`).test(code));
  return [
    code.includes("assert") ? 'import assert from "node:assert/strict";' : "",
    code.includes('from "tooltutor"') ? "" : `import { ${names.join(", ")} } from "tooltutor";`,
    code,
  ].join("\n");
}

Deno.test("format 1: the snippets of its docs", async (t) => {
  await using copy = releasedProject();
  const { root, env } = copy;
  const deno = async (...args) => {
    const { code, stderr } = await run(Deno.execPath(), args, { cwd: root, env });
    assert.equal(code, 0, stderr);
  };
  await linkLibrary(root);
  await writeJson(join(root, "glaive.json"), [{
    system: "",
    chat: "USER: Hi\n\nASSISTANT: Hello",
  }]);
  // The tuned model makes no mistakes on its training traces, so it would give no pairs.
  appendFileSync(join(root, "config.yaml"), "generation:\n  student: base\n");

  const page = readFileSync(join(RELEASED, "snippets.md"), "utf8");
  const snippets = [...page.matchAll(/^## (\w+)\n\n```ts\n(.*?)```/gms)];
  assert.deepEqual(snippets.map(([, name]) => name), Object.keys(AROUND));
  const paths = [];
  for (const [, name, snippet] of snippets) {
    const { before = "", after = "", file } = AROUND[name];
    const sources = file
      ? { [file]: `${before}\n${snippet}`, [`${name}.snippet.ts`]: withImports(after) }
      : { [`${name}.snippet.ts`]: withImports(`${before}\n${snippet}${after}`) };
    for (const [path, source] of Object.entries(sources)) await writeText(join(root, path), source);
    paths.push(...Object.keys(sources));
  }

  // One process for all, so that the library is checked once and they share a Python worker.
  const together = async (command, paths) => {
    await writeText(join(root, "all.ts"), paths.map((p) => `await import("./${p}");`).join("\n"));
    await deno(...command, "all.ts");
  };
  const offline = Object.keys(AROUND).filter((name) => AROUND[name].after);
  await t.step("all type-check", () => together(["check"], paths));
  await t.step(
    "those that need no service run",
    () => together(["run", "-A"], offline.map((name) => `${name}.snippet.ts`)),
  );
});
