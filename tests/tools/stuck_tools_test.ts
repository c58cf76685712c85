/** Chat, evaluation, the teacher and the server all run a call through `runCall`. */
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { packagePath, writeJson, writeText } from "../../lib/base/files.ts";
import { runCall } from "../../lib/tools/tool.ts";
import { openUserModule } from "../../lib/tools/user_module.ts";
import { hasEnded, tempFile, until } from "../helpers.ts";

const MODULE = `let count = 0;
const tool = (name, run) => ({ name, description: name, parameters: { type: "object" }, run });
const notePid = () => Deno.writeTextFileSync(new URL("pid", import.meta.url), Deno.pid + "\\n");
export default [
  tool("count", () => ++count),
  tool("loops", () => { notePid(); while (true); }),
  tool("backtracks", async () => { notePid(); await 0; /(a+)+$/.test("a".repeat(99) + "b"); }),
  tool("blocks", () => { notePid(); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0); }),
  tool("awaits", () => new Promise(() => {})),
  tool("exits", () => Deno.exit(3)),
];`;

async function open(text = MODULE) {
  const path = tempFile(text, "tools.ts");
  const { tools } = await openUserModule(path);
  const call = (name, seconds = 60, signal) =>
    runCall({ function: { name, arguments: {} } }, tools, seconds, signal);
  return { path, call };
}

function pidBeside(module) {
  const file = join(dirname(module), "pid");
  return until(() => existsSync(file) && readFileSync(file, "utf8").trim());
}

Deno.test("a tool that loops or blocks is ended, and a call that waited for it runs", async () => {
  await Promise.all(["loops", "backtracks", "blocks"].map(async (name) => {
    const { path, call } = await open();
    const stuck = call(name, 0.2);
    const pid = await pidBeside(path);
    const waiting = call("count");
    assert.deepEqual([await stuck, await waiting], [
      "Error: the tool gave no result within 0.2 s",
      "1",
    ]);
    await hasEnded(pid);
  }));
});

Deno.test("Stop ends a tool that loops", async () => {
  const [{ path, call }, stop] = [await open(), new AbortController()];
  const stuck = call("loops", 600, stop.signal);
  const pid = await pidBeside(path);
  stop.abort();
  await assert.rejects(stuck, { name: "AbortError" });
  await hasEnded(pid);
});

Deno.test("a module keeps its state past a slow call, and may exit without ending us", async () => {
  const { call } = await open();
  assert.equal(await call("count"), "1");
  assert.match(await call("awaits", 0.05), /no result within/);
  assert.equal(await call("count"), "2");
  assert.match(await call("exits"), /^Error: the process that runs .*tools\.ts ended \(code 3\)/);
  assert.equal(await call("count"), "1");
  await assert.rejects(open("Deno.exit(4)"), /tools\.ts ended \(code 4\)/);
});

Deno.test("a tool that loops does not outlive a killed program", async () => {
  const path = tempFile(MODULE, "tools.ts");
  const program = `import { openUserModule } from "${packagePath("lib/tools/user_module.ts")}";
    await (await openUserModule(${JSON.stringify(path)})).tools[1].run({});`;
  const args = ["eval", "--config", packagePath("deno.json"), program];
  const parent = new Deno.Command(Deno.execPath(), { args }).spawn();
  const pid = await pidBeside(path);
  parent.kill("SIGKILL");
  await parent.status;
  await hasEnded(pid);
});

Deno.test("a module can use the imports that a user added to the project's deno.json", async () => {
  const text = `import four from "four";
    export default { name: "a", description: "A.", parameters: { type: "object" }, run: () => four };`;
  const path = tempFile(text, "tools.ts");
  const { imports } = JSON.parse(readFileSync(packagePath("deno.json"), "utf8"));
  const beside = (name) => join(dirname(path), name);
  await writeText(beside("four.ts"), "export default 4;");
  await writeText(beside("deno.lock"), readFileSync(packagePath("deno.lock"), "utf8"));
  delete imports.ajv; // as in a project that was made before Tooltutor needed it
  await writeJson(beside("deno.json"), { imports: { ...imports, four: "./four.ts" } });
  assert.equal(await (await openUserModule(path)).tools[0].run({}), "4");
});
