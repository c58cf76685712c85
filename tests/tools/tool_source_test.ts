import assert from "node:assert/strict";
import { toolSettingOf } from "../../lib/tools/tool_source.ts";
import { tempDir } from "../helpers.ts";

const folder = tempDir();
function file(name, mode = 0o644) {
  Deno.writeTextFileSync(`${folder}/${name}`, "", { mode });
  return `${folder}/${name}`;
}

Deno.test("a source of tools is a list, a module or a server", () => {
  for (const list of [file("tools.json"), file("Bob's tools.JSON")]) {
    assert.deepEqual(toolSettingOf(list), { list });
  }
  for (const module of [file("a.ts"), file("a.js", 0o755), file("a.mjs")]) {
    assert.deepEqual(toolSettingOf(module), { module });
  }
  const commands = [`sh ${file("server.js")}`, "sh -c 'exit 0'", "sh npm:server.js", "sh"];
  for (const mcp of ["http://127.0.0.1:3000/mcp", ...commands]) {
    assert.deepEqual(toolSettingOf(mcp), { mcp });
  }
  assert.deepEqual(toolSettingOf(file("my server", 0o755)), { mcp: `'${folder}/my server'` });
});

Deno.test("a mistyped file name is not taken for a command", () => {
  const mistyped = ["tols.json", "tools.jsno", "tools", "my tools.ts", "test tools.json", ""];
  for (const source of [...mistyped, "sh sever.py", "localhost:3000/mcp", folder]) {
    assert.throws(() => toolSettingOf(source), /There is no file.*Check the name/, source);
  }
  assert.throws(() => toolSettingOf(file("server.py")), /not a kind of file.*python server\.py/);
  assert.throws(() => toolSettingOf("sh 'open"), /Close its quotes/);
});
